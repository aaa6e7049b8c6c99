//! A workspace is checked before each use, and nothing in it is destroyed at once.

use super::*;

const TWO_CALLS: &str = "{ name = 'first', agent = 'builder', prompt = 'p' }, { name = 'second', agent = 'builder', prompt = 'p' }";

#[test]
fn one_that_is_removed_never_becomes_the_checkout_and_is_restored() {
    for removal in ["git worktree remove --force", "rm -rf", "sh -c 'rm $0/.git'"] {
        let hook = r#"[ $GATEFOLD_PHASE = first ] || [ -e "$NOTES/held" ] || { hold; git reset -q --hard; }"#;
        let sandbox = Sandbox::new().after("echo mine >>README").hook(hook);
        let run = sandbox.start(&["run", &sandbox.mode(TWO_CALLS), "g", "--id=r", "--worktree", AGENT]);
        sandbox.held();
        sandbox.shell(&format!("{removal} {WORKTREE}"));
        sandbox.release();
        run.finish().exits(1).says("`resume` restores a worktree");
        sandbox.gatefold("resume r").exits(0).says("made again");
        sandbox.gatefold("apply r").exits(0);
        assert_eq!(
            sandbox.shell("cat README built.txt"),
            "A sample.\nmine\nfirst 1\nsecond 1\n",
            "{removal}"
        );
    }
}

#[test]
fn gits_own_variables_reach_neither_us_nor_a_call() {
    let mut sandbox = Sandbox::new().after("echo only-staged >README; git add README; echo later >README");
    let git_dir = sandbox.project.join(".git").display().to_string();
    sandbox.environment.extend([("GIT_INDEX_FILE", format!("{git_dir}/index")), ("GIT_DIR", git_dir)]);
    sandbox.settings("worktree_setup = 'git add -A'");
    sandbox.run_in_worktree(&writing("echo f >feature; git add -A", "")).exits(0);
    assert_eq!(sandbox.shell("git show :README; git ls-files"), "only-staged\nREADME\n");
}

#[test]
fn renaming_the_project_keeps_the_call_that_was_under_way() {
    for flag in ["--worktree", "--json"] {
        let mut sandbox = Sandbox::new().holding("first 1");
        let run = sandbox.start(&["run", &sandbox.mode(TWO_CALLS), "g", "--id=r", flag, AGENT]);
        sandbox.held();
        sandbox.shell("mv $PWD ../renamed");
        sandbox.release();
        run.finish().exits(1);
        assert!(!sandbox.project.exists());
        sandbox.project.set_file_name("renamed");
        sandbox.gatefold("resume r").exits(0);
        assert_eq!(sandbox.calls().len(), 2);
        sandbox.gatefold("diff r").exits(0).says("+first 1\n+second 1");
    }
}

#[test]
fn delete_moves_it_to_the_trash_and_gc_empties_that() {
    let sandbox = Sandbox::new().after("printf '*.db\\ncache\\n' >.gitignore");
    sandbox
        .run_in_worktree(&writing("mkdir -p cache/in; touch cache/in/f; chmod 500 cache/in cache", ""))
        .exits(0);
    sandbox.write(&format!("{WORKTREE}/results.db"), "the only copy");
    sandbox.gatefold("delete r").exits(0).says(".gatefold/trash/r-delete-");
    assert_eq!(sandbox.in_trash("results.db"), "the only copy");
    sandbox.gatefold("gc").exits(0).says("1 folder from the trash");
    assert_eq!(
        sandbox
            .shell("ls .gatefold/trash .gatefold/worktrees | wc -w; git worktree list | wc -l")
            .split_whitespace()
            .collect::<String>(),
        "21"
    );
}

#[test]
fn a_set_up_that_was_killed_leaves_nothing() {
    for next in [&["gc"][..], &[&TASK[..], &["--worktree"]].concat()] {
        let sandbox = Sandbox::new();
        sandbox.settings("worktree_setup = 'kill -9 $PPID'");
        assert_eq!(sandbox.run(&[&TASK[..], &["--worktree"]].concat()).code, None);
        sandbox.settings("");
        sandbox.run(next).exits(0);
        sandbox.gatefold("delete r");
        let left = "ls .gatefold/worktrees; ls .git/gatefold/snapshots; git worktree list | sed 1d";
        assert_eq!(sandbox.shell(left), "");
    }
}

#[test]
fn set_up_can_still_update_the_submodules() {
    let sandbox = Sandbox::new().with_submodule();
    let settings = sandbox.read(".git/modules/part/config");
    sandbox.settings("worktree_setup = 'git -c protocol.file.allow=always submodule -q update --init'");
    sandbox.run_in_worktree(&writing("cp part/f seen", "")).exits(0);
    sandbox.gatefold("diff r --stat").says("1 file changed");
    assert_eq!(sandbox.read(".git/modules/part/config"), settings);
}
