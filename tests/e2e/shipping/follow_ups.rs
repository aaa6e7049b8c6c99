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
    fn with_goal(&self, code: &str, line: &str) -> Finished {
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
