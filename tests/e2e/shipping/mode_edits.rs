//! `resume --mode`.

use crate::test_project::*;

const MODE: &str = "{ name = 'build', agent = 'builder', prompt = 'build it' },
    { name = 'test', run = 'echo >>$NOTES/tests' },
    { name = 'sign-off', approve = 'Ship?' },
    { name = 'announce', agent = 'x', tools = 'read', prompt = 'old words', requires = ['test', 'sign-off'] }";

fn waiting() -> TestProject {
    let project = TestProject::new();
    project.run_mode(MODE).exits(3);
    project
}

fn resume_with(project: &TestProject, old: &str, new: &str, flags: &[&str]) -> Finished {
    assert!(MODE.contains(old));
    project.run(
        &[
            &["resume", "r", "--mode", &project.mode(&MODE.replace(old, new))],
            flags,
        ]
        .concat(),
    )
}

#[test]
fn an_edited_prompt_is_used_and_logged_and_the_run_can_still_be_audited() {
    let project = waiting();
    resume_with(&project, "old words", "new words", &["--dry-run"])
        .exits(0)
        .says("it edits `announce`")
        .says("build 1, test 1");
    assert!(project.events("mode_replaced").is_empty());
    resume_with(&project, "old words", "new words", &[]).exits(3);
    project.gatefold("approve r").exits(0);
    project.gatefold("resume r").exits(0);
    project.was_shown("announce-1", &["new words"], &[]);
    assert_eq!((project.calls().len(), project.note("tests").len()), (2, 1));
    project.gatefold("verify r").exits(0);
    for command in ["log r", "why r"] {
        project.gatefold(command).exits(0).says("tester edits the mode");
    }
    project.gatefold("whatif r --json").exits(0).says("\"same\"");
    let after = project.events("person_responded")[0]["seq"].to_string();
    project.run(&["fork", "r", "--at", &after, "--id=f"]).exits(0);
    project.gatefold("resume f").exits(0);
    project.gatefold("verify f").exits(0);
}

#[test]
fn no_gate_is_dropped_silently() {
    let project = waiting();
    for (old, new, why) in [
        ("['test', 'sign-off']", "['test']", "(requires)"),
        ("echo >>$NOTES/tests", "true", "(run)"),
        ("'build it'", "'build it', on.done = 'announce'", "(on)"),
        ("approve = 'Ship?'", "approve = 'Ship?', when = 'false'", "(when)"),
        (
            "approve = 'Ship?'",
            "approve = 'Ship?', on.rejected = 'end'",
            "(on)",
        ),
        (
            "{ name = 'test'",
            "{ name = 'lint', run = 'false' }, { name = 'test'",
            "already past it",
        ),
        (
            "{ name = 'announce'",
            "{ name = 'polish', agent = 'x', prompt = 'p' }, { name = 'announce'",
            "writes after the last gate",
        ),
        (
            "{ name = 'announce'",
            "{ name = 'exit', write = '', on.done = 'end' }, { name = 'announce'",
            "skips later phases",
        ),
    ] {
        resume_with(&project, old, new, &[])
            .exits(1)
            .says("may weaken a gate")
            .says(why);
    }
    resume_with(&project, "sign-off", "other", &["--accept-weaker"])
        .exits(1)
        .says("the run is in `sign-off`");
    resume_with(&project, "approve = 'Ship?'", "write = ''", &["--accept-weaker"])
        .exits(1)
        .says("another kind");
    assert!(project.events("mode_replaced").is_empty());
}

#[test]
fn an_edited_check_runs_again_and_an_edited_question_is_asked_again() {
    let project = waiting();
    let mode = project.mode(
        &MODE
            .replace("echo >>", "echo new >>")
            .replace("Ship?", "Really ship?"),
    );
    project
        .run(&["resume", "r", "--mode", &mode, "--accept-weaker"])
        .exits(3)
        .says("Really ship?");
    project.gatefold("approve r").exits(0);
    project.gatefold("resume r").exits(0);
    assert_eq!(project.note("tests"), "\nnew\n");
    project.gatefold("summary r").says("may weaken a gate");
    project.gatefold("verify r").exits(0);
}

#[test]
fn a_nested_mode_can_be_edited_while_the_run_is_in_it() {
    let project = TestProject::new();
    project.task(&["--pause-after=loop/build"]).exits(3);
    project.shell(r#"mkdir ~/modes; "$GATEFOLD" modes task >~/modes/task.toml; "$GATEFOLD" modes build-review | sed 's/You are the reviewer/You are a strict reviewer/' >~/modes/build-review.toml"#);
    let mode = project.notes.join("modes/task.toml");
    project
        .run(&["resume", "r", "--pause-after=", "--mode", mode.to_str().unwrap()])
        .exits(0)
        .says("it edits `review` in build-review");
    project.was_shown("loop-review-1", &["a strict reviewer"], &[]);
    project.gatefold("verify r").exits(0);
}

#[test]
fn a_call_under_way_keeps_its_mode() {
    let project = TestProject::new().holding("build 1");
    let driver = project.start_mode(MODE);
    project.held();
    driver.kill();
    resume_with(&project, "build it", "other", &[])
        .exits(1)
        .says("a call is under way");
    project.release();
    project.gatefold("resume r").exits(3);
}

#[test]
fn a_dropped_rule_or_another_default_in_a_nested_mode_needs_consent() {
    let project = TestProject::new();
    let write = |rule: &str, default: &str| {
        let inner = format!(
            "format = 1\nname = 'inner'\ninputs.test = '{default}'\nphase = [{{ name = 'test', run = 'eval $GATEFOLD_INPUT_TEST' }}]"
        );
        project.put_note("inner.toml", &inner);
        let phases = "phase = [{ name = 'ok', approve = '?' }, { name = 'work', mode = 'inner' }]";
        project.put_note("m.toml", &format!("format = 1\nname = 'm'\n{phases}\nrule = [{{ name = 'safe', reach = 'end', only_after = [{rule}] }}]"));
    };
    write("'work'", "false");
    project.gatefold("run ../notes/m.toml g --id=r").exits(3);
    for (rule, default, exit, words) in [
        ("'ok'", "false", 1, "(rule)"),
        ("'work'", "true", 1, "(default)"),
        ("'work', 'ok'", "false", 3, "stricter rules"),
    ] {
        write(rule, default);
        project
            .gatefold("resume r --mode ../notes/m.toml")
            .exits(exit)
            .says(words);
    }
}
