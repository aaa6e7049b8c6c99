//! `gatefold check`, and that its counterexamples really happen.

use serde_json::Value;

use crate::test_project::TestProject;

const BUILD: &str = r#"name = "build", agent = "builder", prompt = "p", attempts = 1"#;
const REVIEW: &str = r#"name = "review", agent = "reviewer", tools = "read", prompt = "End with S", attempts = 1,
    gate = { marker = "S", pass = "clean", others = ["blocking"] }"#;
const PUBLISH: &str = r#"name = "publish", run = 'cp README "$NOTES/published"', attempts = 1, on = { fail = "fail", error = "fail" }"#;
const REVIEWED: &str = r#"reach = "publish", only_after = ["review"]"#;

/// Does what the next line of the script says, and keeps a copy of what it calls clean.
const FOLLOWER: &str = r#"echo >>"$NOTES/done"
approve() { cp README "$NOTES/reviewed"; echo "S: clean"; }
eval "$(sed -n "$(wc -l <"$NOTES/done")p" "$NOTES/script")""#;

/// Checks the mode, then has agents and a person do just what its trace says.
fn followed(phases: &str, rule: &str) -> TestProject {
    let project = TestProject::new();
    let inner = "{ BUILD }, { REVIEW, max_rounds = 2, on = { blocking = 'build', exhausted = 'fail' } }";
    for (name, phases, rules) in [
        ("m", phases, format!("{{ name = 'r', {rule} }}")),
        ("inner", inner, String::new()),
    ] {
        let phases = phases
            .replace("BUILD", BUILD)
            .replace("REVIEW", REVIEW)
            .replace("PUBLISH", PUBLISH);
        project.write(
            &format!("{name}.toml"),
            &format!("format = 1\nname = '{name}'\nphase = [{phases}]\nrule = [{rules}]"),
        );
    }
    let answer = project.gatefold("check m.toml --json").exits(1).json();
    let is_persons = |step: &&Value| {
        ["edited", "decided", "retried", "extended"].contains(&step["happens"].as_str().unwrap())
    };
    let (of_person, of_agents): (Vec<_>, Vec<_>) =
        answer["trace"].as_array().unwrap().iter().partition(is_persons);
    project.put_note("script", &of_agents.into_iter().map(scripted).collect::<String>());
    project.put_note("agent.sh", FOLLOWER);
    project.run(&["run", "m.toml", "a goal", "--id=r", crate::test_project::AGENT]);
    for step in of_person {
        let command = match step["happens"].as_str().unwrap() {
            "edited" => {
                project.shell("echo by hand >>README");
                continue;
            }
            "decided" => "approve r",
            "extended" => "extend r --rounds 1",
            _ => "retry r",
        };
        project.gatefold(command).exits(0);
        project.gatefold("resume r");
    }
    project
}

fn scripted(step: &Value) -> String {
    let change = if step["changes_files"] == true {
        "echo more >>README; "
    } else {
        ""
    };
    let ending = match (step["happens"].as_str().unwrap(), step["with"].as_str()) {
        ("replies", Some("clean")) => "approve",
        ("replies", Some(_)) => "echo S: blocking",
        ("replies" | "replies_unreadably", None) => "echo words",
        ("fails", _) => "exit 1",
        other => panic!("no script does {other:?}"),
    };
    format!("{change}{ending}\n")
}

#[test]
fn what_a_counterexample_publishes_unreviewed_a_real_run_does_too() {
    for phases in [
        "{ BUILD }, { REVIEW, on.error = 'publish' }, { PUBLISH }",
        "{ BUILD, on.error = 'publish' }, { REVIEW }, { PUBLISH }",
        "{ REVIEW }, { BUILD }, { PUBLISH }",
        "{ BUILD }, { REVIEW }, { name = 'ok', approve = '?' }, { PUBLISH }",
        "{ BUILD }, { REVIEW, max_rounds = 2, on = { blocking = 'build', exhausted = 'publish' } }, { PUBLISH }",
    ] {
        let project = followed(phases, REVIEWED);
        assert_eq!(project.status()["status"], "completed", "{phases}");
        assert!(
            ![String::new(), project.note("reviewed")].contains(&project.note("published")),
            "{phases}"
        );
    }
}

#[test]
fn a_cap_that_a_counterexample_resets_a_real_run_resets_too() {
    let phases = "{ name = 'loop', mode = 'inner', max_rounds = 2, on.failed = 'loop' }";
    assert_eq!(
        followed(phases, "reach = 'loop/review', at_most = 2").status()["rounds"]["loop/review"],
        3
    );
}

#[test]
fn with_a_branch_the_last_commit_is_searched_too() {
    let project = TestProject::new();
    project.gatefold("check task --branch").exits(0);
    let once = "rule = [{ name = 'once', reach = 'a', at_most = 1 }]";
    project.write(
        "m.toml",
        &format!("format = 1\nname = 'm'\nphase = [{{ name = 'a', run = 'true', on.fail = 'end:failed', on.error = 'end:failed' }}]\n{once}"),
    );
    project.gatefold("check m.toml").exits(0);
    project
        .gatefold("check m.toml --branch")
        .exits(1)
        .says("the commit fails")
        .says("somebody edits the files");
}

#[test]
fn check_succeeds_only_with_a_proof() {
    let project = TestProject::new();
    let proof = project.gatefold("check critic --json").exits(0).json();
    assert_eq!(
        (
            &proof["answer"],
            &proof["most_agent_calls"],
            &proof["bounds"]["items"]
        ),
        (&"holds".into(), &6.into(), &2.into())
    );
    project
        .gatefold("check critic")
        .exits(0)
        .says("A run makes at most 6 agent calls");
    assert_eq!(
        project.gatefold("check critic --states 5 --json").exits(1).json()["answer"],
        "unknown"
    );
    project.gatefold("check critic --input nonesuch=1").exits(2);
}

#[test]
fn a_marker_gate_whose_prompt_never_names_the_marker_is_refused() {
    let project = TestProject::new();
    let mode = project.mode(
        "{ name = 'review', agent = 'r', prompt = 'Review it.', gate = { marker = 'VERDICT', pass = 'ok' } }",
    );
    project
        .run(&["check", &mode])
        .exits(2)
        .says("never names its gate's marker")
        .says("`VERDICT: VALUE`");
}
