//! `continue`.

use crate::test_project::*;

/// The follow-up removes a file that the first run has added.
const HOOK: &str = r#"CLEAN_ROUND=1; [ $GATEFOLD_ROLE != builder ] || if [ $GATEFOLD_RUN = r ]; then touch kept dropped; else rm dropped; fi"#;

#[test]
fn a_follow_up_has_the_earlier_inputs_plan_and_findings_and_the_runs_name_each_other() {
    let project = TestProject::new();
    project.task(&[]).exits(0);
    project
        .run(&["continue", "r", "document it", "--id=more"])
        .exits(0)
        .says("follows   r");
    project.was_shown(
        "plan-1",
        &[
            "<goal>\ndocument it",
            "<goal>\nadd a flag",
            "plan says 1",
            "loop/review says 1",
            "test -e built.txt",
        ],
        &[],
    );
    assert_eq!(project.status()["follow_ups"][0], "more");
    assert_eq!(project.read("built.txt").lines().count(), 4);
    project
        .gatefold("summary more")
        .exits(0)
        .says("add a flag")
        .says("## Follow-up");
    project.gatefold("verify r").exits(0);
}

#[test]
fn a_run_that_has_not_ended_is_not_followed_up() {
    let project = TestProject::new();
    project.task(&["--pause-after=plan"]).exits(3);
    project
        .gatefold("continue r more")
        .exits(1)
        .says("gatefold tell r");
}

#[test]
fn applying_a_follow_up_gives_its_files_whenever_the_first_run_was_applied() {
    for order in [&["continue"][..], &["apply", "continue"], &["continue", "apply"]] {
        let project = TestProject::new().dirty().hook(HOOK);
        project.task(&["--worktree"]).exits(0);
        for step in order {
            project
                .gatefold(if *step == "apply" {
                    "apply r"
                } else {
                    "continue r more --id=more"
                })
                .exits(0);
        }
        project.gatefold("apply more").exits(0);
        assert_eq!(
            project.shell("ls; cat README built.txt | wc -l"),
            "README\nbuilt.txt\nkept\nnotes.txt\nstaged.txt\n4\n",
            "{order:?}"
        );
    }
}

#[test]
fn in_the_checkout_both_changes_count_as_one_until_the_user_commits() {
    for (between, files) in [
        ("echo mine >notes", "built.txt kept "),
        ("git add .; git commit -qm first", "built.txt dropped "),
    ] {
        let project = TestProject::new().hook(HOOK);
        project.task(&[]).exits(0);
        project.shell(between);
        project.gatefold("continue r more --id=more").exits(0);
        let named = "$GATEFOLD diff more | sed -n 's|^diff --git a/\\([^ ]*\\).*|\\1|p' | tr '\\n' ' '";
        assert_eq!(project.shell(named), files);
    }
    let project = TestProject::new().hook(HOOK);
    project.task(&[]).exits(0);
    project.gatefold("continue r more --id=more").exits(0);
    project.gatefold("apply more --branch feature").exits(0);
    assert_eq!(project.files_on("feature"), "built.txt\nkept\n");
    project.gatefold("verify --commit feature").exits(0);
}

#[test]
fn a_follow_up_does_not_take_the_users_edit_of_the_runs_lines_for_its_own() {
    let project = TestProject::new();
    let phases = "{ name = 'build', run = 'echo $GATEFOLD_RUN >>README', tools = 'write' }, { name = 'ok', approve = 'Go on?' }, \
        { name = 'check', run = 'true' }";
    project.run_mode(phases).exits(3);
    project.shell("sed -i '$s/$/ mine/' README");
    project.gatefold("approve r").exits(0);
    project.gatefold("resume r").exits(0);
    project
        .gatefold("continue r more --branch feature")
        .exits(1)
        .says("an edit of yours");
    project.gatefold("continue r more --id=more").exits(3);
    assert!(!project.gatefold("diff more").stdout.contains("+r mine"));
}

#[test]
fn work_that_did_not_pass_reaches_the_branch_through_the_follow_ups_gates() {
    let project = TestProject::new().hook("[ $GATEFOLD_ROLE != builder ] || touch made-by-$GATEFOLD_RUN; [ $GATEFOLD_RUN = r ] && CLEAN_ROUND=9 || CLEAN_ROUND=1");
    project.task(&["--branch=feature", "--input=rounds=1"]).exits(3);
    project.gatefold("cancel r").exits(0);
    project.gatefold("continue r finish --id=more").exits(0);
    assert_eq!(
        project.files_on("feature"),
        "built.txt\nmade-by-more\nmade-by-r\n"
    );
    assert!(
        project
            .read(".gatefold/worktrees/more/.gatefold/runs/more/.changes.diff")
            .contains("made-by-r")
    );
}

#[test]
fn a_follow_up_keeps_a_commit_that_the_user_has_added_but_does_not_vouch_for_it() {
    let project = TestProject::new();
    project.task(&["--branch=feature"]).exits(0);
    project.shell("git checkout -q feature && touch mine && git add mine && git commit -qm mine");
    project
        .gatefold("continue r more")
        .exits(1)
        .says("is checked out");
    project.shell("git checkout -q -");
    project.gatefold("continue r more").exits(0);
    assert_eq!(project.files_on("feature"), "built.txt\nmine\n");
    project.gatefold("verify --commit feature").exits(0);
    project
        .gatefold("verify --commit feature --base HEAD")
        .exits(1)
        .says("began from");
}

/// Its builder runs the goal's last line.
fn scripted() -> (TestProject, String) {
    let project = TestProject::new().hook(r#"tail -n1 "$NOTES/goal" | sh"#);
    let mode = project.mode(
        "{ name = 'build', agent = 'worker', prompt = 'p' }, { name = 'test', run = 'true $MY_TOKEN' }",
    );
    (project, mode)
}

impl TestProject {
    pub(super) fn with_goal(&self, code: &str, line: &str) -> Finished {
        self.put_note("goal", code);
        self.run(&Vec::from_iter(line.split(' ').chain([AGENT])))
    }
}

#[test]
fn applying_the_third_run_goes_on_from_the_nearest_that_was_applied() {
    for applied in [&["r"][..], &["r", "second"]] {
        let (project, mode) = scripted();
        project
            .with_goal("echo 1 | tee f >g", &format!("run {mode} g --id=r --worktree"))
            .exits(0);
        if applied.len() == 2 {
            project.gatefold("apply r").exits(0);
        }
        project
            .with_goal("echo 2 >f", "continue r g --id=second")
            .exits(0);
        project
            .with_goal("echo 3 >f; rm g", "continue second g --id=third")
            .exits(0);
        project.run(&["apply", applied[applied.len() - 1]]).exits(0);
        project.gatefold("apply third").exits(0);
        assert_eq!(project.shell("ls; cat f"), "README\nf\n3\n", "{applied:?}");
    }
}

#[test]
fn a_follow_up_that_changes_nothing_or_reverts_keeps_the_branchs_proof() {
    let (project, mode) = scripted();
    project
        .with_goal("echo 1 >f", &format!("run {mode} g --id=r0 --branch=x"))
        .exits(0);
    for (earlier, code) in ["true", "echo 2 >f", "echo 1 >f"].into_iter().enumerate() {
        project
            .with_goal(code, &format!("continue r{earlier} g --id=r{}", earlier + 1))
            .exits(0);
        project
            .gatefold("verify --commit x --base HEAD")
            .exits(0)
            .says("r0");
    }
    project.gatefold("delete r0").exits(0);
    project
        .gatefold("verify --commit x --base HEAD")
        .exits(1)
        .says("nothing proves");
}

#[test]
fn a_follow_up_needs_the_credentials_that_the_first_run_had() {
    let (mut project, mode) = scripted();
    project
        .environment
        .insert("MY_TOKEN", "made-up-0001-abcdef".into());
    project
        .with_goal("touch f", &format!("run {mode} g --id=r"))
        .exits(0);
    project.environment.remove("MY_TOKEN");
    project.gatefold("continue r g").exits(1).says("MY_TOKEN");
    project.environment.insert("MY_TOKEN", String::new());
    project.gatefold("continue r g").exits(0);
}

#[test]
fn the_summary_of_a_long_chain_has_the_first_goal() {
    let project = TestProject::new();
    let mode = project.mode("{ name = 'a', write = 'x' }");
    project.run(&["run", &mode, "the first goal", "--id=r0"]).exits(0);
    for number in 1..=12 {
        project
            .gatefold(&format!("continue r{} more --id=r{number}", number - 1))
            .exits(0);
    }
    project.gatefold("summary r12").exits(0).says("the first goal");
}

#[test]
fn an_apply_still_counts_once_its_run_is_deleted() {
    for steps in [["apply r", "delete r"], ["delete second", "apply r"]] {
        let (project, mode) = scripted();
        project
            .with_goal("touch f", &format!("run {mode} g --id=r --worktree"))
            .exits(0);
        project.with_goal("touch g", "continue r g --id=second").exits(0);
        project.with_goal("rm f", "continue second g --id=third").exits(0);
        for step in steps {
            project.gatefold(step).exits(0);
        }
        project.gatefold("delete r");
        project.gatefold("apply third").exits(0);
        assert_eq!(project.shell("ls"), "README\ng\n", "{steps:?}");
    }
}

#[test]
fn applying_a_follow_up_on_a_branch_leaves_what_the_user_has_and_the_branch_lacks() {
    for (flags, branch) in [
        ("--worktree", "new"),
        ("--worktree", "old"),
        ("--sandbox=off", "new"),
    ] {
        let (project, mode) = scripted();
        project.shell("git branch old; echo 1 >committed; git add .; git commit -qm more");
        project.shell("echo mine | tee notes removed >>README");
        project
            .with_goal(
                "echo 1 | tee f >g; rm removed",
                &format!("run {mode} g --id=r {flags}"),
            )
            .exits(0);
        project.shell("echo mine >removed");
        if flags == "--worktree" {
            project.gatefold("apply r").exits(0);
        }
        project
            .with_goal(
                "echo 2 >f; rm g",
                &format!("continue r g --id=second --branch={branch}"),
            )
            .exits(0);
        project.gatefold("apply second").exits(0);
        assert_eq!(
            project.shell("ls | xargs; cat f; tail -n1 README"),
            "README committed f notes removed\n2\nmine\n",
            "{flags} {branch}"
        );
    }
}

#[test]
fn what_an_earlier_runs_check_has_left_stays_out_of_the_follow_ups_commit() {
    for place in [&["--branch=b"][..], &["--worktree"], &[]] {
        let project = TestProject::new().hook("[ $GATEFOLD_RUN = r ] && CLEAN_ROUND=9 || CLEAN_ROUND=1");
        let check = "--input=check=mktemp -u >junit.xml; [ -e cache ] || touch cache";
        let first = ["run", "task", "g", "--id=r", "--input=rounds=1", check, AGENT];
        project.run(&[&first, place].concat()).exits(3);
        project.gatefold("cancel r").exits(0);
        project.gatefold("continue r finish --id=more").exits(0);
        project.gatefold("apply more --branch b").exits(0);
        assert_eq!(project.files_on("b"), "built.txt\n", "{place:?}");
    }
}

#[test]
fn what_a_release_has_left_stays_out_of_the_follow_ups_commit() {
    let project = TestProject::new();
    let mode = project.mode(
        "{ name = 'build', agent = 'builder', prompt = 'p' }, { name = 'test', run = 'true' },
        { name = 'publish', run = 'touch $GATEFOLD_RUN.tgz', requires = ['test'], once = true }",
    );
    project
        .run(&["run", &mode, "g", "--id=r", "--branch=b", AGENT])
        .exits(0);
    project.gatefold("continue r again --id=more").exits(0);
    project.gatefold("continue more again").exits(0);
    assert_eq!(project.files_on("b"), "built.txt\n");
}

#[test]
fn a_worktrees_copy_has_the_ignored_files_that_an_agent_wrote() {
    let (project, mode) = scripted();
    project.shell("echo gen/ >.gitignore && git add . && git commit -qm ignore");
    let first = format!("run {mode} g --id=r --worktree");
    project
        .with_goal("mkdir gen; echo own >gen/helper.py; touch app.py", &first)
        .exits(0);
    project.with_goal("true", "continue r again --id=more").exits(0);
    assert_eq!(project.read(".gatefold/worktrees/more/gen/helper.py"), "own\n");
    project.gatefold("apply more").exits(0).says("gen/helper.py");
    project
        .gatefold("continue r again --branch=b")
        .exits(3)
        .says("an agent wrote gen/helper.py");
}

#[test]
fn a_worktrees_copy_has_an_agents_links_and_its_files_in_the_place_of_the_set_ups_links() {
    let (project, mode) = scripted();
    project.shell("printf 'conf\\ndata\\nlink\\ncopy\\n' >.gitignore; git add .; git commit -qm ignore; echo mine >conf; mkdir data; echo mine >data/a");
    project.settings(
        r#"worktree_setup = 'ln -s "$GATEFOLD_CHECKOUT/conf" "$GATEFOLD_CHECKOUT/data" .; cp conf copy'"#,
    );
    let edits = "rm conf data; echo own >conf; mkdir data; echo own >data/a; ln -s README link; echo own >copy; touch app.py";
    project
        .with_goal(edits, &format!("run {mode} g --id=r --worktree"))
        .exits(0);
    project.with_goal("true", "continue r again --id=more").exits(0);
    assert_eq!(
        project.shell("cat conf data/a; cd .gatefold/worktrees/more; cat conf data/a copy; readlink link"),
        "mine\nmine\nown\nown\nown\nREADME\n"
    );
}

#[test]
fn a_committed_file_is_no_output_even_with_the_bytes_that_a_check_once_gave_it() {
    let project = TestProject::new().hook(r#"sh "$NOTES/goal""#);
    let mode = project.mode(
        "{ name = 'build', agent = 'worker', prompt = 'p' }, { name = 'test', run = '[ -e lock ] || echo b >lock' },
        { name = 'last', run = 'true', requires = ['test'] }",
    );
    project
        .with_goal("touch app", &format!("run {mode} g --id=r --worktree"))
        .exits(0);
    project
        .with_goal("echo c >lock", "continue r g --id=second --branch=b")
        .exits(0);
    project.with_goal("echo b >lock", "continue second g").exits(0);
    assert_eq!(project.shell("git show b:lock"), "b\n");
}
