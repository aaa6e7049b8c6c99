//! The check: what it proves, and the faults that it finds.

use gatefold_core::Limits;
use gatefold_modes::{Answer, Bounds, check, load, load_texts, mode_names};

const BUILD: &str = r#"name = "build", agent = "b", prompt = "p", attempts = 1"#;
const REVIEW: &str = r#"name = "review", agent = "r", tools = "read", prompt = "End with S", attempts = 1, repairs = 0,
    gate = { marker = "S", pass = "clean", others = ["blocking"] }"#;
const PUBLISH: &str = r#"name = "publish", write = "x""#;
const REVIEWED: &str = r#"reach = "publish", only_after = ["review"]"#;

fn checked_within(bounds: &Bounds, phases: &str, rule: &str) -> Answer {
    let rules = if rule.is_empty() {
        String::new()
    } else {
        format!("rule = [{{ name = 'the rule', {rule} }}]")
    };
    let inner = "{ BUILD }, { REVIEW, max_rounds = 2, on = { blocking = 'build', exhausted = 'fail' } }";
    let [outer, inner] =
        [("m", phases, rules.as_str()), ("inner", inner, "")].map(|(name, phases, rules)| {
            let phases = phases
                .replace("BUILD", BUILD)
                .replace("REVIEW", REVIEW)
                .replace("PUBLISH", PUBLISH);
            format!("format = 1\nname = '{name}'\nphase = [{phases}]\n{rules}")
        });
    check(
        &load_texts(&[("m.toml", &outer), ("inner.toml", &inner)], &Limits::default()).unwrap(),
        bounds,
    )
    .unwrap()
}

fn checked(phases: &str, rule: &str) -> Answer {
    checked_within(&Bounds::default(), phases, rule)
}

#[track_caller]
fn assert_caught(phases: &str, rule: &str, expected: &[&str]) {
    let Answer::Violated { problem, trace, .. } = checked(phases, rule) else {
        panic!("it was not caught")
    };
    assert_eq!(
        trace
            .iter()
            .map(ToString::to_string)
            .chain([problem])
            .collect::<Vec<_>>(),
        expected
    );
}

const BUILT: &str = "build: the agent replies";
const CLEAN: &str = "review: the agent says `clean`";
const UNREVIEWED: &str = "`publish` begins, although `review` has not passed";
const CHANGED: &str = "`publish` begins, although `review` passed on other files than these";

#[test]
fn every_built_in_mode_has_rules_and_they_hold() {
    // The longest searches are made once: the check of `planner`, which spawns these, includes them.
    for name in mode_names(&[])
        .into_iter()
        .filter(|name| name != "promotion" && name != "factory")
    {
        let workflow = load(&name, &Limits::default()).unwrap();
        let answer = check(&workflow, &Bounds::default()).unwrap();
        let has_rule = !workflow.root().rules.is_empty() || workflow.merges();
        assert!(
            matches!(
                answer,
                Answer::Holds {
                    summarised: false,
                    ..
                }
            ) && has_rule,
            "{name}: {answer:#?}"
        );
    }
}

#[test]
fn they_hold_with_two_reviewers_too() {
    for name in ["build-review", "audit"] {
        let mut bounds = Bounds::default();
        bounds.inputs = [("reviewers", "2"), ("rounds", "1"), ("check_rounds", "1")]
            .map(|(name, value)| (name.into(), value.into()))
            .into();
        let answer = check(&load(name, &Limits::default()).unwrap(), &bounds).unwrap();
        assert!(matches!(answer, Answer::Holds { .. }), "{name}: {answer:#?}");
    }
}

#[test]
fn an_edit_before_an_item_is_tried_again_is_caught_unless_the_evidence_is_required() {
    let phases = "{ REVIEW }, { name = 'publish', for_each = '[1]', run = 'x' }";
    let Answer::Violated { problem, .. } = checked(phases, REVIEWED) else {
        panic!()
    };
    assert_eq!(problem, CHANGED.replace("publish", "publish[1]"));
    assert!(matches!(
        checked(&phases.replace("'x'", "'x', requires = ['review']"), REVIEWED),
        Answer::Holds { .. }
    ));
}

#[test]
fn a_wide_fan_out_is_given_up_before_it_fills_the_memory() {
    assert!(matches!(
        checked("{ REVIEW, copies = 10000 }", ""),
        Answer::Unknown { states: ..500, .. }
    ));
    assert!(matches!(
        checked("{ REVIEW, copies = 4000000000 }", ""),
        Answer::Violated { .. }
    ));
}

#[test]
fn a_route_around_the_review_is_caught() {
    assert_caught(
        "{ BUILD, on.error = 'publish' }, { REVIEW }, { PUBLISH }",
        REVIEWED,
        &["build: an attempt fails", UNREVIEWED],
    );
    assert_caught(
        "{ BUILD }, { REVIEW, on.error = 'publish' }, { PUBLISH }",
        REVIEWED,
        &[BUILT, "review: the agent gives no verdict", UNREVIEWED],
    );
    assert_caught(
        "{ name = 'note', write = '{{ goal }}', on.error = 'publish' }, { REVIEW }, { PUBLISH }",
        REVIEWED,
        &["note: one of its templates fails", UNREVIEWED],
    );
    assert_caught(
        "{ BUILD }, { REVIEW, on.blocking = 'publish' }, { PUBLISH }",
        REVIEWED,
        &[BUILT, "review: the agent says `blocking`", UNREVIEWED],
    );
    assert_caught(
        "{ BUILD }, { REVIEW, max_rounds = 1, on = { blocking = 'build', exhausted = 'end' } }",
        "reach = 'end', only_after = ['review']",
        &[
            BUILT,
            "review: the agent says `blocking`",
            "the run ends as done, although `review` has not passed",
        ],
    );
}

#[test]
fn a_skipped_gate_is_caught_unless_the_rule_accepts_a_skip() {
    let phases = "{ REVIEW, when = 'goal' }, { PUBLISH }";
    assert_caught(
        phases,
        REVIEWED,
        &["review: its condition is false, so it is skipped", UNREVIEWED],
    );
    assert!(matches!(
        checked(phases, &REVIEWED.replace("review", "review?")),
        Answer::Holds { .. }
    ));
}

#[test]
fn a_change_after_the_evidence_is_caught_unless_it_is_required() {
    assert_caught(
        "{ REVIEW }, { BUILD }, { PUBLISH }",
        REVIEWED,
        &[
            CLEAN,
            "build: the agent replies, and the files have changed",
            CHANGED,
        ],
    );
    let waits = "{ REVIEW }, { name = 'ok', approve = '?' }, { PUBLISH }";
    assert_caught(
        waits,
        REVIEWED,
        &[
            CLEAN,
            "ok: meanwhile somebody edits the files",
            "ok: a person decides `approved`",
            CHANGED,
        ],
    );
    assert!(matches!(
        checked(
            &waits.replace("PUBLISH", "PUBLISH, requires = ['review']"),
            REVIEWED
        ),
        Answer::Holds { .. }
    ));
    assert_caught(
        "{ REVIEW }, { name = 'publish', run = 'x' }",
        REVIEWED,
        &[
            CLEAN,
            "publish: the files change while the command runs, and it exits with 1",
            "publish: a person has it tried again",
            CHANGED,
        ],
    );
}

#[test]
fn a_write_after_the_approval_and_a_deadline_that_approves_are_caught() {
    let approved = "reach = 'publish', only_after = ['ok']";
    let Answer::Violated { trace, .. } =
        checked("{ name = 'ok', approve = '?' }, { BUILD }, { PUBLISH }", approved)
    else {
        panic!()
    };
    assert_eq!(
        trace[1].to_string(),
        "build: the agent replies, and the files have changed"
    );
    assert_caught(
        "{ name = 'ok', approve = '?', timeout = 5, on.timeout = 'publish' }, { PUBLISH }",
        approved,
        &[
            "ok: nobody responds in time",
            "`publish` begins, although `ok` has not passed",
        ],
    );
}

#[test]
fn a_cap_that_an_outer_loop_resets_is_caught() {
    let (built, blocked) = (
        "loop/build: the agent replies",
        "loop/review: the agent says `blocking`",
    );
    let phases = "{ name = 'loop', mode = 'inner', max_rounds = 2, on.failed = 'loop' }";
    let expected = [
        built,
        blocked,
        "loop/build: the agent replies, and the files have changed",
        blocked,
        built,
        "loop/review: the agent says `clean`",
        "`loop/review` has had 3 verdicts",
    ];
    assert_caught(phases, "reach = 'loop/review', at_most = 2", &expected);
    assert!(matches!(
        checked(phases, "reach = 'loop/review', at_most = 4"),
        Answer::Holds { .. }
    ));
}

#[test]
fn a_fault_in_a_fan_out_is_caught() {
    let one_branch = "{ name = 'both', on.fail = 'publish', parallel = [{ name = 'test', run = 'x' }, { REVIEW }] }, { PUBLISH }";
    let Answer::Violated { problem, .. } = checked(one_branch, "reach = 'publish', only_after = ['test']")
    else {
        panic!()
    };
    assert_eq!(problem, "`publish` begins, although `test` has not passed");
    assert_caught(
        "{ REVIEW, for_each = '[]', on.blocking = 'publish' }, { PUBLISH }",
        REVIEWED,
        &[
            "review: it has 1 item",
            "review[1]: the agent says `blocking`",
            UNREVIEWED,
        ],
    );
}

#[test]
fn a_phase_that_never_begins_is_caught() {
    assert_caught(
        "{ BUILD, on.done = 'end' }, { PUBLISH }",
        "",
        &["`publish` of the mode `m` never begins"],
    );
}

#[test]
fn it_reports_the_most_agent_calls() {
    let most = |phases| match checked(phases, "") {
        Answer::Holds {
            most_agent_calls,
            most_agent_calls_unattended,
            ..
        } => (most_agent_calls, most_agent_calls_unattended),
        other => panic!("{other:?}"),
    };
    assert_eq!(most("{ name = 'loop', mode = 'inner' }"), (Some(4), 4));
    // Three attempts for the reply, and three for its repair.
    assert_eq!(
        most("{ name = 'a', agent = 'x', prompt = 'End with S', gate = { marker = 'S', pass = 'ok' } }"),
        (Some(6), 6)
    );
    assert_eq!(
        most("{ BUILD }, { name = 'ok', approve = '?' }, { name = 'loop', mode = 'inner' }"),
        (Some(5), 4)
    );
    assert_eq!(
        most("{ BUILD }, { name = 'ok', approve = '?', on.rejected = 'build' }"),
        (None, 1)
    );
}

#[test]
fn a_search_that_is_given_up_proves_nothing() {
    let mut bounds = Bounds::default();
    bounds.states = 5;
    assert!(matches!(
        checked_within(&bounds, "{ name = 'loop', mode = 'inner' }", ""),
        Answer::Unknown { .. }
    ));
}

#[test]
fn a_large_mode_that_runs_for_each_item_is_checked_by_its_summary() {
    let each = "{ name = 'each', for_each = '[1, 2]', concurrency = 1, mode = 'build-review' }";
    let answer = checked(each, "");
    assert!(
        matches!(
            answer,
            Answer::Holds {
                summarised: true,
                most_agent_calls: Some(120),
                ..
            }
        ),
        "{answer:?}"
    );

    // One item has three reviews at most, so only two items together can break this.
    let Answer::Violated { problem, trace, .. } = checked(each, "reach = 'each/review', at_most = 3") else {
        panic!("it was not caught")
    };
    assert_eq!(problem, "`each/review` has had 4 verdicts");
    assert!(trace.iter().any(|step| step.phase.starts_with("each[2]")));

    let small = checked(&each.replace("build-review", "inner"), "");
    assert!(
        matches!(
            small,
            Answer::Holds {
                summarised: false,
                ..
            }
        ),
        "{small:?}"
    );
}

#[test]
fn a_nested_mode_without_a_verdict_has_passed_nothing() {
    let files = [
        (
            "m",
            "{ name = 'merge', merge = true }, { name = 'polish', mode = 'polish', commit = true }",
        ),
        ("polish", "{ name = 'edit', agent = 'w', prompt = 'p' }"),
    ];
    let [outer, inner] =
        files.map(|(name, phases)| format!("format = 1\nname = '{name}'\nphase = [{phases}]"));
    let workflow = load_texts(&[("m.toml", &outer), ("polish.toml", &inner)], &Limits::default()).unwrap();
    let answer = check(&workflow, &Bounds::default()).unwrap();
    assert!(matches!(answer, Answer::Violated { rule, .. } if rule.contains("every commit")));
}
