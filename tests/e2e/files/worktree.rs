//! A workspace is checked before each use, and nothing in it is destroyed at once.

use super::*;

const TWO_CALLS: &str = "{ name = 'first', agent = 'builder', prompt = 'p' }, { name = 'second', agent = 'builder', prompt = 'p' }";

#[test]
fn one_that_is_removed_never_becomes_the_checkout_and_is_restored() {
    for removal in ["git worktree remove --force", "rm -rf", "sh -c 'rm $0/.git'"] {
        let hook = r#"[ $GATEFOLD_PHASE = first ] || [ -e "$NOTES/held" ] || { hold; git reset -q --hard; }"#;
        let project = TestProject::new().after("echo mine >>README").hook(hook);
        let run = project.start(&[
            "run",
            &project.mode(TWO_CALLS),
            "g",
            "--id=r",
            "--worktree",
            AGENT,
        ]);
        project.held();
        project.shell(&format!("{removal} {WORKTREE}"));
        project.release();
        run.finish().exits(1).says("`resume` restores a worktree");
        project.gatefold("resume r").exits(0).says("made again");
        project.gatefold("apply r").exits(0);
        assert_eq!(
            project.shell("cat README built.txt"),
            "A sample.\nmine\nfirst 1\nsecond 1\n",
            "{removal}"
        );
    }
}

#[test]
fn gits_own_variables_reach_neither_us_nor_a_call() {
    let mut project =
        TestProject::new().after("echo only-staged >README; git add README; echo later >README");
    let git_dir = project.root.join(".git").display().to_string();
    project.environment.extend([
        ("GIT_INDEX_FILE", format!("{git_dir}/index")),
        ("GIT_DIR", git_dir),
    ]);
    project.settings("worktree_setup = 'git add -A'");
    project
        .run_in_worktree(&writing("echo f >feature; git add -A", ""))
        .exits(0);
    assert_eq!(
        project.shell("git show :README; git ls-files"),
        "only-staged\nREADME\n"
    );
}

#[test]
fn renaming_the_project_keeps_the_call_that_was_under_way() {
    for flag in ["--worktree", "--json"] {
        let mut project = TestProject::new().holding("first 1");
        let run = project.start(&["run", &project.mode(TWO_CALLS), "g", "--id=r", flag, AGENT]);
        project.held();
        project.shell("mv $PWD ../renamed");
        project.release();
        run.finish().exits(1);
        assert!(!project.root.exists());
        project.root.set_file_name("renamed");
        project.gatefold("resume r").exits(0);
        assert_eq!(project.calls().len(), 2);
        project.gatefold("diff r").exits(0).says("+first 1\n+second 1");
    }
}

#[test]
fn delete_moves_it_to_the_trash_and_gc_empties_that() {
    let project = TestProject::new().after("printf '*.db\\ncache\\n' >.gitignore");
    project
        .run_in_worktree(&writing(
            "mkdir -p cache/in; touch cache/in/f; chmod 500 cache/in cache",
            "",
        ))
        .exits(0);
    project.write(&format!("{WORKTREE}/results.db"), "the only copy");
    project
        .gatefold("delete r")
        .exits(0)
        .says(".gatefold/trash/r-delete-");
    assert_eq!(project.in_trash("results.db"), "the only copy");
    project.gatefold("gc").exits(0).says("1 folder from the trash");
    assert_eq!(
        project
            .shell("ls .gatefold/trash .gatefold/worktrees | wc -w; git worktree list | wc -l")
            .split_whitespace()
            .collect::<String>(),
        "21"
    );
}

#[test]
fn a_set_up_that_was_killed_leaves_nothing() {
    for next in [&["gc"][..], &[&TASK[..], &["--worktree"]].concat()] {
        let project = TestProject::new();
        project.settings("worktree_setup = 'kill -9 $PPID'");
        assert_eq!(project.run(&[&TASK[..], &["--worktree"]].concat()).code, None);
        project.settings("");
        project.run(next).exits(0);
        project.gatefold("delete r");
        let left = "ls .gatefold/worktrees; ls .git/gatefold/snapshots; git worktree list | sed 1d";
        assert_eq!(project.shell(left), "");
    }
}

#[test]
fn set_up_can_still_update_the_submodules() {
    let project = TestProject::new().with_submodule();
    let settings = project.read(".git/modules/part/config");
    project.settings("worktree_setup = 'git -c protocol.file.allow=always submodule -q update --init'");
    project.run_in_worktree(&writing("cp part/f seen", "")).exits(0);
    project.gatefold("diff r --stat").says("1 file changed");
    assert_eq!(project.read(".git/modules/part/config"), settings);
}
