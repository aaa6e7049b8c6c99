//! `fork`.

use serde_json::json;

use super::SHIP;
use crate::sandbox::Sandbox;

impl Sandbox {
    fn calls_of(&self, run: &str) -> Vec<String> {
        self.calls()
            .iter()
            .filter_map(|call| Some(call.strip_prefix(&format!("{run}/"))?.to_owned()))
            .collect()
    }
}

#[test]
fn a_fork_from_round_two_repeats_no_earlier_call_and_leaves_its_parent_alone() {
    let sandbox = Sandbox::new();
    let round_two = sandbox.shipped("r", 3).event("phase_entered", "loop/build", 2);
    let parent = || (sandbox.gatefold("export r").stdout, sandbox.artifacts(), sandbox.read("built.txt"));
    let before = parent();
    let forked =
        sandbox.gatefold(&format!("fork r --at {round_two} --worktree --id f --json")).exits(0).json();
    assert_eq!(
        json!([forked["kept"], forked["next"]]),
        json!([["loop/build", "loop/review"], ["loop/build"]])
    );
    assert_eq!(sandbox.read(".gatefold/worktrees/f/built.txt"), "loop/build 1\n");

    sandbox.put_note("hook.sh", "CLEAN_ROUND=2");
    sandbox.gatefold("resume f").exits(3).says("asks for approval");
    assert_eq!(sandbox.calls_of("f"), ["loop.1/build.2/1", "loop.1/review.2/1"]);
    assert!(sandbox.note("prompt-loop-build-2").contains("loop/review says 1"));
    assert_eq!(parent(), before);

    // It stands alone.
    sandbox.gatefold("delete r").exits(0);
    sandbox.shell("git gc --quiet --prune=now");
    sandbox.gatefold("verify f").exits(0);
    sandbox.gatefold("diff f --round 1").exits(0).says("+loop/build 1");
    sandbox.gatefold("log f").exits(0).says("forks this run from run r");
}

#[test]
fn an_open_approval_is_asked_again_and_a_once_call_is_in_doubt() {
    let sandbox = Sandbox::new();
    let asked = sandbox.shipped("r", 1).event("wait_opened", "sign-off", 1);
    sandbox.gatefold(&format!("fork r --at {asked} --id f")).exits(0).says("runs     sign-off");
    sandbox.gatefold("approve f w1").exits(1);
    sandbox.gatefold("resume f").exits(3).says("w2: sign-off asks for approval");

    sandbox.gatefold(&format!("fork r --at {} --id g", sandbox.event("call_started", "publish", 1))).exits(0);
    assert_eq!(sandbox.gatefold("resume g --json").exits(3).json()["waiting"][0]["kind"], "in_doubt");
    assert_eq!((sandbox.note("published").as_str(), sandbox.calls().len()), ("\n", 2));
}

#[test]
fn kept_evidence_does_not_count_for_other_files() {
    let sandbox = Sandbox::new();
    let approved = sandbox.shipped("r", 1).event("outcome_reached", "sign-off", 1);
    sandbox.write("unreviewed", "x");
    sandbox.gatefold(&format!("fork r --at {approved} --id f")).exits(0).says("not as they were then");
    sandbox.gatefold("resume f").exits(3).says("runs only once");
    sandbox.gatefold("retry f").exits(0);
    sandbox.gatefold("resume f").exits(3).says("held back");
    assert_eq!(sandbox.note("published"), "\n");
}

#[test]
fn under_an_edited_mode_it_keeps_what_still_holds() {
    let sandbox = Sandbox::new();
    let approved = sandbox.shipped("r", 2).event("outcome_reached", "sign-off", 1);
    sandbox.put_note("edited.toml", &SHIP.replace("Publish this?", "Publish this to everyone?"));
    let fork =
        |flags: &str| sandbox.gatefold(&format!("fork r --at {approved} {flags} --json")).exits(0).json();
    let forked = fork("--mode ../notes/edited.toml --id f");
    assert_eq!((forked["kept"].as_array().unwrap().len(), &forked["dropped"]), (4, &json!(["sign-off"])));
    sandbox.gatefold("resume f").exits(3).says("to everyone");
    assert!(sandbox.calls_of("f").is_empty());
    sandbox.gatefold("verify f").exits(0);

    let capped = fork("--input rounds=1 --dry-run");
    assert_eq!(
        json!([capped["run"], capped["kept"], capped["next"]]),
        json!([null, ["loop/build", "loop/review"], ["loop/review"]])
    );
    assert_eq!(sandbox.gatefold("runs --json").json().as_array().unwrap().len(), 2);
}

#[test]
fn a_fork_that_cannot_be_made_leaves_nothing() {
    let (sandbox, colleague) = (Sandbox::new(), Sandbox::new());
    let last = sandbox.shipped("r", 1).status()["events"].clone();
    sandbox.gatefold(&format!("fork r --at {last}")).exits(1).says("the run is over");
    sandbox.gatefold("fork r --at 9999").exits(2);
    sandbox.gatefold("fork r --at 5 --id r --worktree").exits(1).says("exists");
    assert!(!sandbox.project.join(".gatefold/worktrees").exists());

    colleague.put_note("r.jsonl", &sandbox.gatefold("export r").stdout);
    let reviewed = sandbox.event("outcome_reached", "loop/review", 1);
    colleague
        .gatefold(&format!("fork ../notes/r.jsonl --at {reviewed} --worktree"))
        .exits(1)
        .says("are not here");
    assert_eq!(colleague.gatefold("runs --json").json(), json!([]));
}

#[test]
fn another_input_voids_commands_and_approvals_and_the_record_says_so() {
    let sandbox = Sandbox::new();
    sandbox.write("check.sh", r#"test "$GATEFOLD_INPUT_TARGET" = staging"#);
    sandbox.put_note("m.toml", "format = 1\nname = 'm'\ninputs.target = 'staging'\nphase = [
        { name = 'check', run = 'sh check.sh' }, { name = 'sign', approve = 'Deploy?' }, { name = 'deploy', run = 'true' }]");
    sandbox.gatefold("run ../notes/m.toml goal --id r").exits(3);
    sandbox.gatefold("approve r").exits(0);
    let approved = sandbox.status()["events"].clone();
    let forked = sandbox
        .gatefold(&format!("fork r --at {approved} --input target=live --id f --json"))
        .exits(0)
        .json();
    assert_eq!(json!([forked["kept"], forked["dropped"]]), json!([[], ["check", "sign"]]));
    sandbox.gatefold("resume f").exits(3).says("check gave `fail`");
    sandbox.gatefold("why f").exits(0).says("with another `target`");
    let paused = sandbox.gatefold("status f --json").json()["events"].clone();
    sandbox.gatefold(&format!("fork f --at {paused} --dry-run")).exits(0).says("waits    check (paused)");
}
