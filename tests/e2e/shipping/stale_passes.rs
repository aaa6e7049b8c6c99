//! The files change after a phase has passed them, and another phase passes the result.

use super::*;

pub(super) const BUILD: &str = "{ name = 'build', run = 'echo good >>f', tools = 'write' }";
pub(super) const TEST: &str = "{ name = 'test', run = 'true' }";
pub(super) const EDIT: &str = "{ name = 'edit', run = 'echo bad >>f', tools = 'write' }";
pub(super) const LINT: &str = "{ name = 'lint', run = 'true' }";
const SAVE: &str = "{ name = 'save', run = 'true', commit = true }";
const INNER: &str = "{ name = 'work', mode = 'inner.toml' }";

pub(super) fn mode_of(name: &str, phases: &[&str], at_end: &str) -> String {
    let rule = format!("rule = [{{ name = 'r', reach = 'end', only_after = ['{at_end}'] }}]");
    format!(
        "format = 1\nname = '{name}'\nphase = [{}]\n{}",
        phases.join(", "),
        if at_end.is_empty() { "" } else { &rule }
    )
}

/// `at_end` is the phase that the outer and the inner mode's rule for `end` names, if it has one.
fn run(phases: &[&str], at_end: [&str; 2], flag: &str) -> (Finished, TestProject) {
    let project = TestProject::new();
    project.put_note("m.toml", &mode_of("m", phases, at_end[0]));
    project.put_note(
        "inner.toml",
        &mode_of("inner", &[BUILD, TEST, EDIT, LINT], at_end[1]),
    );
    (
        project.run(&["run", "../notes/m.toml", "g", "--id=r", flag]),
        project,
    )
}

#[test]
fn the_commit_waits_for_a_person() {
    let idle = "{ name = 'test', run = 'true', tools = 'write' }";
    let committing = "{ name = 'work', mode = 'inner.toml', commit = true }";
    let parts = "{ name = 'work', mode = 'inner.toml', copies = 1, worktree = true }, { name = 'take', take = '1', from = 'work' }";
    for (phases, at_end, flag, stale) in [
        (&[parts, LINT][..], "", "--branch=b", "work/test"),
        (&[parts, EDIT, LINT], "", "--branch=b", "take, work/test"),
        (&[BUILD, TEST, EDIT, LINT], "", "--branch=b", "test"),
        (&[BUILD, idle, EDIT, LINT], "", "--branch=b", "test"),
        (&[BUILD, TEST, EDIT, SAVE], "", "--branch=b", "test"),
        (&[BUILD, TEST, EDIT, SAVE], "", "--sandbox=off", "test"),
        (&[INNER], "", "--branch=b", "work/test"),
        (&[INNER], "work", "--branch=b", "work/test"),
        (&[committing], "", "--branch=b", "work/test"),
    ] {
        let (ran, project) = run(phases, [at_end, ""], flag);
        ran.exits(3)
            .says(&format!("the files have changed since {stale} passed them"));
        assert_eq!(project.shell("git log --all --format=%s -- f"), "");
        project.gatefold("retry r").exits(0);
        project.gatefold("resume r").exits(0);
        assert_eq!(project.shell("git log --all --format=%s -- f"), "g\n");
        project.gatefold("verify r").exits(0);
    }
    let (ran, project) = run(&[INNER], ["", ""], "--worktree");
    ran.exits(0);
    project
        .gatefold("apply r --branch b")
        .exits(1)
        .says("since work/test passed them");
}

#[test]
fn it_does_not_wait_for_a_pass_that_the_mode_leaves_out_or_that_is_about_another_commit() {
    let report = "{ name = 'lint', run = 'echo fine >report.txt' }";
    let requiring = "{ name = 'save', run = 'true', commit = true, requires = ['lint'] }";
    let again = SAVE.replace("save", "again");
    for (phases, at_end) in [
        (&[BUILD, TEST, EDIT, LINT][..], ["lint", ""]),
        (&[BUILD, TEST, report], ["", ""]),
        (&[BUILD, TEST, EDIT, LINT, requiring], ["", ""]),
        (&[BUILD, TEST, SAVE, LINT, EDIT, &again], ["", ""]),
        (&[INNER], ["", "lint"]),
        (&[INNER, LINT], ["lint", ""]),
    ] {
        let (ran, project) = run(phases, at_end, "--branch=b");
        ran.exits(0);
        assert_eq!(project.shell("git diff --name-only HEAD b"), "f\n");
    }
}
