//! `run --branch` and `apply --branch`.

use super::SIGNED_OFF;
use crate::test_project::*;

const USERS_STATE: &str =
    "git status --short; git rev-parse HEAD; git stash list; git diff; git diff --cached";

#[test]
fn in_a_dirty_checkout_the_branch_gets_only_the_runs_change_and_can_be_followed_up_and_proved() {
    let project = TestProject::new()
        .dirty()
        .hook("[ ! -e notes.txt ] && ! grep -q mine README || exit 1");
    let before = project.shell(USERS_STATE);
    project
        .task(&["--branch=feature"])
        .exits(0)
        .says("gatefold verify --commit feature");
    assert_eq!(project.files_on("feature"), "built.txt\n");
    assert_eq!(
        project.shell("git log --format='%an%n%B' HEAD..feature"),
        "tester\nadd a flag\n\nPassed loop/check (pass), loop/review (clean).\n\nGatefold-Run: r\n\n"
    );
    project
        .gatefold("summary r")
        .exits(0)
        .says("- `built.txt` (+2 −0)");

    project
        .run(&["continue", "r", "document it", "--id=more"])
        .exits(0);
    assert_eq!(
        project.shell("git log --format=%s HEAD..feature"),
        "document it\nadd a flag\n"
    );
    assert_eq!(project.files_on("feature"), "built.txt\n");
    project
        .gatefold("verify --commit feature --base HEAD")
        .exits(0)
        .says("Run more (task)")
        .says("Run r (task)");
    assert_eq!(project.shell(USERS_STATE), before);
    for run in ["r", "more"] {
        project.run(&["verify", run]).exits(0);
    }
}

#[test]
fn what_would_keep_a_commit_off_the_branch_is_refused_before_any_call() {
    let project = TestProject::new();
    project.shell("git branch -M main; git branch old; git commit -qm second --allow-empty; git worktree add -q -b busy ../busy");
    for (flags, why) in [
        (&["--branch=main"][..], "is checked out"),
        (&["--branch=busy"], "is checked out"),
        (&["--branch=old", "--from=main"], "exists, and is not at"),
        (&["--branch=old/inner"], "cannot be made"),
        (&["--branch=a..b"], "is no name"),
        (&["--branch=@{-1}"], "is no name"),
        (&["--branch=-x"], "is no name"),
        (&["--branch=new", "--from=nowhere"], "knows no commit"),
        (&["--from=old"], "add --branch"),
    ] {
        assert_ne!(project.task(flags).says(why).code, Some(0));
    }
    project.shell("git config commit.gpgSign true; git config gpg.program false");
    project.task(&["--branch=new"]).exits(1).says("sign");
    assert!(project.calls().is_empty() && !project.store().exists());
}

#[test]
fn a_branch_begins_at_the_given_commit_and_has_no_credential_or_cache() {
    let project = TestProject::new().hook("[ $GATEFOLD_ROLE != builder ] || echo KEY=1 >.env");
    project.shell("git tag first; echo later >later; git add .; git commit -qm second");
    project
        .task(&[
            "--branch=feature",
            "--from=first",
            "--input=check=mkdir -p cache; echo 1 >cache/result",
        ])
        .exits(0)
        .says("left out  .env, cache/result");
    assert_eq!(project.shell("git diff --name-only first feature"), "built.txt\n");
    project
        .gatefold("verify --commit feature")
        .exits(0)
        .says("also saw   .env, cache/result");
}

#[test]
fn a_branch_that_somebody_has_moved_or_checked_out_is_left_alone() {
    for (meddling, why) in [
        (
            "git branch -f feature $(git commit-tree -m theirs -p HEAD HEAD^{tree})",
            "by somebody else",
        ),
        ("git checkout -q feature", "is checked out"),
    ] {
        let project = TestProject::new();
        project.shell("git branch feature");
        project
            .run(&[
                "run",
                &project.mode(SIGNED_OFF),
                "g",
                "--id=r",
                "--branch=feature",
                AGENT,
            ])
            .exits(3);
        let theirs = project.shell(&format!("{meddling}; git rev-parse feature"));
        project.gatefold("approve r").exits(0);
        project.gatefold("resume r").exits(3).says(why);
        project.gatefold("apply r --branch other").exits(0);
        project.gatefold("resume r").exits(0);
        assert_eq!(project.shell("git rev-parse feature"), theirs);
        assert_eq!(project.files_on("other"), "built.txt\n");
        assert_eq!(project.calls().len(), 1);
        project.gatefold("verify --commit other").exits(0);
    }
}

#[test]
fn only_a_tree_that_passed_goes_on_the_branch() {
    let settled = TestProject::new().hook("CLEAN_ROUND=9");
    settled.task(&["--branch=feature", "--input=rounds=1"]).exits(3);
    settled
        .gatefold("settle r --outcome clean --reason fine")
        .exits(0);
    settled
        .gatefold("resume r")
        .exits(0)
        .says("by an override")
        .says("a person has settled a phase");
    settled
        .gatefold("apply r --branch feature")
        .exits(1)
        .says("only by an override");

    let edited = TestProject::new();
    edited
        .run(&[
            "run",
            &edited.mode(SIGNED_OFF),
            "g",
            "--id=r",
            "--branch=feature",
            AGENT,
        ])
        .exits(3);
    edited.write(".gatefold/worktrees/r/built.txt", "unseen");
    edited.gatefold("approve r").exits(0);
    edited
        .gatefold("resume r")
        .exits(3)
        .says("lacks a passing verdict");

    let failing = TestProject::new();
    let mode = failing.mode("{ name = 'build', agent = 'builder', prompt = 'p' }, { name = 'test', run = 'false', on.fail = 'end' }");
    failing
        .run(&["run", &mode, "g", "--id=r", "--branch=feature", AGENT])
        .exits(0)
        .says("a verdict in test objects");
    for project in [settled, edited, failing] {
        assert_eq!(project.shell("git branch --list feature"), "");
    }
}

#[test]
fn a_kill_around_the_commit_loses_and_doubles_nothing() {
    for step in ["unpack-objects", "read-tree --reset -i"] {
        let mut project = TestProject::new();
        project.wrap(&["git"]);
        project.kill_after(step, &[&TASK[..], &["--branch=feature"]].concat());
        project.gatefold("resume r").exits(0);
        assert_eq!(project.shell("git log --format=%s HEAD..feature"), "add a flag\n");

        project
            .run(&["run", "task", "again", "--id=later", "--worktree", AGENT])
            .exits(0);
        project.kill_after(step, &["apply", "later", "--branch=afterwards"]);
        for _ in 0..2 {
            project.gatefold("apply later --branch=afterwards").exits(0);
        }
        assert_eq!(project.shell("git log --format=%s HEAD..afterwards"), "again\n");
        project.gatefold("verify later").exits(0);
    }
}

#[test]
fn afterwards_a_change_that_passed_only_with_uncommitted_work_needs_that_committed_or_new_gates() {
    for flags in [&["--worktree"][..], &[]] {
        let project = TestProject::new().dirty();
        project.task(flags).exits(0);
        project
            .gatefold("apply r --branch feature")
            .exits(1)
            .says("uncommitted work in README, notes.txt, staged.txt");
        project
            .run(&["continue", "r", "check it alone", "--branch=alone"])
            .exits(0);
        assert_eq!(project.files_on("alone"), "built.txt\n");
        assert_eq!(project.shell("git show alone:built.txt").lines().count(), 4);

        project.shell("git add README notes.txt; git commit -qm mine");
        project.gatefold("apply r --branch feature").exits(0);
        assert_eq!(project.files_on("feature"), "built.txt\n");
        project.gatefold("verify --commit feature --base HEAD").exits(0);
    }
}

#[test]
fn each_commit_of_a_mode_goes_on_the_branch_and_no_commit_of_an_agent_does() {
    let project = TestProject::new().hook("git commit -qm sneaked --allow-empty");
    let step = |name: &str| {
        format!(
            "{{ name = 'build-{name}', agent = 'builder', prompt = 'p' }}, {{ name = '{name}', run = 'true', commit = '{name}' }}"
        )
    };
    project
        .run(&[
            "run",
            &project.mode(&["one", "two"].map(step).join(",")),
            "g",
            "--id=r",
            "--branch=feature",
            AGENT,
        ])
        .exits(0);
    assert_eq!(project.shell("git log --format=%s HEAD..feature"), "two\none\n");
    project.gatefold("verify --commit feature~1").exits(0);
}

#[test]
fn a_submodule_is_at_the_commit_that_the_branch_begins_with() {
    let project = TestProject::new().hook("[ ! -e inner/later ] && [ -e inner/first ] || exit 1");
    project.shell(
        "git init -q ../inner && (cd ../inner && touch first && git add . && git commit -qm first)
        git -c protocol.file.allow=always submodule -q add ../inner inner && git commit -qm inner
        cd inner && touch later && git add . && git commit -qm later",
    );
    project.task(&["--branch=feature"]).exits(0);
    assert_eq!(project.files_on("feature"), "built.txt\n");
    assert_eq!(project.status()["branch"]["left_out"], serde_json::json!([]));
    project.gatefold("verify --commit feature --base HEAD").exits(0);
}

#[test]
fn files_that_break_a_rule_of_the_mode_are_not_committed() {
    let project = TestProject::new();
    project.shell(r#"{ "$GATEFOLD" modes task; echo '[[phase]]'; echo "name = 'late'"; echo "run = 'echo BAD >>built.txt'"; } >~/task.toml"#);
    let mode = project.notes.join("task.toml");
    project
        .run(&[
            "run",
            mode.to_str().unwrap(),
            "g",
            "--id=r",
            "--branch=feature",
            AGENT,
        ])
        .exits(0)
        .says("they break the rule")
        .says("no commit of this run");
    project
        .gatefold("apply r --branch feature")
        .exits(1)
        .says("has not passed");
    assert_eq!(project.shell("git branch --list feature"), "");
}

#[test]
fn an_alias_or_a_branch_that_only_the_remote_has_is_refused() {
    let project = TestProject::new().with_origin();
    project.shell("git symbolic-ref refs/heads/alias refs/heads/main && git push -q origin main:theirs");
    project
        .task(&["--branch=alias"])
        .exits(1)
        .says("another name for refs/heads/main");
    project
        .task(&["--branch=theirs"])
        .exits(1)
        .says("--from origin/theirs");
    project
        .task(&["--branch=theirs", "--from=origin/theirs"])
        .exits(0);
}

#[test]
fn the_last_verdict_decides_what_is_committed_and_the_status_says_why_not() {
    let build = "{ name = 'build', agent = 'builder', prompt = 'p' }";
    let more = "{ name = 'again', agent = 'builder', prompt = 'p' }";
    for (phases, has_commit, says) in [
        (
            "{ name = 'test', run = 'false', on.fail = 'save' }, { name = 'save', write = 'w', commit = true }",
            false,
            "no verdict objects to the files that a phase commits",
        ),
        (
            "{ name = 'test', run = 'false', on.fail = 'end' }",
            false,
            "a verdict in test objects",
        ),
        (
            "{ name = 'test', run = 'true' }, { name = 'again', agent = 'builder', prompt = 'p' }",
            false,
            "changed after the last verdict",
        ),
        (
            "{ name = 'review', agent = 'r', tools = 'read', prompt = 'p', gate = { marker = 'NEVER', pass = 'ok' }, on.error = 'end' }",
            false,
            "the last verdict is unreadable",
        ),
        (
            &format!(
                "{{ name = 'save', run = 'true', commit = true }}, {more}, {{ name = 'test', run = 'true' }}"
            ),
            true,
            "no phase with `commit` came after",
        ),
        (
            "{ name = 'each', mode = 'loop', for_each = '[1, 2]', concurrency = 1 }",
            true,
            "verify --commit b",
        ),
    ] {
        let project = TestProject::new().hook("[ $GATEFOLD_ROLE != builder ] || echo $$ >>work");
        let mode = project.mode(&format!("{build}, {phases}"));
        project
            .run(&["run", &mode, "g", "--branch=b", AGENT])
            .exits(0)
            .says(says);
        assert_eq!(
            !project.shell("git branch --list b").is_empty(),
            has_commit,
            "{phases}"
        );
    }
}

#[test]
fn a_report_does_not_keep_up_the_objection_of_a_nested_mode_that_passes_at_its_second_try() {
    let project = TestProject::new().hook("echo $$ >>work");
    let flaky = "[ -e ~/tried ] && echo fine >report.xml; passed=$?; touch ~/tried; exit $passed";
    project.put_note(
        "inner.toml",
        &format!("format = 1\nname = 'inner'\nphase = [{{ name = 'test', run = '{flaky}', on.fail = 'end:flaky' }}]"),
    );
    let mode = project.mode(
        "{ name = 'build', agent = 'builder', prompt = 'p' }, { name = 'checks', mode = 'inner.toml', on.flaky = 'checks', max_rounds = 2 }",
    );
    project.run(&["run", &mode, "g", "--branch=b", AGENT]).exits(0);
    assert_eq!(project.shell("git diff --name-only HEAD b"), "built.txt\nwork\n");
}

#[test]
fn a_file_of_the_set_up_is_not_the_users_uncommitted_work() {
    let project = TestProject::new();
    project.write("gatefold.toml", "worktree_setup = 'echo private >local.conf'");
    project.shell("git add . && git commit -qm settings");
    project.task(&["--worktree"]).exits(0);
    project.gatefold("apply r --branch b").exits(0);
    assert_eq!(project.files_on("b"), "built.txt\n");
}
