//! A commit in the checkout has passed its checks without the user's uncommitted work.

use rustix::process::Signal;

use super::*;

const BUILD: &str = "{ name = 'build', agent = 'builder', prompt = 'p' }";

fn checked_by(project: &TestProject, keys: &str) -> Running {
    let mode = project.mode(&format!("{BUILD}, {{ name = 'check', commit = true, {keys} }}"));
    project.start(&["run", &mode, "g", "--id=r", AGENT])
}

fn files_committed(project: &TestProject) -> String {
    project.shell("git log --grep=^Gatefold-Run --name-only --format=")
}

#[test]
fn it_waits_if_a_check_needs_an_uncommitted_file_and_goes_on_once_that_is_committed() {
    for keys in [
        "run = 'cat helper'",
        "run = 'echo more >>built.txt; cat helper', tools = 'write'",
        "run = 'test -e helper || echo other >README'",
    ] {
        let project = TestProject::new().after("echo mine >helper");
        checked_by(&project, keys)
            .finish()
            .exits(3)
            .says("would lack helper");
        assert_eq!(files_committed(&project), "");
        project
            .gatefold("why r")
            .says("does not pass on the commit's files alone");
        project.shell("git add helper; git commit -qm helper");
        project.gatefold("retry r").exits(0);
        project.gatefold("resume r").exits(0);
        assert_eq!(files_committed(&project), "built.txt\n");
        project.gatefold("verify r").exits(0);
        project.gatefold("verify --commit HEAD").exits(0);
    }
}

#[test]
fn it_waits_if_a_check_needs_a_later_edit_or_an_ignored_file_of_an_agents() {
    let project = TestProject::new();
    let phases = format!(
        "{BUILD}, {{ name = 'ok', approve = '?' }}, {{ name = 'check', run = 'grep mine README', commit = true }}"
    );
    project
        .run(&["run", &project.mode(&phases), "g", "--id=r", AGENT])
        .exits(3);
    project.shell("echo mine >>README");
    project.gatefold("approve r").exits(0);
    project.gatefold("resume r").exits(3).says("would lack README");

    for place in ["--worktree", "--sandbox=off"] {
        let project = TestProject::new()
            .after("echo data >.gitignore; git add .; git commit -qm ignore")
            .hook("mkdir data; touch data/expected");
        let mode = project.mode(&format!(
            "{BUILD}, {{ name = 'check', run = 'cat data/expected', commit = true }}"
        ));
        project
            .run(&["run", &mode, "g", AGENT, place])
            .exits(3)
            .says("would lack data/expected");
    }
}

#[test]
fn the_check_keeps_the_users_ignored_files_but_nothing_built_from_their_work() {
    let files = "printf 'node_modules/\\nlocal\\ndist\\n' >.gitignore; git add .; git commit -qm ignore
                 mkdir -p node_modules/a local dist; touch node_modules/a/index.js local/settings .env notes dist/notes";
    let project = TestProject::new().after(files);
    let check = "run = 'cat node_modules/a/index.js local/settings .env && echo ran >>~/runs'";
    checked_by(&project, check).finish().exits(0);
    assert_eq!(
        (files_committed(&project).as_str(), project.note("runs").as_str()),
        ("built.txt\n", "ran\nran\n")
    );
    assert_eq!(
        project.shell("find .git/gatefold .gatefold -name 'check-*'; ls node_modules/a"),
        "index.js\n"
    );

    let project = TestProject::new().after(files);
    checked_by(&project, "run = 'cat dist/notes'").finish().exits(3);
}

#[test]
fn a_checks_caches_stay_out_and_cost_no_further_run() {
    let project = TestProject::new();
    checked_by(&project, "run = 'mkdir -p .cache; date +%N >.cache/time'")
        .finish()
        .exits(0)
        .says(".cache/time");
    assert_eq!(files_committed(&project), "built.txt\n");
    assert_eq!(
        project.events("commit_checked")[0]["check"]["repeated"],
        serde_json::json!([])
    );
    project
        .gatefold("verify --commit HEAD")
        .exits(0)
        .says("also saw   .cache/time");
}

/// It passes at once among the user's files, and otherwise when it is released.
const SLOW_ALONE: &str = "run = 'test -e notes || { echo $$ >~/draft; mv ~/draft ~/held; until test -e ~/release; do sleep 0.05; done; }'";

#[test]
fn the_repeated_check_ends_with_the_run_and_is_made_again_after_a_kill() {
    for stop in [None, Some(Signal::INT), Some(Signal::KILL)] {
        let project = TestProject::new().after("touch notes");
        let mut driver = checked_by(&project, SLOW_ALONE);
        let check = project.held();
        match stop {
            Some(signal) => driver.signal(signal),
            None => _ = project.gatefold("cancel r").exits(0),
        }
        driver.finish();
        assert!(stop == Some(Signal::KILL) || !is_alive(check));
        assert_eq!(files_committed(&project), "");
        if stop.is_some() {
            project.release();
            project.gatefold("resume r").exits(0);
            assert_eq!(files_committed(&project), "built.txt\n");
        }
    }
}

#[test]
fn a_save_during_the_repeated_check_stays_out_and_a_commit_is_not_undone() {
    for (act, exit) in [
        ("echo mine >>README", 0),
        ("echo mine >>README; git commit -qam mine", 3),
    ] {
        let project = TestProject::new().after("touch notes");
        let driver = checked_by(&project, SLOW_ALONE);
        project.held();
        project.shell(act);
        project.release();
        driver.finish().exits(exit);
        assert_eq!(
            files_committed(&project),
            if exit == 0 { "built.txt\n" } else { "" }
        );
        assert_eq!(project.read("README"), "A sample.\nmine\n");
    }
}

#[test]
fn it_asks_before_it_commits_on_another_branch() {
    for (answer, branch) in [("true", "other"), ("git switch -q first", "first")] {
        let project = TestProject::new()
            .after("git switch -qc first")
            .holding("build 1");
        let driver = checked_by(&project, "run = 'true'");
        project.held();
        project.shell("git switch -qc other");
        project.release();
        driver.finish().exits(3).says("now on the branch other");
        project.shell(answer);
        project.gatefold("retry r").exits(0);
        project.gatefold("resume r").exits(0);
        assert_eq!(
            project
                .shell("git branch --contains HEAD --format='%(refname:short)'")
                .trim(),
            branch
        );
    }
}

#[test]
fn files_on_which_a_check_has_failed_alone_prove_no_commit() {
    let project =
        TestProject::new().after("echo local >.gitignore; git add .; git commit -qm ignore; touch local");
    let mode = project.mode(&format!("{BUILD}, {{ name = 'check', run = 'cat local' }}"));
    project.run(&["run", &mode, "g", "--id=r", AGENT]).exits(0);
    project.gatefold("apply r --branch feature").exits(1);
    project
        .gatefold("log r")
        .says("does not pass on the commit's files alone");
    project.shell("git add .; git commit -qm 'by hand'");
    project
        .gatefold("verify --commit HEAD")
        .exits(1)
        .says("a check has failed on these alone");
    project.settings("worktree_setup = 'touch local'");
    project.gatefold("apply r --branch feature").exits(0);
    project.gatefold("verify --commit feature").exits(0);
}

#[test]
fn an_ignored_file_that_was_once_staged_stays_out_under_a_new_name() {
    let project = TestProject::new().after(
        "echo diary >private; git add private; git reset -q; echo 'build/' >.gitignore; git add .gitignore; git commit -qm ignore
         mkdir build; mv private build; sleep 0.05",
    );
    project.run_mode(&writing(
        "mv build/private public; touch feature",
        "commit = true",
    ));
    assert!(!files_committed(&project).contains("public"));
}
