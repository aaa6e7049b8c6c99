//! The work itself: worktrees, diffs, applying and committing.

use crate::sandbox::*;

/// A repository with staged, unstaged, untracked and ignored files, and one deleted.
fn dirty() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.shell("seq 20 >lines; echo old >gone; echo .env >.gitignore; git add .; git commit -qm more");
    sandbox.shell(
        "echo staged >new; git add new; echo unstaged >>new; echo loose >untracked; rm gone; echo key >.env",
    );
    sandbox
}

/// The user's index, branches, status and files.
fn everything(sandbox: &Sandbox) -> String {
    sandbox.shell(
        "git ls-files -s; git log --oneline --branches; git branch; git status --short; cat .env $(ls)",
    )
}

fn run_in_worktree(sandbox: &Sandbox, id: &str, command: &str) {
    let mode = sandbox.mode(&format!("{{ name = 'a', run = '''{command}''', tools = 'write' }}"));
    sandbox
        .run(&["run", &mode, "g", "--worktree", "--id", id])
        .exits(0)
        .says(&format!("gatefold apply {id}"));
}

#[test]
fn two_runs_work_at_once_and_the_users_files_are_untouched_until_apply() {
    let hook = r#"[ $GATEFOLD_ROLE != builder ] || { touch "$NOTES/building-$GATEFOLD_RUN"; hold; ls >"saw-$GATEFOLD_RUN"; echo built; exit; }
                  CLEAN_ROUND=1"#;
    let sandbox = dirty().hook(hook);
    sandbox.settings("worktree_setup = 'cp \"$GATEFOLD_CHECKOUT/.env\" . && echo prepared >prepared'");
    let before = everything(&sandbox);
    let runs = ["a", "b"].map(|id| sandbox.start(&["run", "loop", "g", "--worktree", "--id", id, AGENT]));
    eventually("both build", || {
        ["a", "b"].iter().all(|id| sandbox.notes.join(format!("building-{id}")).exists())
    });
    sandbox.gatefold("apply a").exits(1).says("is being driven");
    sandbox.release();
    runs.into_iter().for_each(|run| drop(run.finish().exits(0)));
    assert_eq!(everything(&sandbox), before);
    assert_eq!(
        sandbox.read(".gatefold/worktrees/a/new") + &sandbox.read(".gatefold/worktrees/a/.env"),
        "staged\nunstaged\nkey\n"
    );

    let index = sandbox.shell("git ls-files -s");
    sandbox.gatefold("apply a").exits(0).says("saw-a");
    sandbox.gatefold("apply a").exits(0).says("already");
    assert_eq!(sandbox.read("saw-a"), "README\nlines\nnew\nprepared\nsaw-a\nuntracked\n");
    for id in ["a", "b"] {
        sandbox.run(&["delete", id]).exits(0);
    }
    sandbox.shell("rm saw-a");
    assert_eq!((sandbox.shell("git ls-files -s"), everything(&sandbox)), (index, before));
    assert_eq!(sandbox.shell("git worktree list | wc -l; git for-each-ref refs/gatefold").trim(), "1");
}

#[test]
fn apply_merges_with_later_edits_and_keeps_modes_and_binary_files() {
    let sandbox = dirty();
    sandbox.shell("git add untracked; git commit -qm tracked untracked");
    run_in_worktree(
        &sandbox,
        "r",
        r#"seq 21 >lines; printf "\0\377\r\n" >"odd name"; chmod +x README; rm untracked"#,
    );
    sandbox.shell("seq 0 20 >lines; git commit -qam later");
    sandbox.gatefold("apply r").exits(0);
    assert_eq!(sandbox.read("lines"), sandbox.shell("seq 0 21"));
    assert_eq!(std::fs::read(sandbox.project.join("odd name")).unwrap(), b"\0\xff\r\n");
    sandbox.shell("test -x README && test ! -e untracked");
}

#[test]
fn an_apply_that_conflicts_says_so_and_loses_nothing() {
    let sandbox = dirty();
    run_in_worktree(&sandbox, "r", "echo theirs >>lines; echo fine >other");
    sandbox.shell("echo mine >>lines");
    let before = everything(&sandbox);
    sandbox.gatefold("apply r").exits(1).says("both changed lines, so nothing was applied");
    assert_eq!(everything(&sandbox), before);
    sandbox.gatefold("diff r").exits(0).says("+theirs");
    sandbox.gatefold("apply r --with-conflicts").exits(1).says("conflicts in lines");
    assert!(
        sandbox.read("lines").contains("your files}\nmine\n=======\ntheirs\n")
            && sandbox.read("other") == "fine\n"
    );
}

#[test]
fn apply_never_overwrites_an_ignored_file() {
    let sandbox = dirty();
    run_in_worktree(&sandbox, "r", "rm .gitignore; echo theirs >.env");
    let before = everything(&sandbox);
    sandbox.gatefold("apply r").exits(1).says(".env is in the way").says("nothing was applied");
    assert_eq!(everything(&sandbox), before);
}

#[test]
fn a_folder_becomes_a_file_only_if_nothing_untracked_is_in_it() {
    let sandbox = dirty();
    sandbox.shell(
        "mkdir -p tool/deep; echo x >tool/deep/main; echo key >tool/.env; git add .; git commit -qm tool",
    );
    run_in_worktree(
        &sandbox,
        "r",
        "rm -r tool untracked; echo file >tool; mkdir untracked; ln -s ../lines untracked/link; seq 21 >lines",
    );
    sandbox.shell("seq 0 20 >lines");
    sandbox.gatefold("apply r").exits(1).says("tool/.env is in the way");
    assert_eq!(
        (sandbox.read("lines"), sandbox.read("tool/deep/main").as_str()),
        (sandbox.shell("seq 0 20"), "x\n")
    );
    sandbox.shell("rm tool/.env; chmod 600 lines");
    sandbox.gatefold("apply r").exits(0);
    assert_eq!(
        (sandbox.read("untracked/link"), sandbox.read("tool").as_str()),
        (sandbox.shell("seq 0 21"), "file\n")
    );
    assert!(sandbox.shell("ls -l lines").starts_with("-rw-------"));
}

#[test]
fn a_file_that_only_became_ignored_is_not_deleted_and_a_new_repository_is_plain_files() {
    let sandbox = dirty();
    run_in_worktree(
        &sandbox,
        "r",
        "echo untracked >>.gitignore; git init -q lib/inner; git init -q lib; echo a >lib/a; echo b >lib/inner/b",
    );
    sandbox.gatefold("apply r").exits(0).says("3 files changed");
    sandbox.gatefold("delete r").exits(0);
    assert_eq!(sandbox.shell("cat untracked lib/a lib/inner/b"), "loose\na\nb\n");
}

#[test]
fn delete_takes_only_what_is_that_runs_own() {
    let sandbox = dirty();
    run_in_worktree(&sandbox, "fix-login", "echo work >work; git add work; git commit -qm work");
    sandbox.gatefold("delete fix").exits(1).says("takes no prefix");
    let mode = sandbox.mode("{ name = 'a', run = 'true' }");
    sandbox.run(&["run", &mode, "g", "--id=fix-login", "--store=../other"]).exits(0);
    sandbox.gatefold("delete fix-login --store=../other").exits(0);
    sandbox.shell(&format!(r#"git gc -q --prune=now; cd .gatefold/worktrees/fix-login; echo mine >>work; ! "$GATEFOLD" run {mode} g"#));
    sandbox.gatefold("diff fix-login").exits(0).says("+work\n+mine");
    sandbox.gatefold("delete fix-login").exits(1).says("edits that are not the run's");
    sandbox.gatefold("delete fix-login --force").exits(0).says("git branch NAME");
}

#[test]
fn a_worktree_run_resumes_there_and_unfinished_work_is_applied_with_a_warning() {
    let sandbox = dirty().holding("loop/build 2");
    let engine = sandbox.start(&[&TASK[..], &["--worktree", "--pause-after=loop"]].concat());
    sandbox.held();
    engine.kill();
    sandbox.gatefold("apply r").exits(1).says("may still be running");
    sandbox.gatefold("delete r").exits(1).says("may still be running");
    sandbox.release();
    sandbox.shell("git clean -qfdx -e new -e untracked");
    sandbox.gatefold("resume").exits(3);
    sandbox.gatefold("apply r").exits(0).says("have not passed all its gates");
    assert_eq!(sandbox.read("built.txt"), "loop/build 1\nloop/build 2\n");
}

#[test]
fn a_failed_set_up_leaves_nothing_behind() {
    let sandbox = dirty();
    sandbox.settings("worktree_setup = 'echo no network; false'");
    sandbox
        .run(&[&TASK[..], &["--worktree"]].concat())
        .exits(1)
        .says("no network")
        .says("no run was started");
    assert_eq!(sandbox.shell("git worktree list | wc -l; ls .gatefold/worktrees").trim(), "1");
    sandbox.settings("");
    sandbox.shell("echo agent >>.gitignore; touch agent; chmod +x agent");
    sandbox
        .gatefold("run loop g --worktree --agent-cmd=./agent")
        .exits(2)
        .says("in the worktree, the program `./agent`");
    sandbox.gatefold("runs").says("no runs");
}

#[test]
fn diff_shows_the_run_or_one_round_and_none_of_the_users_own_edits() {
    let sandbox = dirty();
    sandbox.run(&TASK).exits(0);
    sandbox.write("README", "Edited afterwards.\n");
    let added = |line| {
        sandbox
            .gatefold(line)
            .exits(0)
            .stdout
            .lines()
            .filter(|line| line.starts_with(['+', '-']))
            .skip(2)
            .collect::<String>()
    };
    assert_eq!([added("diff r"), added("diff r --round 2")], ["+loop/build 1+loop/build 2", "+loop/build 2"]);
    sandbox.gatefold("diff r --stat").says("1 file changed");
    sandbox.gatefold("diff r --round 3").exits(1).says("no call that writes in a round 3");
    sandbox.gatefold("apply r").exits(1).says("had no worktree");
    sandbox.shell(r#""$GATEFOLD" diff r | git apply -R && test ! -e built.txt"#);
}

const COMMITTING: &str = "{ name = 'build', agent = 'builder', prompt = 'p' }, { name = 'ok', approve = '?', commit = 'Do {{ goal }}' }";

#[test]
fn commit_takes_exactly_the_tree_that_passed() {
    let sandbox = Sandbox::new();
    sandbox.run_mode(COMMITTING).exits(3);
    sandbox.write("sneaked", "in after the question\n");
    sandbox.gatefold("approve r").exits(0);
    sandbox.gatefold("resume").exits(3).says("not committed, since the files have changed");
    sandbox.shell("rm sneaked");
    for line in ["retry r", "resume", "approve r"] {
        sandbox.gatefold(line);
    }
    sandbox.gatefold("resume").exits(0).says("committed as");
    assert_eq!(
        sandbox.shell("git status --short; git show --name-only --format=%B"),
        "Do the goal\n\nGatefold-Run: r\n\n\nbuilt.txt\n"
    );
    sandbox.gatefold("verify r").exits(0);
}

#[test]
fn a_commit_is_made_once_even_if_its_record_was_lost() {
    for later in ["true", "echo mine >>README; git commit -qam mine"] {
        let sandbox = Sandbox::new();
        sandbox.run_mode(COMMITTING).exits(3);
        sandbox.gatefold("approve r").exits(0);
        let journal = std::fs::read(sandbox.store().join("journal")).unwrap();
        sandbox.gatefold("resume").exits(0);
        std::fs::write(sandbox.store().join("journal"), journal).unwrap();
        let history = sandbox.shell(&format!("{later}; git log --oneline"));
        sandbox.gatefold("resume").exits(0).says("committed as");
        assert_eq!(sandbox.shell("git log --oneline"), history);
    }
}

#[test]
fn a_commit_that_fails_is_retried_without_repeating_the_phase() {
    let sandbox = Sandbox::new();
    sandbox.shell("touch .git/MERGE_HEAD");
    sandbox
        .run_mode("{ name = 'build', agent = 'builder', prompt = 'p', commit = true }")
        .exits(3)
        .says("a merge or a rebase");
    sandbox.shell("rm .git/MERGE_HEAD");
    sandbox.gatefold("retry r").exits(0);
    sandbox.gatefold("resume").exits(0);
    assert_eq!((sandbox.calls().len(), sandbox.shell("git log -1 --format=%s")), (1, "the goal\n".into()));
}

#[test]
fn cancelling_a_call_that_lost_its_supervisor_records_the_runs_own_files() {
    let sandbox = dirty().hook(r#"echo work >work; echo $SUPERVISOR >"$NOTES/supervisor"; hold"#);
    let mode = sandbox.mode("{ name = 'a', agent = 'x', prompt = 'p' }");
    let agent = r#"--agent-cmd=SUPERVISOR=$PPID sh "$NOTES/agent.sh""#;
    let engine = sandbox.start(&["run", &mode, "g", "--id=r", "--worktree", agent]);
    sandbox.held();
    engine.kill();
    send(sandbox.note("supervisor").trim().parse().unwrap(), rustix::process::Signal::KILL);
    sandbox.gatefold("cancel r").exits(0);
    sandbox.gatefold("diff r --round 1").exits(0).says("+work");
    sandbox.gatefold("delete r").exits(0);
}
