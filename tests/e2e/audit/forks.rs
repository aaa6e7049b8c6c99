//! `fork`.

use serde_json::json;

use super::SHIP;
use crate::test_project::TestProject;

impl TestProject {
    fn calls_of(&self, run: &str) -> Vec<String> {
        self.calls()
            .iter()
            .filter_map(|call| Some(call.strip_prefix(&format!("{run}/"))?.to_owned()))
            .collect()
    }
}

#[test]
fn a_fork_from_round_two_repeats_no_earlier_call_and_leaves_its_parent_alone() {
    let project = TestProject::new();
    let round_two = project.shipped("r", 3).event("phase_entered", "loop/build", 2);
    let parent = || {
        (
            project.gatefold("export r").stdout,
            project.artifacts(),
            project.read("built.txt"),
        )
    };
    let before = parent();
    let forked = project
        .gatefold(&format!("fork r --at {round_two} --worktree --id f --json"))
        .exits(0)
        .json();
    assert_eq!(
        json!([forked["kept"], forked["next"]]),
        json!([["loop/build", "loop/review"], ["loop/build"]])
    );
    assert_eq!(project.read(".gatefold/worktrees/f/built.txt"), "loop/build 1\n");

    project.put_note("hook.sh", "CLEAN_ROUND=2");
    project.gatefold("resume f").exits(3).says("asks for approval");
    assert_eq!(project.calls_of("f"), ["loop.1/build.2/1", "loop.1/review.2/1"]);
    assert!(project.note("prompt-loop-build-2").contains("loop/review says 1"));
    assert_eq!(parent(), before);

    // It stands alone.
    project.gatefold("delete r").exits(0);
    project.shell("git gc --quiet --prune=now");
    project.gatefold("verify f").exits(0);
    project
        .gatefold("diff f --round 1")
        .exits(0)
        .says("+loop/build 1");
    project
        .gatefold("log f")
        .exits(0)
        .says("forks this run from run r");
}

#[test]
fn an_open_approval_is_asked_again_and_a_once_call_is_in_doubt() {
    let project = TestProject::new();
    let asked = project.shipped("r", 1).event("wait_opened", "sign-off", 1);
    project
        .gatefold(&format!("fork r --at {asked} --id f"))
        .exits(0)
        .says("runs     sign-off");
    project.gatefold("approve f w1").exits(1);
    project
        .gatefold("resume f")
        .exits(3)
        .says("w2: sign-off asks for approval");

    project
        .gatefold(&format!(
            "fork r --at {} --id g",
            project.event("call_started", "publish", 1)
        ))
        .exits(0);
    assert_eq!(
        project.gatefold("resume g --json").exits(3).json()["waiting"][0]["kind"],
        "in_doubt"
    );
    assert_eq!(
        (project.note("published").as_str(), project.calls().len()),
        ("\n", 2)
    );
}

#[test]
fn kept_evidence_does_not_count_for_other_files() {
    let project = TestProject::new();
    let approved = project.shipped("r", 1).event("outcome_reached", "sign-off", 1);
    project.write("unreviewed", "x");
    project
        .gatefold(&format!("fork r --at {approved} --id f"))
        .exits(0)
        .says("not as they were then");
    project.gatefold("resume f").exits(3).says("runs only once");
    project.gatefold("retry f").exits(0);
    project.gatefold("resume f").exits(3).says("held back");
    assert_eq!(project.note("published"), "\n");
}

#[test]
fn under_an_edited_mode_it_keeps_what_still_holds() {
    let project = TestProject::new();
    let approved = project.shipped("r", 2).event("outcome_reached", "sign-off", 1);
    project.put_note(
        "edited.toml",
        &SHIP.replace("Publish this?", "Publish this to everyone?"),
    );
    let fork = |flags: &str| {
        project
            .gatefold(&format!("fork r --at {approved} {flags} --json"))
            .exits(0)
            .json()
    };
    let forked = fork("--mode ../notes/edited.toml --id f");
    assert_eq!(
        (forked["kept"].as_array().unwrap().len(), &forked["dropped"]),
        (4, &json!(["sign-off"]))
    );
    project.gatefold("resume f").exits(3).says("to everyone");
    assert!(project.calls_of("f").is_empty());
    project.gatefold("verify f").exits(0);

    let capped = fork("--input rounds=1 --dry-run");
    assert_eq!(
        json!([capped["run"], capped["kept"], capped["next"]]),
        json!([null, ["loop/build", "loop/review"], ["loop/review"]])
    );
    assert_eq!(
        project.gatefold("runs --json").json().as_array().unwrap().len(),
        2
    );
}

#[test]
fn a_fork_that_cannot_be_made_leaves_nothing() {
    let (project, colleague) = (TestProject::new(), TestProject::new());
    let last = project.shipped("r", 1).status()["events"].clone();
    project
        .gatefold(&format!("fork r --at {last}"))
        .exits(1)
        .says("the run is over");
    project.gatefold("fork r --at 9999").exits(2);
    project
        .gatefold("fork r --at 5 --id r --worktree")
        .exits(1)
        .says("exists");
    assert!(!project.root.join(".gatefold/worktrees").exists());

    colleague.put_note("r.jsonl", &project.gatefold("export r").stdout);
    let reviewed = project.event("outcome_reached", "loop/review", 1);
    colleague
        .gatefold(&format!("fork ../notes/r.jsonl --at {reviewed} --worktree"))
        .exits(1)
        .says("are not here");
    assert_eq!(colleague.gatefold("runs --json").json(), json!([]));
}

#[test]
fn another_input_voids_commands_and_approvals_and_the_record_says_so() {
    let project = TestProject::new();
    project.write("check.sh", r#"test "$GATEFOLD_INPUT_TARGET" = staging"#);
    project.put_note("m.toml", "format = 1\nname = 'm'\ninputs.target = 'staging'\nphase = [
        { name = 'check', run = 'sh check.sh' }, { name = 'sign', approve = 'Deploy?' }, { name = 'deploy', run = 'true' }]");
    project.gatefold("run ../notes/m.toml goal --id r").exits(3);
    project.gatefold("approve r").exits(0);
    let approved = project.status()["events"].clone();
    let forked = project
        .gatefold(&format!(
            "fork r --at {approved} --input target=live --id f --json"
        ))
        .exits(0)
        .json();
    assert_eq!(
        json!([forked["kept"], forked["dropped"]]),
        json!([[], ["check", "sign"]])
    );
    project.gatefold("resume f").exits(3).says("check gave `fail`");
    project.gatefold("why f").exits(0).says("with another `target`");
    let paused = project.gatefold("status f --json").json()["events"].clone();
    project
        .gatefold(&format!("fork f --at {paused} --dry-run"))
        .exits(0)
        .says("waits    check (paused)");
}
