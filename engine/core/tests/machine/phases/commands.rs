//! A command vouches only for files that stood still.

use gatefold_core::{Observation, Response, UntrackedChanges};

use crate::scenario::{Scenario, decision};

const PUBLISH: &str = r#"{ name = "test", run = "x" }, { name = "publish", run = "x", requires = ["test"] }"#;

fn passes_and_writes(run: &mut Scenario, added: &[&str], modified: &[&str]) {
    let [added, modified] =
        [added, modified].map(|paths| paths.iter().map(|path| (*path).to_owned()).collect());
    let (attempt, changes) = (run.attempt(), UntrackedChanges { added, modified });
    run.tell(&Observation::UntrackedFilesChanged { attempt, changes })
        .unwrap();
    run.when_files_change();
    run.exit(0);
}

#[test]
fn a_command_runs_again_if_the_files_changed_meanwhile() {
    Scenario::new(PUBLISH)
        .edit("t2")
        .exit(0)
        .is("calls test")
        .exit(0)
        .is("calls publish");
    Scenario::new(PUBLISH)
        .edit("t2")
        .exit(0)
        .exit(1)
        .is("paused at test");
}

#[test]
fn files_that_never_stand_still_pause_the_run() {
    let mut run = Scenario::new(PUBLISH);
    run.edit("t2")
        .exit(0)
        .edit("t3")
        .exit(0)
        .edit("t4")
        .exit(0)
        .is("stale at test");
    run.respond(Response::Retry).exit(0).is("calls publish");
}

#[test]
fn a_declared_writer_and_a_command_that_nothing_relies_on_run_once() {
    let formats = PUBLISH.replacen("run = \"x\"", "run = \"x\", tools = \"write\"", 1);
    Scenario::new(&formats).edit("t2").exit(0).is("calls publish");
    Scenario::new(r#"{ name = "a", run = "x" }, { name = "b", run = "x" }"#)
        .edit("t2")
        .exit(0)
        .is("calls b");
}

#[test]
fn untracked_files_that_change_on_every_run_are_the_commands_own() {
    let mut run = Scenario::new(PUBLISH);
    passes_and_writes(&mut run, &["cache/", "logs/1.log"], &[]);
    run.is("calls test");
    passes_and_writes(&mut run, &["logs/2.log"], &["cache/times"]);
    run.is("calls publish");
}

#[test]
fn another_untracked_file_is_somebodys_edit() {
    let mut run = Scenario::new(PUBLISH);
    passes_and_writes(&mut run, &["report.xml"], &[]);
    passes_and_writes(&mut run, &[], &["report.xml", "settings.json"]);
    run.is("calls test");
}

#[test]
fn going_back_for_one_phase_does_not_repeat_a_review_that_is_still_fresh() {
    let mut run = Scenario::new(
        r#"{ name = "test", run = "x" },
           { name = "wait", approve = "?" },
           { name = "review", agent = "r", tools = "read", prompt = "p", GATE },
           { name = "publish", run = "x", requires = ["test", "review"] }"#,
    );
    run.exit(0)
        .edit("t2")
        .respond(decision("approved"))
        .reply("S: clean")
        .is("calls test");
    run.exit(0)
        .is("approval at wait")
        .respond(decision("approved"))
        .is("calls publish");
}

#[test]
fn a_skipped_parallel_keeps_no_result_of_an_earlier_round() {
    let mut run = Scenario::new(
        r#"{ name = "checks", when = "not phases.sign.outcome", parallel = [{ name = "test", run = "x" }] },
           { name = "sign", approve = "{{ phases.test.outcome or 'nothing' }}", on.rejected = "checks" },
           { name = "publish", run = "x", requires = ["test"] }"#,
    );
    run.exit(0).respond(decision("rejected")).is("approval at sign");
    let asked = run.state.waits.values().next().unwrap().text.unwrap();
    assert_ne!(run.texts.get(asked).unwrap().as_str(), "pass");
    run.respond(decision("approved"));
    assert_eq!(run.state.calls().count(), 0);
}

#[test]
fn a_cache_folder_does_not_excuse_another_new_folder() {
    let mut run = Scenario::new(PUBLISH);
    passes_and_writes(&mut run, &["__pycache__/", ".coverage.host.1.aX"], &[]);
    passes_and_writes(&mut run, &["conf/", ".coverage.host.2.bY"], &[]);
    run.is("calls test");
    passes_and_writes(&mut run, &[".coverage.host.3.cZ"], &[]);
    run.is("calls publish");
}

#[test]
fn two_commands_that_each_rewrite_a_cache_both_count() {
    let mut run = Scenario::new(
        r#"{ name = "test", run = "x" }, { name = "lint", run = "x" }, { name = "ship", run = "x", requires = ["test", "lint"] }"#,
    );
    for phase in ["test", "test", "lint", "lint", "test"] {
        passes_and_writes(run.is(&format!("calls {phase}")), &[], &[phase]);
    }
    run.is("calls ship");
}

#[test]
fn a_command_that_goes_back_for_evidence_between_its_two_runs_still_learns_its_output() {
    let mut run = Scenario::new(&format!(
        r#"{PUBLISH}, {{ name = "last", run = "x", requires = ["test", "publish"] }}"#
    ));
    run.exit(0);
    passes_and_writes(&mut run, &["smoke.log"], &[]);
    run.is("calls test").exit(0);
    passes_and_writes(&mut run, &[], &["smoke.log"]);
    run.is("calls last");
}
