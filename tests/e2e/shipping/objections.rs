//! What an earlier run's objection means for its follow-up.

use crate::test_project::*;

/// The run `r` fails on the objection of `review`, which the goal `quick` leaves out. Only `r` has a builder that edits.
fn objected(phases: &str) -> TestProject {
    let project = TestProject::new()
        .hook("[ $GATEFOLD_RUN != r ] || touch bad; [ $GATEFOLD_RUN != edits ] || touch other");
    let mode = project.mode(&format!(
        "{{ name = 'build', agent = 'worker', prompt = 'p' }}, {phases}"
    ));
    project
        .run(&["run", &mode, "g", "--id=r", "--branch=b", AGENT])
        .exits(1);
    project
}

const SKIPPABLE: &str =
    r#"{ name = 'review', run = 'false', when = "goal != 'quick'", on = { fail = 'fail' } }"#;

#[test]
fn one_items_pass_does_not_withdraw_another_items_objection() {
    let project = objected(
        r#"{ name = 'review', run = '[ $GATEFOLD_ITEM = style ]', on = { fail = 'fail' }, for_each = "['style'] if goal == 'quick' else ['security', 'style']" }"#,
    );
    project
        .gatefold("continue r quick")
        .exits(0)
        .says("review[security] of an earlier run");
    assert_eq!(project.shell("git branch --list b"), "");
}

#[test]
fn skipping_a_phase_that_has_objected_to_these_files_does_not_release_them() {
    let project = objected(&format!(
        r#"{SKIPPABLE}, {{ name = 'publish', run = 'echo yes >"$NOTES/released"', requires = ['review?'], once = true }}"#
    ));
    project.gatefold("continue r quick").exits(3);
    assert_eq!(project.note("released"), "");
}

#[test]
fn a_release_waits_on_files_that_a_phase_which_it_does_not_require_has_objected_to() {
    let project = objected(&format!(
        r#"{{ name = 'test', run = 'true' }}, {SKIPPABLE},
        {{ name = 'publish', run = 'echo yes >"$NOTES/released"', requires = ['test'], once = true }}"#
    ));
    project
        .gatefold("continue r quick --id=more")
        .exits(3)
        .says("review objected to these very files");
    assert_eq!(project.note("released"), "");
    project.gatefold("retry more").exits(0);
    project.gatefold("resume more").exits(0);
    assert_eq!(project.note("released"), "yes\n");
}

#[test]
fn a_file_that_stays_out_of_the_commit_does_not_answer_an_earlier_runs_objection() {
    let publish =
        r#"{ name = 'publish', run = 'echo yes >"$NOTES/released"', requires = ['test'], once = true }"#;
    for (commit, place, by_agent, by_user) in [
        (true, "", ":", "echo more >>mine"),
        (false, "", ":", "echo more >>mine"),
        (
            false,
            "--branch=b",
            "echo KEY=madeup0123456789 >.env.production",
            ":",
        ),
    ] {
        let project = TestProject::new().hook(r#"sh "$NOTES/goal""#);
        let mode = project.mode(&format!(
            "{{ name = 'build', agent = 'worker', prompt = 'p' }}, {SKIPPABLE},
            {{ name = 'test', run = 'true', commit = {commit} }}, {publish}"
        ));
        project.write("mine", "mine\n");
        project
            .with_goal("touch bad", format!("run {mode} g --id=r {place}").trim())
            .exits(1);
        project.shell(by_user);
        project
            .with_goal(by_agent, "continue r quick --id=more")
            .exits(3)
            .says("review objected to");
        assert_eq!(project.note("released"), "");
        assert_eq!(project.shell("git log --all --oneline -- bad"), "");
    }
}

/// The earlier run fails on the objection of `review`, which the goal `quick` leaves out.
fn rejected_in(place: &str, later_phases: &str) -> TestProject {
    let project = TestProject::new().hook(r#"sh "$NOTES/goal""#);
    let mode = project.mode(&format!(
        "{{ name = 'build', agent = 'worker', prompt = 'p' }},
        {{ name = 'review', run = 'test ! -e bad', when = \"goal != 'quick'\", on = {{ fail = 'fail' }} }}, {later_phases}"
    ));
    project
        .with_goal(
            "touch bad; echo more >>README",
            format!("run {mode} g --id=r {place}").trim(),
        )
        .exits(1);
    project
}

const COMMITS: &str = "{ name = 'test', run = 'true', commit = true }";

#[test]
fn an_edit_does_not_get_a_rejected_change_past_a_review_that_is_left_out() {
    let tests = "{ name = 'test', run = 'true' }";
    let publishes = format!(
        r#"{tests}, {{ name = 'publish', run = 'echo yes >"$NOTES/released"', requires = ['test'], once = true }}"#
    );
    for (place, phases) in [
        ("--branch=b", tests),
        ("--branch=b", COMMITS),
        ("", COMMITS),
        ("--worktree", &publishes),
    ] {
        let project = rejected_in(place, phases);
        let is_shipped =
            || !(project.note("released") + &project.shell("git log --all --oneline -- bad")).is_empty();
        let held = |goal, command| {
            _ = project
                .with_goal(goal, command)
                .exits(3)
                .says("review objected to")
        };
        held("touch typo", "continue r quick --id=second");
        project.gatefold("cancel second").exits(0);
        held("touch again", "continue second quick --id=third");
        assert!(!is_shipped(), "{place} {phases}");
        project.gatefold("retry third").exits(0);
        project.gatefold("resume third").exits(0);
        assert!(is_shipped(), "{place} {phases}");
        project.gatefold("verify third").exits(0);
        project
            .gatefold("why third")
            .exits(0)
            .says("it had paused")
            .says("has not judged");
    }
}

#[test]
fn putting_such_a_change_on_a_branch_afterwards_is_refused() {
    let project = rejected_in("--worktree", "{ name = 'test', run = 'true' }");
    project
        .with_goal("touch typo", "continue r quick --id=more")
        .exits(0);
    project
        .gatefold("apply more --branch b")
        .exits(1)
        .says("review objected to");
    assert_eq!(project.shell("git branch --list b"), "");
    project
        .gatefold("apply more --branch b")
        .exits(1)
        .says("continue more");
}

#[test]
fn an_objection_from_before_the_first_write_stands_in_a_follow_up() {
    let project = TestProject::new().hook(r#"sh "$NOTES/goal""#);
    let mode = project.mode(
        r#"{ name = 'review', run = 'test ! -e bad', when = "goal != 'quick'", on = { fail = 'build' } },
        { name = 'build', agent = 'worker', prompt = 'p' }, { name = 'test', run = 'true' }"#,
    );
    project
        .with_goal("touch bad", &format!("run {mode} quick --id=r --worktree"))
        .exits(0);
    project.with_goal(":", "continue r again --id=second").exits(0);
    project
        .gatefold("apply second --branch b")
        .exits(1)
        .says("review objected to");
    for (goal, command) in [
        (":", "continue r again --branch=b"),
        (":", "continue second quick --branch=b"),
        ("touch typo", "continue second quick --branch=b"),
    ] {
        project
            .with_goal(goal, command)
            .exits(3)
            .says("review objected to")
            .says("retry");
    }
    assert_eq!(project.shell("git branch --list b"), "");
}

#[test]
fn the_objection_of_a_reviewer_with_a_worktree_of_its_own_holds_up_a_follow_up() {
    for reviewer in ["run = 'false'", "mode = './inner.toml'"] {
        let project = TestProject::new().hook(r#"sh "$NOTES/goal""#);
        let mode = project.mode(&format!(
            r#"{{ name = 'baseline', run = 'true' }}, {{ name = 'build', agent = 'worker', prompt = 'p' }},
            {{ name = 'review', {reviewer}, copies = 2, worktree = true, when = "goal != 'quick'", on = {{ fail = 'fix' }} }},
            {{ name = 'fix', run = 'touch fixed', tools = 'write', routed = true, on = {{ pass = 'fail' }} }},
            {{ name = 'test', run = 'true' }}"#
        ));
        let inner = "format = 1\nname = 'inner'\nphase = [{ name = 'judge', run = 'false', on = { fail = 'end:fail' } }]";
        std::fs::write(std::path::Path::new(&mode).with_file_name("inner.toml"), inner).unwrap();
        project
            .with_goal("touch bad", &format!("run {mode} g --id=r --branch=b"))
            .exits(1);
        project
            .with_goal("touch typo", "continue r quick")
            .exits(3)
            .says("has not judged since");
    }
}

#[test]
fn an_objection_to_the_files_without_the_change_holds_up_no_commit() {
    let project = TestProject::new().hook(r#"sh "$NOTES/goal""#);
    let mode = project.mode(&format!(
        "{SKIPPABLE}, {{ name = 'build', agent = 'worker', prompt = 'p' }}, {{ name = 'test', run = 'true' }}"
    ));
    project
        .with_goal(":", &format!("run {mode} g --id=r --worktree"))
        .exits(1);
    project
        .with_goal("touch new", "continue r quick --id=more")
        .exits(0);
    project.gatefold("apply more --branch b").exits(0);
}

#[test]
fn settling_a_phase_before_a_follow_ups_first_write_does_not_cost_its_commit() {
    let project = TestProject::new().hook(r#"sh "$NOTES/goal""#);
    let mode = project.mode(
        "{ name = 'plan', run = '[ $GATEFOLD_RUN = r ]' }, { name = 'build', agent = 'worker', prompt = 'p' }, { name = 'test', run = 'true' }",
    );
    project
        .with_goal("touch first", &format!("run {mode} g --id=r --worktree"))
        .exits(0);
    project
        .with_goal("touch second", "continue r again --id=more --branch=b")
        .exits(3);
    project
        .gatefold("settle more --outcome pass --reason fine")
        .exits(0);
    project.gatefold("resume more").exits(0);
    assert_eq!(project.files_on("b"), "first\nsecond\n");
}

#[test]
fn a_phase_that_judges_again_holds_nothing_up_in_later_follow_ups() {
    let project = rejected_in("--worktree", "{ name = 'test', run = 'true' }");
    project
        .with_goal("rm bad", "continue r mend --id=second")
        .exits(0);
    project
        .with_goal("touch typo", "continue second quick --branch=b")
        .exits(0);
    assert_eq!(project.files_on("b"), "README\ntypo\n");
}

#[test]
fn a_rejected_change_in_the_checkout_is_not_taken_for_the_users_uncommitted_work() {
    let project = rejected_in("", COMMITS);
    project.shell("echo own >first; cat README >>first; cp README $NOTES/kept; mv first README");
    project
        .with_goal("rm bad", "continue r mend")
        .exits(1)
        .says("uncommitted changes in README")
        .says("--branch");
    project.shell("cp $NOTES/kept README");
    project.with_goal("rm bad", "continue r mend").exits(0);
    assert_eq!(
        project.shell("git status --short; git show HEAD:README | tail -1"),
        "more\n"
    );
}

#[test]
fn going_back_to_files_that_the_first_of_several_runs_had_rejected_commits_nothing() {
    let project = rejected_in("--branch=b", "{ name = 'test', run = 'true' }");
    project
        .with_goal("touch other", "continue r again --id=second")
        .exits(1);
    project
        .with_goal(
            "rm other; echo KEY=madeup0123456789 >.env.production",
            "continue second quick",
        )
        .exits(3)
        .says("just the files that review of an earlier run objects to");
}

#[test]
fn an_objection_to_committed_files_stands_in_a_follow_up() {
    let project = objected(&format!(
        "{{ name = 'test', run = 'true', commit = true }}, {SKIPPABLE}"
    ));
    project.gatefold("verify --commit b").exits(1);
    project.gatefold("continue r quick").exits(0);
    project.gatefold("verify --commit b").exits(1);
}

#[test]
fn the_proof_names_an_earlier_objection_whose_phase_has_not_judged_again() {
    let project = objected(&format!("{{ name = 'test', run = 'true' }}, {SKIPPABLE}"));
    project.gatefold("continue r quick --id=edits").exits(3);
    project.gatefold("retry edits").exits(0);
    project.gatefold("resume edits").exits(0);
    project
        .gatefold("verify --commit b")
        .exits(0)
        .says("review objected to other files in an earlier run");
}

#[test]
fn neither_another_branch_nor_settling_answers_the_question() {
    let twice = format!("{COMMITS}, {}", COMMITS.replace("test", "again"));
    for response in [
        "apply more --branch c",
        "settle more --outcome pass --reason later",
    ] {
        let project = rejected_in("--branch=b", &twice);
        project
            .with_goal("touch typo", "continue r quick --id=more")
            .exits(3);
        project.gatefold(response).exits(0);
        project.gatefold("resume more").exits(3).says("has not judged");
        project.gatefold("retry more").exits(0);
        project.gatefold("resume more").exits(0);
    }
}
