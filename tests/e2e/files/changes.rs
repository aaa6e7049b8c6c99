//! The work itself: worktrees, diffs, applying and committing.

use super::writing;
use crate::test_project::*;

/// A repository with staged, unstaged, untracked and ignored files, and one deleted.
fn dirty() -> TestProject {
    let project = TestProject::new();
    project.shell("seq 20 >lines; echo old >gone; echo .env >.gitignore; git add .; git commit -qm more");
    project.shell(
        "echo staged >new; git add new; echo unstaged >>new; echo loose >untracked; rm gone; echo key >.env",
    );
    project
}

/// The user's index, branches, status and files.
fn everything(project: &TestProject) -> String {
    project.shell(
        "git ls-files -s; git log --oneline --branches; git branch; git status --short; cat .env $(ls)",
    )
}

fn run_in_worktree(project: &TestProject, id: &str, command: &str) {
    let mode = project.mode(&format!(
        "{{ name = 'a', run = '''{command}''', tools = 'write' }}"
    ));
    project
        .run(&["run", &mode, "g", "--worktree", "--id", id])
        .exits(0)
        .says(&format!("gatefold apply {id}"));
}

#[test]
fn two_runs_work_at_once_and_the_users_files_are_untouched_until_apply() {
    let hook = r#"[ $GATEFOLD_ROLE != builder ] || { touch "$NOTES/building-$GATEFOLD_RUN"; hold; ls >"saw-$GATEFOLD_RUN"; echo built; exit; }
                  CLEAN_ROUND=1"#;
    let project = dirty().hook(hook);
    project.settings("worktree_setup = 'cp \"$GATEFOLD_CHECKOUT/.env\" . && echo prepared >prepared'");
    let before = everything(&project);
    let runs = ["a", "b"].map(|id| project.start(&["run", "loop", "g", "--worktree", "--id", id, AGENT]));
    eventually("both build", || {
        ["a", "b"]
            .iter()
            .all(|id| project.notes.join(format!("building-{id}")).exists())
    });
    project.gatefold("apply a").exits(1).says("is being driven");
    project.release();
    runs.into_iter().for_each(|run| drop(run.finish().exits(0)));
    assert_eq!(everything(&project), before);
    assert_eq!(
        project.read(".gatefold/worktrees/a/new") + &project.read(".gatefold/worktrees/a/.env"),
        "staged\nunstaged\nkey\n"
    );

    let index = project.shell("git ls-files -s");
    project.gatefold("apply a").exits(0).says("saw-a");
    project.gatefold("apply a").exits(0).says("already");
    assert_eq!(
        project.read("saw-a"),
        "README\nlines\nnew\nprepared\nsaw-a\nuntracked\n"
    );
    for id in ["a", "b"] {
        project.run(&["delete", id]).exits(0);
    }
    project.shell("rm saw-a");
    assert_eq!(
        (project.shell("git ls-files -s"), everything(&project)),
        (index, before)
    );
    assert_eq!(
        project
            .shell("git worktree list | wc -l; git for-each-ref refs/gatefold")
            .trim(),
        "1"
    );
}

#[test]
fn apply_merges_with_later_edits_and_keeps_modes_and_binary_files() {
    let project = dirty();
    project.shell("git add untracked; git commit -qm tracked untracked");
    run_in_worktree(
        &project,
        "r",
        r#"seq 21 >lines; printf "\0\377\r\n" >"odd name"; chmod +x README; rm untracked"#,
    );
    project.shell("seq 0 20 >lines; git commit -qam later");
    project.gatefold("apply r").exits(0);
    assert_eq!(project.read("lines"), project.shell("seq 0 21"));
    assert_eq!(
        std::fs::read(project.root.join("odd name")).unwrap(),
        b"\0\xff\r\n"
    );
    project.shell("test -x README && test ! -e untracked");
}

#[test]
fn an_apply_that_conflicts_says_so_and_loses_nothing() {
    let project = dirty();
    run_in_worktree(&project, "r", "echo theirs >>lines; echo fine >other");
    project.shell("echo mine >>lines");
    let before = everything(&project);
    project
        .gatefold("apply r")
        .exits(1)
        .says("both changed lines, so nothing was applied");
    assert_eq!(everything(&project), before);
    project.gatefold("diff r").exits(0).says("+theirs");
    project
        .gatefold("apply r --with-conflicts")
        .exits(1)
        .says("conflicts in lines");
    assert!(
        project
            .read("lines")
            .contains("your files}\nmine\n=======\ntheirs\n")
            && project.read("other") == "fine\n"
    );
}

#[test]
fn apply_never_overwrites_an_ignored_file() {
    let project = dirty();
    run_in_worktree(&project, "r", "rm .gitignore; echo theirs >.env");
    let before = everything(&project);
    project
        .gatefold("apply r")
        .exits(1)
        .says(".env is in the way")
        .says("nothing was applied");
    assert_eq!(everything(&project), before);
}

#[test]
fn a_folder_becomes_a_file_only_if_nothing_untracked_is_in_it() {
    let project = dirty();
    project.shell(
        "mkdir -p tool/deep; echo x >tool/deep/main; echo key >tool/.env; git add .; git commit -qm tool",
    );
    run_in_worktree(
        &project,
        "r",
        "rm -r tool untracked; echo file >tool; mkdir untracked; ln -s ../lines untracked/link; seq 21 >lines",
    );
    project.shell("seq 0 20 >lines");
    project
        .gatefold("apply r")
        .exits(1)
        .says("tool/.env is in the way");
    assert_eq!(
        (project.read("lines"), project.read("tool/deep/main").as_str()),
        (project.shell("seq 0 20"), "x\n")
    );
    project.shell("rm tool/.env; chmod 600 lines");
    project.gatefold("apply r").exits(0);
    assert_eq!(
        (project.read("untracked/link"), project.read("tool").as_str()),
        (project.shell("seq 0 21"), "file\n")
    );
    assert!(project.shell("ls -l lines").starts_with("-rw-------"));
}

#[test]
fn a_file_that_only_became_ignored_is_not_deleted_and_a_new_repository_is_plain_files() {
    let project = dirty();
    run_in_worktree(
        &project,
        "r",
        "echo untracked >>.gitignore; git init -q lib/inner; git init -q lib; echo a >lib/a; echo b >lib/inner/b",
    );
    project.gatefold("apply r").exits(0).says("3 files changed");
    project.gatefold("delete r").exits(0);
    assert_eq!(project.shell("cat untracked lib/a lib/inner/b"), "loose\na\nb\n");
}

#[test]
fn delete_takes_only_what_is_that_runs_own() {
    let project = dirty();
    run_in_worktree(
        &project,
        "fix-login",
        "echo work >work; git add work; git commit -qm work",
    );
    project.gatefold("delete fix").exits(1).says("takes no prefix");
    let mode = project.mode("{ name = 'a', run = 'true' }");
    project
        .run(&["run", &mode, "g", "--id=fix-login", "--store=../other"])
        .exits(0);
    project.gatefold("delete fix-login --store=../other").exits(0);
    project.shell(&format!(r#"git gc -q --prune=now; cd .gatefold/worktrees/fix-login; echo mine >>work; ! "$GATEFOLD" run {mode} g"#));
    project.gatefold("diff fix-login").exits(0).says("+work\n+mine");
    project
        .gatefold("delete fix-login")
        .exits(1)
        .says("edits that are not the run's");
    project
        .gatefold("delete fix-login --force")
        .exits(0)
        .says("git branch NAME");
}

#[test]
fn a_worktree_run_resumes_there_and_unfinished_work_is_applied_with_a_warning() {
    let project = dirty().holding("loop/build 2");
    let engine = project.start(&[&TASK[..], &["--worktree", "--pause-after=loop"]].concat());
    project.held();
    engine.kill();
    project.gatefold("apply r").exits(1).says("may still be running");
    project.gatefold("delete r").exits(1).says("may still be running");
    project.release();
    project.shell("git clean -qfdx -e new -e untracked");
    project.gatefold("resume").exits(3);
    project
        .gatefold("apply r")
        .exits(0)
        .says("have not passed all its gates");
    assert_eq!(project.read("built.txt"), "loop/build 1\nloop/build 2\n");
}

#[test]
fn a_failed_set_up_leaves_nothing_behind() {
    let project = dirty();
    project.settings("worktree_setup = 'echo no network; false'");
    project
        .run(&[&TASK[..], &["--worktree"]].concat())
        .exits(1)
        .says("no network")
        .says("no run was started");
    assert_eq!(
        project
            .shell("git worktree list | wc -l; ls .gatefold/worktrees")
            .trim(),
        "1"
    );
    project.settings("");
    project.shell("echo agent >>.gitignore; touch agent; chmod +x agent");
    project
        .gatefold("run loop g --worktree --agent-cmd=./agent")
        .exits(2)
        .says("in the worktree, the program `./agent`");
    project.gatefold("runs").says("no runs");
}

#[test]
fn diff_shows_the_run_or_one_round_and_none_of_the_users_own_edits() {
    let project = dirty();
    project.run(&TASK).exits(0);
    project.write("README", "Edited afterwards.\n");
    let added = |line| {
        project
            .gatefold(line)
            .exits(0)
            .stdout
            .lines()
            .filter(|line| line.starts_with(['+', '-']))
            .skip(2)
            .collect::<String>()
    };
    assert_eq!(
        [added("diff r"), added("diff r --round 2")],
        ["+loop/build 1+loop/build 2", "+loop/build 2"]
    );
    project.gatefold("diff r --stat").says("1 file changed");
    project
        .gatefold("diff r --round 3")
        .exits(1)
        .says("no call that writes in a round 3");
    project.gatefold("apply r").exits(1).says("had no worktree");
    project.shell(r#""$GATEFOLD" diff r | git apply -R && test ! -e built.txt"#);
}

const COMMITTING: &str = "{ name = 'build', agent = 'builder', prompt = 'p' }, { name = 'ok', approve = '?', commit = 'Do {{ goal }}' }";

#[test]
fn commit_takes_exactly_the_tree_that_passed() {
    let project = TestProject::new();
    project.run_mode(COMMITTING).exits(3);
    project.write("sneaked", "in after the question\n");
    project.gatefold("approve r").exits(0);
    project
        .gatefold("resume")
        .exits(3)
        .says("not committed, since the files have changed");
    project.shell("rm sneaked");
    for line in ["retry r", "resume", "approve r"] {
        project.gatefold(line);
    }
    project.gatefold("resume").exits(0).says("committed as");
    assert_eq!(
        project.shell("git status --short; git show --name-only --format=%B"),
        "Do the goal\n\nGatefold-Run: r\n\n\nbuilt.txt\n"
    );
    project.gatefold("verify r").exits(0);
}

#[test]
fn a_commit_is_made_once_even_if_its_record_was_lost() {
    for later in ["true", "echo mine >>README; git commit -qam mine"] {
        let project = TestProject::new();
        project.run_mode(COMMITTING).exits(3);
        project.gatefold("approve r").exits(0);
        let journal = std::fs::read(project.store().join("journal")).unwrap();
        project.gatefold("resume").exits(0);
        std::fs::write(project.store().join("journal"), journal).unwrap();
        let history = project.shell(&format!("{later}; git log --oneline"));
        project.gatefold("resume").exits(0).says("committed as");
        assert_eq!(project.shell("git log --oneline"), history);
    }
}

#[test]
fn a_commit_that_fails_is_retried_without_repeating_the_phase() {
    let project = TestProject::new();
    project.shell("touch .git/MERGE_HEAD");
    project
        .run_mode("{ name = 'build', agent = 'builder', prompt = 'p', commit = true }")
        .exits(3)
        .says("a merge or a rebase");
    project.shell("rm .git/MERGE_HEAD");
    project.gatefold("retry r").exits(0);
    project.gatefold("resume").exits(0);
    assert_eq!(
        (project.calls().len(), project.shell("git log -1 --format=%s")),
        (1, "the goal\n".into())
    );
}

#[test]
fn cancelling_a_call_that_lost_its_supervisor_records_the_runs_own_files() {
    let project = dirty().hook(r#"echo work >work; echo $SUPERVISOR >"$NOTES/supervisor"; hold"#);
    let mode = project.mode("{ name = 'a', agent = 'x', prompt = 'p' }");
    let agent = r#"--agent-cmd=SUPERVISOR=$PPID sh "$NOTES/agent.sh""#;
    let engine = project.start(&["run", &mode, "g", "--id=r", "--worktree", agent]);
    project.held();
    engine.kill();
    send(
        project.note("supervisor").trim().parse().unwrap(),
        rustix::process::Signal::KILL,
    );
    project.gatefold("cancel r").exits(0);
    project.gatefold("diff r --round 1").exits(0).says("+work");
    project.gatefold("delete r").exits(0);
}

#[test]
fn ignored_files_that_a_run_deletes_from_the_checkout_are_kept_in_the_trash() {
    let files = "printf '.env\\ndata/\\ntarget/\\n' >.gitignore; git add .; git commit -qm more";
    let clean = "git clean -fdxq -e .gatefold -e kept; echo new >.env; touch $NOTES/cleaned; sleep 1";
    for after_kill in [None, Some("resume r"), Some("cancel r")] {
        let project = TestProject::new().after(files).hook(clean);
        for name in [".env", "data/out/db", "data/kept", "target/built"] {
            project.write(name, name);
        }
        let running = project.start_mode("{ name = 'build', agent = 'builder', prompt = 'p' }");
        if let Some(command) = after_kill {
            eventually("the files are deleted", || project.notes.join("cleaned").exists());
            running.kill();
            project.gatefold(command);
        } else {
            running.finish().exits(0).says("data/out/db");
        }
        project
            .gatefold("status r")
            .says("while the run worked: data/out/db.");
        assert_eq!(
            project
                .shell("cd .gatefold/trash/r-ignored-*; grep -r . . | LC_ALL=C sort")
                .trim(),
            "./changed/.env:.env\n./deleted/data/out/db:data/out/db\n./output/target/built:target/built"
        );
        assert_eq!(project.shell("find data -type f -links 1").trim(), "data/kept");
    }
}

#[test]
fn ignored_files_that_are_written_over_or_lie_in_another_repository_are_kept_too() {
    let files = "printf '*.db\\nclone/\\nout/\\n' >.gitignore; git add .; git commit -qm more; mkdir out; echo out >out/notes; git init -q clone; git init -q lib; \
        echo cache >lib/.gitignore; for name in own.db same.db clone/notes lib/cache; do echo $name >$name; done";
    let project = TestProject::new()
        .after(files)
        .hook("echo new >own.db; echo same.db >same.db; rm -rf clone lib/cache out");
    let run = project.run_mode("{ name = 'build', agent = 'builder', prompt = 'p' }");
    run.exits(0).says("were changed while the run worked: own.db.");
    let kept = project.shell(
        "cd .gatefold/trash/r-ignored-*; cat changed/* deleted/*/[nc][oa]*; test -f deleted/clone/.git/HEAD",
    );
    assert_eq!(kept, "own.db\nclone/notes\nlib/cache\nout\n");
}

#[test]
fn an_ignored_file_is_kept_as_it_was_just_before_any_call_that_can_write() {
    let files =
        "echo '*.db' >.gitignore; git add .; git commit -qm more; echo first >own.db; echo first >other.db";
    let project = TestProject::new().after(files).holding("read 1");
    let phases = "{ name = 'a', run = 'echo second >made.db' }, { name = 'read', agent = 'reader', tools = 'read', prompt = 'p' }, \
        { name = 'b', run = 'rm own.db new.db made.db' }";
    let run = project.start_mode(phases);
    project.held();
    project.shell("sleep 0.02; for name in own new other; do echo second >$name.db; done");
    project.release();
    run.finish()
        .exits(0)
        .says("deleted while the run worked: made.db, new.db, own.db.");
    assert_eq!(project.shell("cat .gatefold/trash/*/*/*"), "second\n".repeat(3));
}

#[test]
fn what_a_clean_filter_hides_is_kept_when_a_call_replaces_the_file() {
    let files = "git config filter.strip.clean 'grep -v output'; echo '*.nb filter=strip' >.gitattributes; \
        printf 'code\\noutput\\n' >a.nb; git add .; git commit -qm more";
    let project = TestProject::new()
        .after(files)
        .hook("rm a.nb; git checkout -q a.nb");
    let run = project.run_mode("{ name = 'build', agent = 'builder', prompt = 'p' }");
    run.exits(0).says("were changed while the run worked: a.nb.");
    assert_eq!(
        project.shell("cat .gatefold/trash/*/changed/a.nb"),
        "code\noutput\n"
    );
}

#[test]
fn what_a_smudge_command_does_not_put_back_is_kept_and_what_it_decrypts_is_not() {
    let project = TestProject::new().after(
        "git config filter.key.clean 'sed s/=.*/=/'; git config filter.key.smudge 'sed s/=$/=unset/'
         git config filter.crypt.clean 'tr a-z n-za-m'; git config filter.crypt.smudge 'tr a-z n-za-m'
         printf 'config filter=key\nsealed filter=crypt\n' >.gitattributes; echo key=mine >config; echo plain >sealed
         git add .; git commit -qm filtered",
    );
    project.run_mode(&writing("rm config sealed", "")).exits(0);
    assert_eq!(
        [project.in_trash("config"), project.in_trash("sealed")],
        ["key=mine\n", ""]
    );
}

#[test]
fn without_a_sandbox_to_tell_who_wrote_it_each_version_in_an_ignored_build_folder_is_kept() {
    let project = TestProject::new().after("echo dist >.gitignore; mkdir dist; echo signed >dist/release; echo old >dist/app; touch -d yesterday dist/*");
    let rebuild = "{ name = 'again', run = 'rm -r dist', tools = 'write' }";
    project
        .run_mode(&format!(
            "{}, {rebuild}",
            writing("echo new >dist/app; echo new >dist/chunk", "")
        ))
        .exits(0);
    assert_eq!(
        project.shell("cd .gatefold/trash; grep -r . */output | cut -d/ -f4 | sort | xargs"),
        "app:new app:old chunk:new release:signed\n"
    );
}

#[test]
fn a_large_ignored_file_that_is_written_again_as_it_was_is_not_lost() {
    let make = "head -c 17M /dev/zero >data.bin";
    let project = TestProject::new()
        .after(&format!("echo data.bin >.gitignore; {make}"))
        .hook(&format!("rm data.bin; {make}"));
    let ran = project
        .run_mode("{ name = 'work', agent = 'x', prompt = 'p' }")
        .exits(0);
    assert!(!ran.stderr.contains("data.bin"), "{}", ran.stderr);
    assert_eq!(project.shell("find . -name data.bin -path '*trash*'"), "");
}
