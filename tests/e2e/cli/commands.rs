//! The command line's contract: exit statuses, errors, JSON and what reaches the screen.

use serde_json::json;

use crate::test_project::*;

#[test]
fn wrong_usage_names_the_cause_and_creates_nothing() {
    let project = TestProject::new();
    let uncapped = project.mode("{ name = 'a', run = 'x', on.fail = 'a' }");
    for (line, code, words) in [
        ("run tsak g --agent-cmd=cat", 2, "did you mean `task`?"),
        ("run task g", 2, "--agent claude"),
        ("run task g --agent clade", 2, "did you mean `claude`?"),
        (
            "run task g --agent-cmd=cat --role bilder=claude",
            2,
            "did you mean `builder`?",
        ),
        (
            "run task g --agent-cmd=cat --input round=2",
            2,
            "did you mean `rounds`?",
        ),
        ("run task g --agent-cmd=cat --input rounds=0", 2, "1 or more"),
        ("run task g --agent-cmd=cat --id ../up", 2, "is not a run id"),
        ("run task --agent-cmd=cat --goal-file gone", 2, "cannot read gone"),
        (
            "run task --agent-cmd=cat --goal-file /dev/zero --limits text=1KiB",
            2,
            "`text` limit",
        ),
        (
            "run task --agent-cmd=cat --goal-file /dev/null",
            2,
            "the goal is empty",
        ),
        (
            &format!("run {uncapped} g"),
            2,
            "m.toml:3: nothing bounds the cycle",
        ),
        ("resume", 1, "there are no runs in"),
        ("status nobody", 1, "there is no run"),
        ("approve nobody", 1, "gatefold runs"),
        ("runs", 0, "no runs here yet"),
    ] {
        project.gatefold(line).exits(code).says(words);
    }
    assert!(!project.store().exists() && !project.root.join(".gatefold").exists());
}

#[test]
fn a_run_is_named_by_any_unique_prefix_and_never_restarted() {
    let project = TestProject::new();
    let mode = project.mode("{ name = 'a', agent = 'x', prompt = 'p' }");
    let run = |id| project.run(&["run", &mode, "g", "--id", id, AGENT]);
    ["fix", "fix-1", "feature"]
        .into_iter()
        .for_each(|id| drop(run(id).exits(0)));
    run("fix").exits(1).says("never started again");
    assert_eq!(project.calls().len(), 3);
    for (prefix, id) in [("fix", "fix"), ("fix-", "fix-1"), ("fe", "feature")] {
        assert_eq!(project.run(&["status", prefix, "--json"]).json()["run"], id);
    }
    project.gatefold("status f").exits(2).says("3 runs begin with");
}

#[test]
fn json_has_the_promised_fields() {
    let project = TestProject::new();
    project.run(&TASK).exits(0);
    let status = project.status();
    let fields =
        ["run", "mode", "goal", "status", "phase", "waiting"].map(|field| status.get(field).unwrap());
    assert_eq!(
        json!(fields),
        json!(["r", "task", "add a flag", "completed", null, []])
    );
    assert_eq!(
        status["artifacts"],
        project.root.join(".gatefold/runs/r").to_str().unwrap()
    );
    assert_eq!(
        json!([
            status["usage"]["cost_usd"],
            status["usage"]["attempts_without_cost"]
        ]),
        json!([null, 7])
    );
    let last = project.events("run_ended").pop().unwrap();
    assert_eq!(
        json!([last["seq"], last["hash"], last["time"]]),
        json!([status["events"], status["head"], status["updated"]])
    );
    assert_eq!(project.gatefold("verify r --json").json()["head"], status["head"]);
    assert_eq!(
        project.gatefold("modes task --json").json()["inputs"]["rounds"]["default"],
        3
    );
}

#[test]
fn show_prints_artifacts_and_the_texts_of_events() {
    let project = TestProject::new();
    project.run(&TASK).exits(0);
    assert_eq!(
        project.gatefold("show r plan.md").stdout,
        project.artifacts()["plan.md"]
    );
    let seq = &project.events("call_started")[0]["seq"];
    assert_eq!(
        project.gatefold(&format!("show r {seq}")).stdout,
        project.note("prompt-plan-1")
    );
    project
        .gatefold("show r plan")
        .exits(2)
        .says("did you mean `plan.md`?");
    project.gatefold("show r 99999").exits(2).says("no text at event");
    assert_eq!(project.gatefold("show r").stdout.lines().count(), 6);
}

#[test]
fn an_agents_text_cannot_control_the_terminal() {
    let nasty = "a\x1b[2Jb\x1b]0;title\x07c\r\u{9b}1m\u{202e}d\te\n";
    let project = TestProject::new().hook(r#"cat "$NOTES/nasty"; exit"#);
    project.put_note("nasty", nasty);
    let mode = project.mode("{ name = 'a', agent = 'x', prompt = 'p', artifact = 'a' }, { name = 'b', ask = '{{ phases.a.text }}' }");
    let first = project.run(&["run", &mode, nasty, "--id=r", AGENT]).exits(3);
    let later = [
        "status r",
        "status r --json",
        "log r",
        "runs",
        "show r a",
        "show r a --json",
    ]
    .map(|line| project.gatefold(line));
    for ran in later.iter().chain([&first]) {
        assert!(
            !format!("{}{}", ran.stdout, ran.stderr).contains(['\x1b', '\x07', '\r', '\u{9b}', '\u{202e}'])
        );
    }
    assert_eq!(
        (later[4].stdout.as_str(), &later[5].json()["text"]),
        ("abc1md\te\n", &json!(nasty))
    );
}

#[test]
fn a_goal_file_may_have_a_byte_order_mark_and_crlf() {
    let project = TestProject::new();
    project.put_note("goal", "\u{feff}one\rtwo\r\n \r\n");
    project.shell(&format!(
        r#""$GATEFOLD" run {} --id r --goal-file - <"$NOTES/goal""#,
        project.mode("{ name = 'a', write = '' }")
    ));
    assert_eq!(project.status()["goal"], "one\ntwo");
}

#[test]
fn the_suggested_commands_work_with_a_named_store() {
    let project = TestProject::new();
    let mode = project.mode("{ name = 'ok', approve = '?' }");
    let waiting = project
        .run(&["run", &mode, "g", "--store", "my store", "--json"])
        .exits(3)
        .json();
    let typed = |command: &str| project.shell(&command.replacen("gatefold", GATEFOLD, 1));
    let approved = typed(waiting["next"][0].as_str().unwrap());
    assert!(typed(approved.split("Next: ").nth(1).unwrap()).contains("completed"));
    assert_eq!(
        (project.store().exists(), project.shell("git status --short")),
        (false, String::new())
    );
}

#[test]
fn resume_keeps_the_agents_until_flags_name_others() {
    let project = TestProject::new();
    let step = |name| {
        format!(
            "{{ name = 'ok{name}', approve = '?' }}, {{ name = '{name}', agent = 'x', prompt = 'p', artifact = '{name}' }},"
        )
    };
    project.run_mode(&["a", "b", "c"].map(step).concat()).exits(3);
    for flags in [&[][..], &["--agent-cmd=echo other"], &[]] {
        project.gatefold("approve r").exits(0);
        project.run(&[&["resume"], flags].concat());
    }
    assert_eq!(
        project.artifacts().into_values().collect::<Vec<_>>(),
        ["a says 1\n", "other\n", "other\n"]
    );
}

#[test]
fn a_closed_pipe_is_no_error_and_stops_no_run() {
    let project = TestProject::new();
    let closed = |arguments: &[&str]| {
        let (_, pipe) = std::io::pipe().unwrap();
        project
            .program(GATEFOLD)
            .args(arguments)
            .stdout(pipe.try_clone().unwrap())
            .stderr(pipe)
            .status()
            .unwrap()
            .code()
    };
    assert_eq!([closed(&TASK), closed(&["log", "r"])], [Some(0); 2]);
    assert_eq!(project.status()["status"], "completed");
    let waits = [
        "run",
        &project.mode("{ name = 'ask', approve = 'Go?' }"),
        "a goal",
        "--id=w",
        "--json",
    ];
    assert_eq!(
        [closed(&waits), closed(&["log", "w", "--follow"])],
        [Some(3), Some(0)]
    );
    assert_eq!(closed(&["verify", "r", "--head", &"0".repeat(64)]), Some(1));
}

#[test]
fn bash_completes_commands_and_flags() {
    let complete = |words: &str| {
        let last = words.rsplit(' ').next().unwrap();
        TestProject::new().shell(&format!(
            r#"bash -c 'source <("$GATEFOLD" completions bash); COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
                _gatefold gatefold {last} ""; echo "${{COMPREPLY[*]}}"'"#
        ))
    };
    assert_eq!(
        complete("gatefold s"),
        "schedule status show settle signal summary share start\n"
    );
    assert_eq!(complete("gatefold run --wor"), "--worktree\n");
}

#[test]
fn the_help_groups_the_commands_and_the_manual_has_each() {
    let help = TestProject::new()
        .gatefold("--help")
        .exits(0)
        .says("Audit:\n  verify ")
        .stdout;
    let listed = help
        .split("Options:")
        .next()
        .unwrap()
        .lines()
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let listed = Vec::from_iter(listed.filter(|name| !name.is_empty()));
    assert!(
        listed.contains(&"demo") && listed.contains(&"completions") && !listed.contains(&"supervise"),
        "{help}"
    );
    let manual = include_str!("../../../docs/commands.md");
    for name in listed {
        assert!(
            manual.contains(&format!("`{name}`")) || manual.contains(&format!("`{name} ")),
            "{name}"
        );
    }
}

#[test]
fn resume_changes_only_the_limits_that_it_is_given() {
    let mut project = TestProject::new();
    let mode = project.mode("{ name = 'each', write = 'x', for_each = 'range(5)' }");
    project
        .run(&["run", &mode, "a goal", "--id=r", "--limits=items=3"])
        .exits(3)
        .says("resume --limits");
    project.environment.extend([
        ("GATEFOLD_LIMITS", String::new()),
        ("GATEFOLD_STORE", String::new()),
    ]);
    for (resume, code) in [
        ("resume r", 3),
        ("resume r --limits=nesting=20", 3),
        ("resume r --limits=items=5", 0),
    ] {
        project.gatefold("retry r").exits(0);
        project.gatefold(resume).exits(code);
    }
}

#[test]
fn a_bare_resume_leaves_a_hosted_run_to_its_conversation() {
    let project = TestProject::new();
    project.run_mode("{ name = 'ask', ask = 'Which?' }").exits(3);
    project
        .gatefold("answer r w1")
        .exits(2)
        .says("the answer to w1 is missing");
    project.gatefold("answer r w1 w1").exits(0);
    project.gatefold("start loop goal --session=s --id=h").exits(0);
    project.run(&["resume", AGENT]).exits(0).says("Run r ");
    project.gatefold("delete r").exits(0);
    project
        .run(&["resume", AGENT])
        .exits(1)
        .says("run h is led by a conversation");
}

#[test]
fn a_run_that_takes_a_deleted_ones_id_has_other_idempotency_keys() {
    let project = TestProject::new();
    for _ in 0..2 {
        project
            .run_mode(r#"{ name = 'pay', run = 'echo "$GATEFOLD_IDEMPOTENCY_KEY" >>"$NOTES/keys"' }"#)
            .exits(0);
        project.gatefold("delete r").exits(0);
    }
    let keys = project.note("keys");
    assert!(keys.len() == 66 && keys[..33] != keys[33..], "{keys}");
}
