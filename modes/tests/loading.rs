//! Mode files as people write them, right and wrong.

use std::fs;

use gatefold_core::{Limits, Route, Workflow};
use gatefold_modes::{LoadError, load, mode_names};

const HEAD: &str = "format = 1\nname = \"m\"\n";

/// Loads the first of these files.
fn load_files(files: &[(&str, &[u8])], limits: &str) -> Result<Workflow, LoadError> {
    let folder = tempfile::tempdir().unwrap();
    files
        .iter()
        .for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    load(
        folder.path().join(files[0].0).to_str().unwrap(),
        &limits.parse().unwrap(),
    )
}

fn said(loaded: Result<Workflow, LoadError>) -> String {
    let error = loaded.expect_err("it should be refused");
    format!("{error}\n{}", error.help)
}

#[test]
fn a_parent_is_never_free_to_leave_out_a_gate() {
    let phase = "[[phase]]\nname = 'a'\nagent = 'x'\nprompt = 'p'\nfree_order = true\n";
    for (more, why) in [
        ("gate = { marker = 'S', pass = 'ok' }", "and its gate with it"),
        ("owner = 'parent'", "the parent's text"),
    ] {
        assert!(
            said(load_files(
                &[("m.toml", format!("{HEAD}{phase}{more}").as_bytes())],
                ""
            ))
            .contains(why)
        );
    }
}

#[test]
fn every_built_in_mode_loads() {
    let names = mode_names(&[]);
    assert!(
        ["loop", "task", "quicktype", "prototype"]
            .iter()
            .all(|name| names.contains(*name))
    );
    for name in names {
        assert_eq!(load(&name, &Limits::default()).unwrap().root().key, name);
    }
}

#[test]
fn a_mistake_is_shown_with_its_line_and_a_suggestion() {
    let agent = "agent = 'x'\nprompt = 'p'";
    // The line that must be blamed ends in a comment.
    let cases = [
        (
            "run = 'x'\nmax_round = 3 #",
            "unknown key `max_round`",
            "did you mean `max_rounds`?",
        ),
        (
            "run = 'x'\nMax_Rounds = 3 #",
            "unknown key `Max_Rounds`",
            "did you mean `max_rounds`?",
        ),
        ("run = 'x'\nmax_rounds = 0 #", "0 cannot be a cap", "from 1 up"),
        (
            "run = 'x'\nmax_rounds = '3' #",
            "the cap is a string",
            "remove the quotes",
        ),
        (
            "run = 'x'\nmax_rounds = 'rounds' #",
            "unknown input `rounds`",
            "there are none",
        ),
        (
            "run = 'x'\non.fail = 'frist' #",
            "unknown phase `frist`",
            "did you mean `first`?",
        ),
        (
            "run = 'x'\non.failed = 'end' #",
            "never has the outcome `failed`",
            "did you mean `fail`?",
        ),
        (
            "run = 'x'\non.exhausted = 'end' #",
            "never has the outcome `exhausted`",
            "`max_rounds`",
        ),
        (
            "run = 'x'\non.skipped = 'end' #",
            "never has the outcome `skipped`",
            "give it `when`",
        ),
        (
            "ask = '?'\non.timeout = 'end' #",
            "never has the outcome `timeout`",
            "give it a `timeout`",
        ),
        (
            "run = 'x'\ntimeout = 1\non.timeout = 'end' #",
            "never has the outcome `timeout`",
            "ends in `error`",
        ),
        (
            "write = 'x'\non.timeout = 'end' #",
            "never has the outcome `timeout`",
            "done",
        ),
        (
            "run = 'x'\nrequires = [\n'firts', #\n]",
            "unknown phase `firts`",
            "did you mean `first`?",
        ),
        (
            "run = 'x'\ntimeout = 'soon' #",
            "`soon` cannot be a timeout",
            "20m",
        ),
        (
            "run = 'x'\nexit.300 = 'odd' #",
            "`300` is not an exit status",
            "0 to 255",
        ),
        (
            "run = 'x'\nprompt = 'p' #",
            "`prompt` means nothing next to `run`",
            "`agent`",
        ),
        ("run = 'x'\nask = 'p' #", "both `run` and `ask`", "exactly one"),
        (
            "run = 'x'\nwhen = '{{ goal }}' #",
            "syntax error",
            "without braces",
        ),
        (
            "run = 'x'\nwhen = 'workspace.has_comit' #",
            "unknown field `has_comit`",
            "`has_commit`",
        ),
        (
            "run = 'x'\nartifact = '../x' #",
            "cannot name an artifact",
            "relative path",
        ),
        ("run = x #", "string values must be quoted", "TOML"),
        ("agent = 'x' #", "the agent has no prompt", "prompt_file"),
        (
            "agent = 'x'\nprompt_file = 'gone.md' #",
            "cannot read",
            "check the path",
        ),
        ("mode = 'tsak' #", "unknown mode `tsak`", "did you mean `task`?"),
        (
            "mode = 'task'\nwith.round = 2 #",
            "unknown input `round`",
            "did you mean `rounds`?",
        ),
        (
            "write = '''\nfine\n{{ gaol }} #\n'''",
            "unknown name `gaol`",
            "did you mean `goal`?",
        ),
        (
            "write = '{{ phases.first.txt }}' #",
            "unknown field `txt`",
            "did you mean `text`?",
        ),
        (
            "write = '{{ phases[\"frist\"].text }}' #",
            "unknown phase `frist`",
            "did you mean `first`?",
        ),
        (
            "write = '{% if goal %}{{ goal | uper }}{% endif %}' #",
            "unknown filter",
            "Jinja",
        ),
        ("write = '{% if goal %}' #", "syntax error", "Jinja"),
        (
            &format!("write = '{{{{ {}1 }}}}' #", "1+".repeat(10_000)),
            "1000 bytes in one pair of braces",
            "split",
        ),
        ("run = 'x'\ncommit = 3 #", "no commit message", "`true`"),
        (
            &format!("{agent}\ntools = 'raed' #"),
            "unknown value `raed`",
            "did you mean `read`?",
        ),
        (
            &format!("{agent}\ngate = {{ marker = 'S:', pass = 'ok' }} #"),
            "cannot be a marker",
            "colon",
        ),
        (
            &format!("{agent}\ngate = {{ marker = 'S', pass = 'ok', unreadable = 'ok' }} #"),
            "cannot count as `ok`",
            "`others`",
        ),
        (
            &format!("{agent}\ngate = {{ marker = 'S', pass = 'ok', others = ['OK'] }} #"),
            "`OK` is there twice",
            "keep one",
        ),
        (
            "run = 'x'\n[[phase]]\nname = 'first' #\nrun = 'x'",
            "two phases or roles are named",
            "rename",
        ),
        (
            "run = 'x'\n[[phase]]\nname = 'b'\nrun = 'x'\nrouted = true #",
            "no route leads to `b`",
            "`on`",
        ),
        (
            "run = 'x'\n[[rule]]\nname = 'r'\nreach = 'ned' #\nat_most = 1",
            "unknown phase `ned`",
            "`end`",
        ),
        (
            "write = '{{ phases.a-b.text }}' #\n[[phase]]\nname = 'a-b'\nrun = 'x'",
            "unknown",
            "in brackets",
        ),
    ];
    for (body, cause, help) in cases {
        let file = format!("{HEAD}\n[[phase]]\nname = 'first'\n{body}\n");
        let line = file.lines().position(|line| line.ends_with('#')).unwrap() + 1;
        let said = said(load_files(&[("m.toml", file.as_bytes())], ""));
        assert!(
            [&format!("m.toml:{line}: "), cause, help]
                .iter()
                .all(|part| said.contains(part)),
            "{body}\n---\n{said}"
        );
    }
}

#[test]
fn a_fan_out_passes_with_done_and_fails_as_its_parts_do() {
    let mode = |first: &str| {
        let file = format!("{HEAD}phase = [{{ name = 'a', {first} }}, {{ name = 'b', run = 'x' }}]");
        load_files(&[("m.toml", file.as_bytes())], "")
    };
    for fan_out in [
        "for_each = '[1]', run = 'x'",
        "parallel = [{ name = 'p', run = 'x', when = 'goal' }, { name = 'q', run = 'x' }]",
    ] {
        let workflow = mode(fan_out).unwrap();
        let root = workflow.root();
        let routes = root.routes(root.first()).map(|(outcome, route)| match route {
            Route::To(next) => (outcome, root.position(next)),
            _ => (outcome, None),
        });
        assert_eq!(
            Vec::from_iter(routes),
            [("done", Some(1)), ("error", None), ("fail", None)],
            "{fan_out}"
        );
    }
    assert!(said(mode("for_each = '[1]', run = 'x', exit.3 = 'done'")).contains("what a join passes with"));
}

#[test]
fn a_cycle_needs_a_cap_or_a_person() {
    let mode = |second: &str| {
        let file = format!("{HEAD}phase = [{{ name = 'a', run = 'x' }}, {{ name = 'b', {second} }}]");
        load_files(&[("m.toml", file.as_bytes())], "")
    };
    for bounded in [
        "run = 'x', on.fail = 'a', max_rounds = 2",
        "approve = '?', on.rejected = 'a'",
    ] {
        mode(bounded).unwrap();
    }
    assert!(said(mode("run = 'x', on.fail = 'a'")).contains("a (pass) → b (fail) → a"));
    for unbounded in [
        "run = 'x', on.error = 'a', max_rounds = 2",
        "run = 'x', on.exhausted = 'a', max_rounds = 2",
        "run = 'x', when = 'goal', on.skipped = 'b', max_rounds = 2",
        "approve = '?', timeout = 1, on.timeout = 'a'",
    ] {
        assert!(
            said(mode(unbounded)).contains("nothing bounds the cycle"),
            "{unbounded}"
        );
    }
}

#[test]
fn a_mistake_in_a_prompt_or_a_nested_mode_names_that_file() {
    let outer = format!("{HEAD}phase = [{{ name = 'a', mode = 'inner' }}]");
    let inner = format!("{HEAD}phase = [{{ name = 'a', agent = 'x', prompt_file = 'p.md' }}]");
    let files = |prompt| {
        [
            ("m.toml", outer.as_bytes()),
            ("inner.toml", inner.as_bytes()),
            ("p.md", prompt),
        ]
    };
    assert!(said(load_files(&files(b"one\n{{ feedbak }}"), "")).contains("p.md:2: unknown name `feedbak`"));
    assert!(said(load_files(&files(b"\xff\xfep\0"), "")).contains("not UTF-8"));
    load_files(&files(b"Two files may use one name."), "").unwrap();
    assert!(said(load_files(&[("inner.toml", outer.as_bytes())], "")).contains("runs itself"));
    let endless = said(load_files(
        &[("m.toml", outer.as_bytes()), ("inner.toml", outer.as_bytes())],
        "",
    ));
    assert!(
        endless.contains("inner.toml") && endless.contains("runs itself"),
        "{endless}"
    );
}

#[test]
fn windows_line_ends_and_a_byte_order_mark_change_nothing() {
    let mode = format!(
        "{HEAD}[[phase]]\nname = 'a'\nagent = 'x'\nprompt_file = 'p.md'\n[[phase]]\nname = 'b'\nrun = '''\nx\ny\n'''\n"
    );
    let pinned = |save: fn(&str) -> String| {
        let workflow = load_files(
            &[
                ("m.toml", save(&mode).as_bytes()),
                ("p.md", save("one\ntwo\n").as_bytes()),
            ],
            "",
        );
        workflow.unwrap().pinned().clone()
    };
    assert_eq!(
        pinned(str::to_owned),
        pinned(|text| format!("\u{feff}{}", text.replace('\n', "\r\n")))
    );
}

#[test]
fn limits_hold_to_the_byte_and_the_level() {
    let padded = |bytes: usize| {
        format!(
            "{:#<bytes$}",
            format!("{HEAD}phase = [{{ name = 'a', run = 'x' }}]\n")
        )
    };
    let load_padded = |bytes, limits| load_files(&[("m.toml", padded(bytes).as_bytes())], limits);
    load_padded(4096, "mode-file=4KiB").unwrap();
    assert!(said(load_padded(4097, "mode-file=4KiB")).contains("`mode-file` limit of 4.0 KiB"));

    let chain = |depth: usize| {
        let file = |level: usize| {
            let phase = if level < depth {
                format!("mode = 'm{}'", level + 1)
            } else {
                "run = 'x'".into()
            };
            (
                format!("m{level}.toml"),
                format!("{HEAD}phase = [{{ name = 'a', {phase} }}, {{ name = 'b', {phase} }}]"),
            )
        };
        let files: Vec<_> = (1..=depth).map(file).collect();
        load_files(
            &files
                .iter()
                .map(|(name, text)| (name.as_str(), text.as_bytes()))
                .collect::<Vec<_>>(),
            "",
        )
    };
    chain(16).unwrap();
    assert!(said(chain(17)).contains("`nesting` limit of 16"));
}

#[test]
fn the_longest_chains_that_a_template_may_have_fit_the_stack() {
    let elifs = format!("{{% if goal %}}{}{{% endif %}}", "{% elif goal %}".repeat(200));
    for template in [
        format!("{{{{ {}round }}}}", "1+".repeat(490)),
        format!("{{{{ goal{} }}}}", ".a".repeat(490)),
        elifs,
    ] {
        let file = format!("{HEAD}phase = [{{ name = 'a', write = '{template}' }}]");
        load_files(&[("m.toml", file.as_bytes())], "").unwrap();
    }
}

#[test]
fn a_mistake_in_a_fan_out_a_json_gate_or_a_context_is_blamed_on_its_line() {
    let agent = "agent = 'x'\nprompt = 'p'";
    let branch = |name: &str| format!("[[phase.parallel]]\nname = '{name}'\n");
    let (b, c) = (branch("b"), branch("c"));
    for (phase, line, words) in [
        (format!("{agent}\nfor_each = '[1]'"), 4, "shared_tree = true"),
        (format!("{b}{agent}\n{c}{agent}\ntools = 'read'"), 4, "would write to the files"),
        (format!("{agent}\nfor_each = 'phases.z.json'"), 7, "unknown phase `z`"),
        (format!("{agent}\nconcurrency = 2"), 7, "for a phase with parts"),
        (format!("{agent}\ncopies = 0"), 7, "from 1 up"),
        (
            "mode = 'loop'\nfor_each = '[1]'\nshared_tree = true".into(),
            7,
            "`requires` and `commit` cannot work there",
        ),
        (
            format!(
                "{agent}\ncopies = 2\nshared_tree = true\n[[phase]]\nname = 'z'\nrun = 'x'\nrequires = ['a']"
            ),
            12,
            "holds for no tree",
        ),
        (format!("{b}run = 'x'\non.fail = 'a'"), 8, "a branch cannot have `on`"),
        (format!("on.fail = 'b'\n{b}run = 'x'"), 5, "route to `a`"),
        (format!("{b}run = 'x'\n{b}run = 'y'"), 9, "two phases or roles are named `b`"),
        (format!("{b}agent = 'x'\nprompt = '{{{{ gaol }}}}'"), 8, "`goal`"),
        ("mode = 'loop'\nfor_each = '[1]'\nconcurrency = 1\n[[phase]]\nname = 'z'\nrun = 'x'\nrequires = ['a']".into(), 11, "no one tree"),
        ("parallel = []".into(), 5, "nothing to run together"),
        (format!("{agent}\ncache = true"), 7, "a writer's changes"),
        (format!("{agent}\ncontext = ['z']"), 7, "unknown phase `z`"),
        (format!("{agent}\ncollect = '../up'"), 7, "cannot name an artifact"),
        (format!("{agent}\ngate.schema.type = 'objcet'"), 7, "the schema cannot be used"),
        (format!("{agent}\ngate.schema = 'missing.json'"), 7, "missing.json"),
        (format!("{agent}\ngate.schema.'$ref' = 'other.json'"), 7, "nothing outside itself"),
        (
            format!("{agent}\ngate = {{ marker = 'S', field = 's', pass = 'ok' }}"),
            7,
            "either a marker or JSON",
        ),
        (format!("{agent}\nwhen = 'json.x'"), 7, "unknown name `json`"),
    ] {
        let said =
            said(load_files(&[("m.toml", format!("{HEAD}[[phase]]\nname = 'a'\n{phase}").as_bytes())], ""));
        assert!(said.contains(&format!("m.toml:{line}:")) && said.contains(words), "{phase}\n{said}");
    }
}

#[test]
fn an_input_is_read_by_its_type() {
    let inputs = "[inputs]\nl = { type = 'list' }\nj = { type = 'json', default = 'x' }\nn = { type = 'integer', default = 1 }\n";
    let workflow = load_files(
        &[(
            "m.toml",
            format!("{HEAD}{inputs}[[phase]]\nname = 'a'\nrun = 'x'").as_bytes(),
        )],
        "",
    )
    .unwrap();
    let read = |name: &str, written: &str| {
        let (given, mut texts) = (
            [("l", ""), (name, written)].map(|(name, text)| (name.to_owned(), text.to_owned())),
            Default::default(),
        );
        workflow
            .resolve_inputs(&given.into(), &mut texts)
            .ok()
            .and_then(|inputs| inputs[name].written(&texts))
    };
    for (name, written, expected) in [
        ("l", "a, b c,", Some(r#"["a","b c"]"#)),
        ("l", "a,1\r\n\r\nb\r\n", Some(r#"["a,1","b"]"#)),
        ("l", " [1, {}]", Some("[1,{}]")),
        ("l", "[1,", None),
        ("j", r#"{ "a": 1 }"#, Some(r#"{"a":1}"#)),
        ("j", "words", None),
        ("n", "many", None),
    ] {
        assert_eq!(read(name, written).as_deref(), expected, "{written}");
    }
}

#[test]
fn check_finds_a_veto_that_reads_a_misspelt_field() {
    for (field, is_refused) in [("findings", false), ("finding", true)] {
        let gate = format!(
            "gate = {{ field = 's', pass = 'ok', others = ['bad'], schema.required = ['findings'], veto = 'json.{field}' }}"
        );
        let mode = format!("{HEAD}[[phase]]\nname = 'a'\nagent = 'x'\nprompt = 'p'\n{gate}");
        let workflow = load_files(&[("m.toml", mode.as_bytes())], "").unwrap();
        assert_eq!(workflow.check_prompts().is_err(), is_refused);
    }
}

#[test]
fn a_longer_chain_is_refused_however_it_is_written() {
    let load = |template: &str| {
        let file = format!("{HEAD}[[phase]]\nname = 'a'\nwrite = '''{template} '''");
        load_files(&[("m.toml", file.as_bytes())], "")
    };
    let chain = "~goal".repeat(30_000);
    for template in [
        format!("{{% if goal %}}{}{{% endif %}}", "{%-elif goal%}".repeat(30_000)),
        format!("{{{{ '}}}}'{chain} }}}}"),
        format!("{{{{ {{'a': {{'b': 1}}}}{chain} }}}}"),
    ] {
        assert!(said(load(&template)).contains("one pair of braces"));
    }
    load(&format!(
        "{{% raw %}}{{{{ it's {chain}{{% endraw %}}{{# {{{{ {chain} #}}"
    ))
    .unwrap();
}

#[test]
fn a_condition_may_name_an_outcome_of_a_branch() {
    let phases = r#"{ name = 'both', parallel = [{ name = 'a', run = 'true' }, { name = 'b', run = 'true' }] },
        { name = 'w', write = 'x', when = "phases.both.parts.a.outcome == 'pass'" }"#;
    load_files(&[("m.toml", format!("{HEAD}phase = [{phases}]").as_bytes())], "").unwrap();
}
