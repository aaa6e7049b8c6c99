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
fn it_waits_if_a_check_needs_a_file_that_an_agent_has_put_in_a_cache() {
    let project = TestProject::new()
        .after("echo target >.gitignore; git add .; git commit -qm ignore; mkdir target; touch target/CACHEDIR.TAG")
        .hook("sleep 0.02; touch target/expected");
    checked_by(&project, "run = 'cat target/expected'")
        .finish()
        .exits(3)
        .says("would lack target");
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
        .says("left out  .cache/time");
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
fn a_file_that_is_saved_in_the_temporary_worktree_goes_to_the_trash() {
    let project = TestProject::new().after("touch notes");
    let driver = checked_by(&project, SLOW_ALONE);
    project.held();
    project.shell("cd .gatefold/worktrees/check-*/ && echo mine >saved");
    project.release();
    driver.finish().exits(0);
    assert_eq!(project.in_trash("saved"), "mine\n");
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
    project
        .gatefold("status r")
        .says("fails on the commit's files alone");
    project
        .gatefold("summary r")
        .says("**failed** on the commit's files alone");
    project.shell("git add .; git commit -qm 'by hand'");
    let passed = project.events("outcome_reached").last().unwrap()["seq"].to_string();
    project.run(&["fork", "r", "--at", &passed, "--id=f"]).exits(0);
    project.gatefold("resume f").exits(0);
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

/// Runs the builder's `work` and then `phases`, with these patterns ignored.
fn after_work(ignored: &str, before: &str, work: &str, phases: &str) -> (TestProject, Finished) {
    let project = TestProject::new()
        .after(&format!(
            "printf '{ignored}' >.gitignore; git add .; git commit -qm ignore; {before}"
        ))
        .hook(work);
    let ran = project.run(&[
        "run",
        &project.mode(&format!("{BUILD}, {phases}")),
        "g",
        "--id=r",
        AGENT,
    ]);
    (project, ran)
}

#[test]
fn a_check_from_before_the_last_write_runs_again_on_the_files_of_that_time() {
    for (check, exit) in [("cat helper", 3), ("test ! -e CHANGES", 0)] {
        let phases = format!(
            "{{ name = 'test', run = '{check}' }}, {}",
            writing("touch CHANGES", "commit = true, requires = ['test']").replace("build", "log")
        );
        after_work("", "touch helper", "", &phases)
            .1
            .exits(exit)
            .says("Running test again");
    }
}

#[test]
fn what_an_agent_writes_among_output_packages_or_the_users_ignored_files_does_not_count() {
    let package = "mkdir -p node_modules/pad; touch node_modules/pad/i.js";
    const INSTALLED: &str = "touch node_modules/.package-lock.json; sleep 0.02";
    for (before, work, check, exit) in [
        (
            "true",
            "mkdir -p src/build; touch src/build/u.py",
            "cat src/build/u.py",
            3,
        ),
        ("true", "mkdir build; touch build/fixture", "cat build/fixture", 3),
        ("mkdir build", "touch build/u.py", "cat build/u.py", 3),
        ("mkdir build", "touch build/index.html", "cat build/index.html", 3),
        (
            &format!("{package}; echo '{{\"scripts\":{{\"postinstall\":\"patch\"}}}}' >package.json"),
            &format!("{INSTALLED}; echo patched >>node_modules/pad/i.js"),
            "grep patched node_modules/pad/i.js",
            0,
        ),
        (
            "mkdir build; touch build/Makefile",
            "touch build/app",
            "cat build/Makefile",
            0,
        ),
        ("true", package, "cat node_modules/pad/i.js", 3),
        (
            package,
            "echo mended >>node_modules/pad/i.js; touch node_modules/.package-lock.json",
            "grep mended node_modules/pad/i.js",
            3,
        ),
        (
            package,
            "echo newer >node_modules/pad/i.js; echo {} >node_modules/pad/package.json",
            "grep newer node_modules/pad/i.js",
            0,
        ),
        (
            "true",
            &format!("{package}; echo '{{\"pad\":1}}' >package.json"),
            "cat node_modules/pad/i.js",
            0,
        ),
        (
            "true",
            &format!(
                "{package}; echo '{{\"pad\":1}}' >package.json; {INSTALLED}; echo mended >>node_modules/pad/i.js"
            ),
            "grep mended node_modules/pad/i.js",
            3,
        ),
        (
            &format!("{package}; echo {{}} >node_modules/pad/package.json; {INSTALLED}"),
            "sed -i s/{}/mended/ node_modules/pad/package.json",
            "grep mended node_modules/pad/package.json",
            3,
        ),
        (
            "mkdir build",
            "echo table >build/test.db",
            "grep table build/test.db && echo row >>build/test.db",
            3,
        ),
        (
            "echo mine >local",
            "echo table >>local",
            "grep table local && echo row >>local",
            3,
        ),
        ("echo mine >local", "echo theirs >>local", "grep theirs local", 3),
        ("echo mine >local", "echo theirs >>local", "grep mine local", 0),
    ] {
        let phase = format!("{{ name = 'check', run = '{check}', commit = true }}");
        let (_project, ran) = after_work(
            r"build/\nnode_modules/\nlocal\n",
            &format!("{before}; sleep 0.05"),
            work,
            &phase,
        );
        assert_eq!(ran.code, Some(exit), "{work}\n{}", ran.stderr);
    }
}

#[test]
fn it_asks_before_it_commits_an_exact_copy_of_a_private_file() {
    let before = "mkdir data; echo customers >data/list; echo diary >notes; echo {} >data/empty; cp README mine; sleep 0.05";
    let work = "cp -r data fixtures; cp notes notes.bak; echo more >>data/list; cp README public";
    let (project, ran) = after_work(
        "data",
        before,
        work,
        "{ name = 'check', run = 'true', commit = true }",
    );
    ran.exits(3)
        .says("credentials: fixtures/list (like data/list), notes.bak (like notes);");
    assert_eq!(
        project.shell("git cat-file --batch-all-objects --batch | grep -a -e customers -e diary; true"),
        ""
    );
    project.gatefold("retry r").exits(0);
    project.gatefold("resume r").exits(0);
    assert_eq!(
        files_committed(&project),
        "built.txt\nfixtures/empty\nfixtures/list\nnotes.bak\npublic\n"
    );

    let (project, _) = after_work(
        "data",
        "echo customers >data; sleep 0.05",
        "cp data copy",
        "{ name = 'check', run = 'true' }",
    );
    project
        .gatefold("continue r more --branch=e")
        .exits(3)
        .says("copy (like data)");
    // Only the same command is an answer.
    for command in ["apply r --branch c", "apply r --branch d --confirm"] {
        project.gatefold(command).exits(1).says("copy (like data)");
    }
    project.gatefold("continue r more --id=next").exits(0);
    project
        .gatefold("apply next --branch b")
        .exits(1)
        .says("copy (like data)");
    project.gatefold("apply next --branch b --confirm").exits(0);
}

#[test]
fn a_tracked_file_that_the_run_renames_and_rewrites_is_committed() {
    let check = "{ name = 'check', run = 'true', commit = true }";
    for work in [
        "mv README core; echo other >core; echo shim >README",
        "mv README core; echo other >core",
    ] {
        let (project, ran) = after_work("", "sleep 0.05", work, check);
        ran.exits(0);
        assert_eq!(project.shell("git status --short; git show HEAD:core"), "other\n");
    }
}

#[test]
fn it_asks_about_a_private_file_that_is_copied_over_a_tracked_one() {
    let check = "{ name = 'check', run = 'true', commit = true }";
    let (_project, ran) = after_work(
        "data",
        "echo customers >data; sleep 0.05",
        "cp data README",
        check,
    );
    ran.exits(3).says("README (like data)");
}

#[test]
fn removing_a_copy_does_not_allow_a_later_one() {
    let phases = "{ name = 'check', run = 'true', commit = true }, { name = 'again', run = 'cp data copy', tools = 'write', commit = true }";
    let (project, ran) = after_work("data", "echo customers >data; sleep 0.05", "cp data copy", phases);
    assert!(!ran.exits(3).stdout.contains("type the command again"));
    project.shell("rm copy");
    let asks_again = (0..3).any(|_| {
        project.gatefold("retry r").exits(0);
        project
            .gatefold("resume r")
            .exits(3)
            .stdout
            .contains("copy (like data)")
    });
    assert!(asks_again);
}

#[test]
fn it_asks_before_it_commits_without_what_the_user_has_stashed() {
    let phases = "{ name = 'ok', approve = '?' }, { name = 'check', run = 'true', commit = true }";
    let (project, _) = after_work("", "true", "echo more >>README", phases);
    project.shell("git stash -q");
    project.gatefold("approve r").exits(0);
    project
        .gatefold("resume r")
        .exits(3)
        .says("stashed the run's change of README");
    project.gatefold("retry r").exits(0);
    project
        .gatefold("resume r")
        .exits(3)
        .says("changed since ok passed them");
    project.gatefold("retry r").exits(0);
    project.gatefold("resume r").exits(0);
    assert_eq!(files_committed(&project), "built.txt\n");
}

#[test]
fn it_asks_about_a_stash_after_the_runs_first_commit_too() {
    for edit in ["echo again >>README", "sed -i 1ifirst README"] {
        let phases = format!(
            "{{ name = 'first', run = 'true', commit = true }}, {{ name = 'more', run = '{edit}; touch other', tools = 'write' }},
            {{ name = 'ok', approve = '?' }}, {{ name = 'second', run = 'true', commit = true }}"
        );
        let (project, _) = after_work("", "true", "echo more >>README", &phases);
        project.shell("git stash -q");
        project.gatefold("approve r").exits(0);
        project
            .gatefold("resume r")
            .exits(3)
            .says("stashed the run's change of README");
    }
}

#[test]
fn an_edit_of_the_runs_own_file_goes_to_the_trash_when_the_run_writes_over_it() {
    let phases = format!(
        "{{ name = 'ok', approve = '?' }}, {}",
        writing("echo anew >built.txt", "").replace("'build'", "'again'")
    );
    let (project, _) = after_work("", "true", "", &phases);
    project.shell("echo mine >>built.txt");
    project.gatefold("approve r").exits(0);
    project
        .gatefold("resume r")
        .exits(0)
        .says("changed while the run worked: built.txt");
    assert!(project.in_trash("built.txt").ends_with("mine\n"));
}
