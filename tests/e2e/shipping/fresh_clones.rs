//! A check on a branch cannot pass on what its commit would lack.

use rustix::process::Signal;

use crate::test_project::{AGENT, TestProject, eventually, is_alive};

const IGNORED_CODE: &str = "mkdir -p lib; echo pass >lib/util.py";

#[test]
fn nothing_is_committed_while_git_ignores_a_source_file_that_an_agent_wrote() {
    let project = TestProject::without_git("project").hook(&format!(
        "[ $GATEFOLD_ROLE != builder ] || [ -e lib ] || {{ {IGNORED_CODE}; }}"
    ));
    project.write(".gitignore", "lib/");
    let project = project.committed();
    let mode =
        project.mode("{ name = 'build', agent = 'builder', prompt = 'p' }, { name = 'ok', approve = '?' }");
    project
        .run(&["run", &mode, "g", AGENT, "--id=r", "--branch=feature"])
        .exits(3);
    project.gatefold("approve r").exits(0);
    project
        .gatefold("resume r")
        .exits(3)
        .says("an agent wrote lib/util.py");
    assert_eq!(project.shell("git branch --list feature"), "");

    project.shell("mv .gatefold/worktrees/r/lib ~");
    project.gatefold("retry r").exits(0);
    project
        .gatefold("resume r")
        .exits(3)
        .says("an agent wrote lib/util.py");

    project.shell("mv ~/lib .gatefold/worktrees/r");
    project.write(".gatefold/worktrees/r/.gitignore", "");
    project.gatefold("retry r").exits(0);
    project
        .gatefold("resume r")
        .exits(3)
        .says("lacks a passing verdict");
    project.gatefold("retry r").exits(0);
    project.gatefold("resume r").exits(3);
    project.gatefold("approve r").exits(0);
    project.gatefold("resume r").exits(0);
    assert_eq!(project.shell("git show feature:lib/util.py").trim(), "pass");
    project.gatefold("verify --commit feature").exits(0);
}

#[test]
fn a_check_cannot_pass_on_what_an_agent_wrote_and_git_ignores() {
    for path in ["data/expected.txt", "build/helper.py"] {
        // The builder mends the cause only once the check's output has named it.
        let build = format!(
            "CLEAN_ROUND=1; [ $GATEFOLD_ROLE != builder ] || {{ mkdir -p data build; echo x >{path}; echo more >>build/given; \
             ! grep -q 'git ignores them' $NOTES/prompt-loop-build-$GATEFOLD_ROUND || echo build/given >.gitignore; }}"
        );
        let project = TestProject::without_git("project").hook(&build);
        project.write(".gitignore", "data/\nbuild/");
        let project = project.committed();
        project.settings("worktree_setup = 'mkdir build; echo >build/given'");
        let check = format!("--input=check=test -f build/given -a -f {path}");
        project.task(&["--branch=feature", &check]).exits(0);
        assert_eq!(project.shell(&format!("git show feature:{path}")), "x\n");
        assert_eq!(
            project.shell(&format!("cat .gatefold/trash/r-uncommittable-*/{path}")),
            "x\n"
        );
        project.gatefold("verify --commit feature").exits(0);
    }
}

#[test]
fn nor_on_a_moved_or_an_empty_folder_nor_on_an_edit_of_what_the_set_up_made() {
    let project = TestProject::without_git("project").hook(
        "mv src build; mkdir -p uploads app/vendor; touch app/vendor/own.dat app/main.py; echo edited >conf.dat",
    );
    project.write(".gitignore", "build/\nvendor/\n*.dat");
    project.write("src/app.py", "");
    let project = project.committed();
    project.settings("worktree_setup = 'echo given >conf.dat'");
    let check = "test ! -e build -a ! -e uploads -a ! -e app/vendor && grep given conf.dat";
    let mode = project.mode(&format!(
        "{{ name = 'build', agent = 'builder', prompt = 'p' }}, {{ name = 'check', run = '{check}' }}"
    ));
    project
        .run(&["run", &mode, "g", AGENT, "--id=r", "--branch=feature"])
        .exits(0);
    project
        .gatefold("export r")
        .exits(0)
        .says(r#"\"conf.dat\""#)
        .says("are not here for this command");
}

/// The builder works once, and the run ends as `failed` if the check fails.
fn build_and_check(project: &TestProject, check: &str, place: &str) -> crate::test_project::Finished {
    let mode = project.mode(&format!(
        "{{ name = 'build', agent = 'builder', prompt = 'p' }}, {{ name = 'check', run = '{check}', on.fail = 'end:failed' }}, \
         {{ name = 'end-note', write = 'ok', requires = ['check'] }}"
    ));
    project.run(&["run", &mode, "g", AGENT, "--id=r", place])
}

#[test]
fn a_check_on_a_branch_gives_what_it_would_in_a_fresh_clone() {
    let set_up = "mkdir node_modules; cp README node_modules/built; echo given >local.conf; echo once >>notes; test ! -e broken";
    for (work, check, passes) in [
        (
            "echo hack >node_modules/built",
            "grep hack node_modules/built",
            false,
        ),
        (
            "touch node_modules/unlisted",
            "test -e node_modules/unlisted",
            false,
        ),
        ("echo hack >local.conf", "grep hack local.conf", false),
        ("echo A=1 >.env", "test -e .env", false),
        ("echo new >README", "grep sample node_modules/built", false),
        ("touch broken", "true", false),
        (
            "echo new >README; echo hack >local.conf; echo A=1 >.env",
            "grep new node_modules/built && test $(wc -l <notes) = 1",
            true,
        ),
    ] {
        let project = TestProject::new()
            .after("echo node_modules >.gitignore; touch notes; git add .; git commit -qm more")
            .hook(work);
        project.settings(&format!("worktree_setup = '{set_up}'"));
        let ran = build_and_check(&project, check, "--branch=feature");
        assert_eq!(
            !project.shell("git branch --list feature").is_empty(),
            passes,
            "{work}: {}",
            ran.stderr
        );
        if passes {
            assert_eq!(project.files_on("feature"), "README\nbuilt.txt\n");
            project.gatefold("verify --commit feature").exits(0);
        }
    }
}

#[test]
fn a_check_keeps_its_caches_but_not_the_packages_that_an_agent_installed() {
    let project = TestProject::new()
        .after("printf 'node_modules\\ntarget\\n' >.gitignore; git add .; git commit -qm more");
    let project =
        project.hook("sleep 0.02; mkdir -p node_modules target/tmp target/debug/deps; touch node_modules/a; cd target; touch CACHEDIR.TAG tmp/a a.log debug/my-app debug/deps/my_app-0123456789abcdef.d; cd ..");
    let ran = build_and_check(
        &project,
        "test -e target -a ! -e target/tmp/a -a ! -e node_modules",
        "--branch=feature",
    );
    ran.exits(0).says(r#""node_modules""#);
    assert_eq!(project.files_on("feature"), "built.txt\n");
}

#[test]
fn a_check_does_not_see_what_an_agent_has_put_in_a_cache() {
    for file in [
        "target/fixture.json",
        "target/debug/data/fixture",
        ".cache/data/fixture.json",
        "target/expected.log",
        "target/.env",
    ] {
        let project = TestProject::new()
            .after("printf '.cache\\ntarget\\n' >.gitignore; git add .; git commit -qm more")
            .hook(&format!("sleep 0.02; mkdir -p .cache/data target/debug/data; touch .cache/CACHEDIR.TAG target/CACHEDIR.TAG; echo given >{file}"));
        build_and_check(&project, &format!("cat {file}"), "--branch=feature")
            .exits(1)
            .says(&format!("{file:?} are not here"));
        assert_eq!(project.shell(&format!("cat .gatefold/trash/*/{file}")), "given\n");
    }
}

#[test]
fn the_set_ups_edits_reach_the_check_and_not_the_commit() {
    for (set_up, work, check, files) in [
        (
            "cp schema made",
            "echo 2 >schema",
            "cmp schema made",
            "built.txt schema",
        ),
        ("cp schema made", "echo 2 >schema", "grep 1 made", ""),
        ("grep 1 schema", "echo 2 >schema", "true", ""),
        ("true", "touch new.py", "! git ls-files | grep py", ""),
        (
            "true",
            "echo 2 | tee schema >made",
            "cp schema made; git diff --exit-code",
            "built.txt made schema",
        ),
        (
            "echo local >>made",
            "echo own >>made",
            "test $(grep -c local made) = 1 && ! git show :made | grep local",
            "built.txt made",
        ),
        (
            "true",
            "echo 'made text eol=lf' >.gitattributes; printf '2\\r\\n' >made",
            "test $(wc -c <made) = 3",
            "",
        ),
        ("! grep 0 made && echo 0 >>made", "", "grep 0 made", "built.txt"),
        (
            "cp README made",
            "echo more >>README; cp README made",
            "cmp README made",
            "README built.txt made",
        ),
        (
            "touch own-$(cat schema); echo own-* >>.gitignore",
            "echo 2 >schema",
            "test -e own-2 -a ! -e own-1",
            "built.txt schema",
        ),
    ] {
        let project = TestProject::new()
            .after("echo 1 | tee schema >made; git add .; git commit -qm more")
            .hook(work);
        project.settings(&format!("worktree_setup = '{set_up}'"));
        let ran = build_and_check(&project, check, "--branch=feature");
        let on_branch = project.shell("git diff --name-only HEAD feature -- 2>/dev/null | xargs");
        assert_eq!(on_branch.trim(), files, "{set_up}: {}", ran.stderr);
    }
}

#[test]
fn a_restored_worktree_and_a_parts_get_the_set_ups_edit_once() {
    let project = TestProject::new().hook("CLEAN_ROUND=1");
    project.settings("worktree_setup = '! grep patched README && echo patched >>README'");
    let mode = project.mode(
        "{ name = 'build', agent = 'builder', prompt = 'p' }, { name = 'ok', approve = '?' }, \
        { name = 'check', run = 'test $(grep -c patched README) = 1' }",
    );
    project
        .run(&["run", &mode, "g", AGENT, "--id=r", "--branch=feature"])
        .exits(3);
    project.shell("rm -rf .gatefold/worktrees/r");
    project.gatefold("approve r").exits(0);
    project.gatefold("resume r").exits(0);
    assert_eq!(project.files_on("feature"), "built.txt\n");

    let each =
        "{ name = 'each', for_each = '[1]', worktree = true, run = 'test $(grep -c patched README) = 1' }";
    project
        .run(&["run", &project.mode(each), "g", "--id=parts", "--branch=other"])
        .exits(0);
}

#[test]
fn calls_at_once_do_not_run_on_files_that_a_fresh_clone_would_have_otherwise() {
    for (ignored, exit) in [("made", 0), ("", 3)] {
        let project = TestProject::new()
            .after(&format!(
                "echo {ignored} >.gitignore; git add .; git commit -qm more"
            ))
            .hook("echo 2 >README");
        project.settings("worktree_setup = 'cp README made'");
        let both = "[{ name = 'a', run = 'grep 2 made' }, { name = 'b', run = 'grep 2 made' }]";
        let mode = project.mode(&format!(
            "{{ name = 'build', agent = 'builder', prompt = 'p' }}, {{ name = 'both', parallel = {both} }}"
        ));
        let ran = project
            .run(&["run", &mode, "g", AGENT, "--branch=feature"])
            .exits(exit);
        assert_eq!(ran.stdout.contains("Have git ignore it"), exit == 3);
    }
}

#[test]
fn a_check_cannot_pass_on_what_its_own_earlier_run_has_left() {
    for ignored in ["build", ""] {
        let project = TestProject::new().after(&format!(
            "echo {ignored} >.gitignore; touch data; git add .; git commit -qm more"
        ));
        let project = project.hook("CLEAN_ROUND=1; [ $GATEFOLD_ROLE != builder ] || rm -f data");
        let check = "--input=check=mkdir -p build; cp data build; test -e build/data";
        project
            .task(&["--branch=feature", check, "--input=rounds=1"])
            .exits(3);
        assert_eq!(project.shell("git branch --list feature"), "");
    }
}

#[test]
fn a_kill_during_the_set_up_or_the_check_leaves_nothing_of_the_set_up_in_the_commit() {
    let wait = "test -e ~/began || { touch ~/began; sleep 2; touch late; }";
    for (set_up, check) in [(wait, "true"), ("true", &*wait.replace("touch late", "true"))] {
        let project = TestProject::new();
        project.settings(&format!(
            "worktree_setup = 'test -e built.txt || exit 0; touch made; echo more >>README; {set_up}'"
        ));
        let mode = project.mode(&format!("{{ name = 'build', agent = 'builder', prompt = 'p' }}, {{ name = 'check', run = 'test -e made && {{ {check}; }}' }}"));
        let run = project.start(&["run", &mode, "g", AGENT, "--id=r", "--branch=feature"]);
        crate::test_project::eventually("it has begun", || project.notes.join("began").exists());
        run.kill();
        project.gatefold("resume r").exits(0);
        assert_eq!(project.files_on("feature"), "built.txt\n");
        project.gatefold("verify --commit feature").exits(0);
    }
}

#[test]
fn setting_up_again_keeps_the_runs_files_in_a_restored_worktree_and_follows_no_link() {
    let project = TestProject::new().hook("touch made/own; rm -r linked; ln -s ~/mine linked");
    project.shell("mkdir ~/mine; touch ~/mine/file");
    project.settings("worktree_setup = 'mkdir -p made; touch made/given; [ -L linked ] || { mkdir -p linked; touch linked/file; }'");
    let mode = project.mode("{ name = 'build', agent = 'builder', prompt = 'p' }, { name = 'ok', approve = '?' }, \
        { name = 'again', agent = 'reader', tools = 'read', prompt = 'p' }, { name = 'check', run = 'test -e made/own -a -e built.txt' }");
    project
        .run(&["run", &mode, "g", AGENT, "--id=r", "--branch=feature"])
        .exits(3);
    let project = project.hook("");
    project.shell("rm -rf .gatefold/worktrees/r");
    project.gatefold("approve r").exits(0);
    project.gatefold("resume r").exits(0);
    assert_eq!(project.files_on("feature"), "built.txt\nmade/own\n");
    assert!(project.notes.join("mine/file").exists());
}

#[test]
fn afterwards_a_change_goes_on_a_branch_only_if_its_check_passes_in_a_fresh_clone() {
    for place in ["--worktree", "--sandbox=off"] {
        for (work, check, exit) in [
            ("mkdir data; touch data/expected", "test -e data/expected", 1),
            ("echo A=1 >.env", "test -e .env", 1),
            ("echo edited >README", "grep sample made.log", 1),
            (
                "mkdir data; touch data/unused",
                "test -e built.txt -a -e made.log",
                0,
            ),
        ] {
            let project = TestProject::new()
                .after("printf 'data\\n*.log\\n' >.gitignore; git add .; git commit -qm more; cp README made.log")
                .hook(work);
            project.settings("worktree_setup = 'cp README made.log'");
            build_and_check(&project, check, place).exits(0);
            let applied = project.gatefold("apply r --branch feature").exits(exit);
            assert_eq!(
                applied
                    .stderr
                    .contains("does not pass on the commit's files alone"),
                exit == 1
            );
            assert_eq!(project.shell("git branch --list feature").is_empty(), exit == 1);
            assert_eq!(project.shell("find .git/gatefold .gatefold -name 'check-*'"), "");
        }
    }
}

const BUILD: &str = "{ name = 'build', agent = 'builder', prompt = 'p', artifact = 'report.md' }";

#[test]
fn afterwards_a_check_runs_as_it_did_in_the_run_and_what_was_approved_does_not() {
    let project = TestProject::new();
    let says = r#"echo $GATEFOLD_ITEM_VALUE $GATEFOLD_GOAL $(ls "$GATEFOLD_ARTIFACTS") >>~/said; sleep 100 & echo $! >~/pid"#;
    project
        .run_mode(&format!(
            "{BUILD}, {{ name = 'check', for_each = \"['x']\", run = '{says}' }}, {{ name = 'ok', approve = 'Publish?' }}, \
             {{ name = 'publish', run = 'echo published >>~/said', requires = ['check', 'ok'] }}"
        ))
        .exits(3);
    project.gatefold("approve r").exits(0);
    project.gatefold("resume r").exits(0);
    project.gatefold("apply r --branch feature").exits(0);
    assert_eq!(
        project.note("said"),
        "x the goal report.md\npublished\nx the goal report.md\n"
    );
    assert!(!is_alive(project.note("pid").trim().parse().unwrap()));
}

#[test]
fn afterwards_a_stuck_check_ends_at_its_timeout_at_ctrl_c_and_after_a_kill() {
    for (timeout, signal) in [
        ("3s", None),
        ("1h", Some(Signal::INT)),
        ("1h", Some(Signal::KILL)),
    ] {
        let project = TestProject::new();
        let check = "test ! -e ~/stuck || { echo $$ >~/draft; mv ~/draft ~/pid; exec sleep 100; }";
        project
            .run_mode(&format!(
                "{BUILD}, {{ name = 'check', run = '{check}', timeout = '{timeout}' }}"
            ))
            .exits(0);
        project.put_note("stuck", "");
        let mut applying = project.start(&["apply", "r", "--branch=feature"]);
        eventually("the check runs", || project.notes.join("pid").exists());
        signal.into_iter().for_each(|signal| applying.signal(signal));
        assert_ne!(applying.finish().code, Some(0));
        assert_eq!(project.shell("git branch --list feature; rm ~/stuck"), "");
        let is_running = || is_alive(project.note("pid").trim().parse().unwrap());
        assert_eq!(is_running(), signal == Some(Signal::KILL));
        project.gatefold("apply r --branch feature").exits(0);
        assert!(!is_running());
    }
}

#[test]
fn the_summary_says_if_a_check_passed_only_on_earlier_files() {
    let project = TestProject::new();
    let tidy = "{ name = 'tidy', run = 'echo more >>README', tools = 'write' }";
    project
        .run_mode(&format!("{BUILD}, {{ name = 'check', run = 'true' }}, {tidy}"))
        .exits(0);
    project
        .gatefold("summary r")
        .says("passed in `check`, but not on the final files");
}

#[test]
fn an_agents_ignored_source_file_holds_up_the_commit_only_if_no_command_makes_it_again() {
    for (check, exit) in [(IGNORED_CODE, 0), ("true", 3)] {
        let project = TestProject::without_git("project").hook(IGNORED_CODE);
        project.write(".gitignore", "lib/");
        let project = project.committed();
        let mode = project.mode(&format!(
            "{{ name = 'build', agent = 'builder', prompt = 'p' }}, {{ name = 'check', run = '{check}' }}"
        ));
        let ran = project
            .run(&["run", &mode, "g", AGENT, "--id=r", "--branch=feature"])
            .exits(exit);
        if exit != 0 {
            ran.says("an agent wrote lib/util.py");
            project.gatefold("retry r").exits(0);
            project.gatefold("resume r").exits(0);
        }
        project.gatefold("verify --commit feature").exits(0);
    }
}

#[test]
fn ignored_code_that_a_command_generates_is_named_with_the_commit_and_in_its_proof() {
    let project = TestProject::without_git("project");
    project.write(".gitignore", "lib/");
    let project = project.committed();
    let mode = project.mode(&format!(
        "{{ name = 'build', agent = 'builder', prompt = 'p' }}, {{ name = 'check', run = '{IGNORED_CODE}' }}"
    ));
    project
        .run(&["run", &mode, "g", AGENT, "--id=r", "--branch=feature"])
        .exits(0)
        .says("left out  lib/util.py");
    project
        .gatefold("summary r")
        .exits(0)
        .says("`lib/util.py` (the gates saw it");
    project
        .gatefold("verify --commit feature")
        .exits(0)
        .says("lib/util.py");
}

#[test]
fn a_waiting_run_takes_up_a_new_set_up() {
    let project = TestProject::new();
    let mode = project.mode("{ name = 'check', run = 'cat made', on.fail = 'pause' }");
    project
        .run(&["run", &mode, "g", "--id=r", "--branch=feature"])
        .exits(3);
    project.settings("worktree_setup = 'touch made'");
    project.gatefold("retry r").exits(0);
    project.gatefold("resume r").exits(0);
}

#[test]
fn each_of_many_edits_of_the_set_up_stays_out_of_the_commit_although_an_agents_lie_next_to_them() {
    let project = TestProject::new()
        .after("seq 5000 >lock; git add .; git commit -qm lock")
        .hook("sed -i 's/^[0-9]*1$/& own/' lock");
    project.settings(r#"worktree_setup = "sed -i 's/^[0-9]*0$/}\\n& local/' lock""#);
    build_and_check(&project, "grep -q local lock", "--branch=feature").exits(0);
    let expected = project.shell("seq 5000 | sed 's/1$/& own/'");
    assert!(project.shell("git show feature:lock") == expected);
}
