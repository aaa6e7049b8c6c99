//! What a pass or an objection counts for while people and programs change the files.

use crate::test_project::*;

/// A test that the user can edit the files during, and a step that requires it.
const HELD_TEST: &str = r#"
    { name = 'test', run = 'grep -q sample README || exit 1; GATEFOLD_ROLE=test sh $NOTES/agent.sh' },
    { name = 'publish', run = 'cp README $NOTES/published', requires = ['test'] }"#;

fn publishing_after(test: &str) -> String {
    format!(
        "{{ name = 'test', run = '{test}; echo >>$NOTES/calls' }}, {{ name = 'publish', run = 'true', requires = ['test'] }}"
    )
}

fn build_review(project: &TestProject, more: &[&str]) -> Running {
    project.start(&[&["run", "build-review", "the goal", "--id=r", AGENT], more].concat())
}

#[test]
fn a_test_does_not_vouch_for_an_edit_made_while_it_ran() {
    let project = TestProject::new().holding("test 1");
    let run = project.start_mode(HELD_TEST);
    project.held();
    project.write("README", "Broken.\n");
    project.release();
    run.finish()
        .exits(3)
        .says("runs again, since files changed")
        .says("gave `fail`");
    assert_eq!(project.note("published"), "");
    project.gatefold("verify r").exits(0);
}

#[test]
fn a_test_that_leaves_caches_and_reports_needs_no_setting() {
    let project = TestProject::new();
    let test = "mkdir -p .cache logs; echo $$ >.cache/times; echo $$ >report.xml; echo >logs/$$.log";
    project.run_mode(&publishing_after(test)).exits(0);
    assert_eq!(project.calls().len(), 2);
    project.gatefold("verify r").exits(0);
}

#[test]
fn a_test_that_keeps_changing_tracked_files_or_code_pauses_and_names_them() {
    for file in ["README", "new.py"] {
        let project = TestProject::new();
        let ran = project
            .run_mode(&publishing_after(&format!("echo $$ >>{file}")))
            .exits(3);
        ran.says("has no valid verdict").says(&format!("{file}\n"));
        assert_eq!(project.calls().len(), 3);
    }
}

#[test]
fn an_objection_outlives_an_edit_during_the_review() {
    let project = TestProject::new().holding("review 1");
    let run = build_review(&project, &[]);
    project.held();
    project.write(".README.swp", "an editor's");
    project.release();
    run.finish().exits(0);
    project.was_shown("build-2", &["review says 1"], &[]);
}

#[test]
fn no_tree_is_reviewed_twice() {
    let hook =
        r#"CLEAN_ROUND=1; [ $GATEFOLD_ROLE = builder ] || { echo $GATEFOLD_TREE >>$NOTES/trees; hold; }"#;
    let project = TestProject::new().hook(hook);
    let run = build_review(&project, &["--input=check=true"]);
    project.held();
    project.write("README", "Mine.\n");
    project.release();
    run.finish().exits(0);
    assert_eq!(project.note("trees").lines().count(), 2);
}

#[test]
fn a_blocked_item_is_not_committed_with_the_next() {
    let project = TestProject::new().hook("[ $GATEFOLD_ROLE != builder ] || touch $GATEFOLD_ITEM.txt; CLEAN_ROUND=1; [ $GATEFOLD_ITEM = C ] || CLEAN_ROUND=4");
    project.put_note(
        "ticket.toml",
        "format = 1\nname = 'ticket'\nphase = [{ name = 'work', mode = 'build-review', commit = true }]",
    );
    project
        .run_mode(r#"{ name = 'each', for_each = '["B", "C"]', concurrency = 1, mode = 'ticket' }"#)
        .exits(3);
    assert_eq!(project.shell("git ls-tree --name-only HEAD"), "README\n");
    project.gatefold("extend r --rounds 1").exits(0);
    project.gatefold("resume r").exits(0);
    assert_eq!(
        project.shell("git log --format= --name-only -2 -- '?.txt'"),
        "C.txt\nB.txt\n"
    );
}

#[test]
fn a_test_does_not_vouch_for_an_edit_that_was_undone_before_it_ended() {
    let project = TestProject::new().holding("test 1");
    let mode = r#"
        { name = 'test', run = 'until grep -q Mended README || [ -e $NOTES/calls ]; do touch $NOTES/began; sleep 0.02; done; grep -q Mended README || exit 1; GATEFOLD_ROLE=test sh $NOTES/agent.sh' },
        { name = 'publish', run = 'cp README $NOTES/published', requires = ['test'] }"#;
    let run = project.start_mode(mode);
    eventually("the test runs", || project.notes.join("began").exists());
    project.write("README", "Mended.\n");
    project.held();
    project.shell("git stash -q");
    project.release();
    run.finish()
        .exits(3)
        .says("changed and put back meanwhile: README")
        .says("gave `fail`");
    assert_eq!(project.note("published"), "");
    project.gatefold("verify r").exits(0);
}

#[test]
fn a_review_is_repeated_after_an_edit_that_was_undone() {
    let project = TestProject::new().hook("CLEAN_ROUND=1; [ $GATEFOLD_ROLE = builder ] || hold");
    let run = build_review(&project, &[]);
    project.held();
    project.shell("echo mine >>README; git checkout -q README");
    project.release();
    run.finish().exits(0).says("runs again, since files changed");
    assert_eq!(project.calls().len(), 3);
}

#[test]
fn a_test_that_writes_a_tracked_file_as_it_was_runs_once() {
    for write in [
        "touch README",
        "cat README >~/copy; cat ~/copy >README",
        "sed -i s/absent// README",
        "chmod u+w README",
        "mv README README~; cp README~ README; rm README~",
        "cat README >~/copy; { sleep 0.3; cat ~/copy; } >README",
    ] {
        let project = TestProject::new();
        project.run_mode(&publishing_after(write)).exits(0);
        assert_eq!(project.calls().len(), 1, "{write}");
    }
}

#[test]
fn only_a_person_can_say_that_the_test_itself_changes_a_file_and_puts_it_back() {
    for change in [
        "cp README ~/copy; echo hack >README; cp ~/copy README",
        "chmod +x README; sleep 0.2; chmod -x README",
        "touch conftest.py; rm conftest.py",
        "mkdir fix2; sleep 0.2; touch fix2/a.py; rm -r fix2",
    ] {
        let project = TestProject::new();
        project
            .run_mode(&publishing_after(change))
            .exits(3)
            .says("Retry only if the command itself");
        assert_eq!(project.calls().len(), 3, "{change}");
        project.gatefold("retry r").exits(0);
        project.gatefold("resume r").exits(0);
        assert_eq!(project.calls().len(), 4);
        project.gatefold("verify r").exits(0);
    }
}

#[test]
fn a_tests_temporary_files_cost_one_more_run_unless_git_ignores_them() {
    for (temporary, runs) in [
        (
            "rm $(mktemp tmpXXXXXX.py) $(mktemp 1aXXXX); rmdir $(mktemp -d aBXXXX)",
            2,
        ),
        ("touch a.db .README.swp; rm a.db .README.swp", 1),
    ] {
        let project = TestProject::new();
        project.write(".gitignore", "*.db\n");
        project.run_mode(&publishing_after(temporary)).exits(0);
        assert_eq!(project.calls().len(), runs, "{temporary}");
    }
}

#[test]
fn a_report_that_a_test_deletes_and_writes_again_needs_no_setting() {
    let project = TestProject::new();
    project.write(".coverage", "same\n");
    project
        .run_mode(&publishing_after("rm .coverage; echo same >.coverage"))
        .exits(0);
    assert_eq!(project.calls().len(), 2);
}

#[test]
fn a_change_that_exists_only_in_the_middle_of_a_test_voids_its_pass() {
    for there_and_gone in [
        "git stash -q; git stash pop -q",
        "touch pytest.ini; rm pytest.ini",
        "mkdir new; rmdir new",
        "touch empty/a.py; rm empty/a.py",
        "mkdir new; sleep 0.2; touch new/a.py; rm new/a.py",
        "cp README ~/copy; { sleep 0.5; cat ~/copy; } >README",
        "cp README ~/copy; ln README ~/link; echo more >~/link; cat ~/copy >~/link",
    ] {
        let project = TestProject::new().holding("test 1");
        project.shell("echo 1 >kept; git add kept; git commit -qm kept; rm kept; mkdir empty");
        let run = project.start_mode(HELD_TEST);
        project.held();
        project.shell(there_and_gone);
        project.release();
        run.finish().exits(0).says("runs again, since files changed");
    }
}

#[test]
fn a_nested_mode_that_is_entered_again_keeps_its_earlier_artifacts() {
    let project = TestProject::new();
    project.put_note(
        "inner.toml",
        "format = 1\nname = 'inner'\nphase = [{ name = 'say', run = 'echo >>$NOTES/n; wc -l <$NOTES/n', artifact = 'said' }]",
    );
    let again = "{ name = 'in', mode = 'inner' }, \
        { name = 'twice', run = '[ $GATEFOLD_ROUND = 2 ]', on = { fail = 'in' }, max_rounds = 2 }";
    project.run_mode(again).exits(0);
    let artifacts = project.root.join(".gatefold/runs/r");
    let texts = [
        files_under(&artifacts.join("replaced-artifacts")),
        vec![artifacts.join("said")],
    ]
    .concat();
    let texts = texts
        .iter()
        .map(|path| std::fs::read_to_string(path).unwrap().trim().to_owned());
    assert_eq!(Vec::from_iter(texts), ["1", "2"]);
}

#[test]
fn a_condition_or_a_commit_message_that_cannot_work_is_refused() {
    let project = TestProject::new();
    let guarded =
        |when| format!("{{ name = 'a-b', run = 'true' }}, {{ name = 'c', run = 'true', when = \"{when}\" }}");
    for when in [
        "phases['a-b'].outcome == 'pas'",
        "'pas' != (phases['a-b']['outcome'])",
        "phases['a-b'].outcome is eq('pas')",
        "round > 1 or phases['a-b'].outcome not in ['fail', 'pas']",
    ] {
        project.run_mode(&guarded(when)).exits(2).says("`pass`");
    }
    let each = "{ name = 'a', for_each = '[1]', run = 'true', commit = '{{ item }}' }";
    project.run_mode(each).exits(2).says("`item` would be empty");
    project
        .run_mode(&guarded(
            "phases['a-b'].outcome in ['', 'skipped'] or goal == 'x' or phases['a-b'].outcome == 'pa' ~ 'ss' or 'as' in phases['a-b'].outcome",
        ))
        .exits(0);
}

#[test]
fn a_test_runs_again_after_a_folder_or_an_untracked_file_was_away_for_a_while() {
    for away_and_back in ["mv src ~; mv ~/src .", "git stash -qu; git stash pop -q"] {
        let project = TestProject::new().holding("test 1");
        project.write("src/data", "untracked");
        let run = project.start_mode(HELD_TEST);
        project.held();
        project.shell(&format!("sleep 0.02; {away_and_back}"));
        project.release();
        run.finish().exits(0).says("runs again, since files changed");
    }
}
