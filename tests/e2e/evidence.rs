//! What a pass or an objection counts for while people and programs change the files.

use crate::sandbox::*;

/// A test that the user can edit the files during, and a step that requires it.
const HELD_TEST: &str = r#"
    { name = 'test', run = 'grep -q sample README || exit 1; GATEFOLD_ROLE=test sh $NOTES/agent.sh' },
    { name = 'publish', run = 'cp README $NOTES/published', requires = ['test'] }"#;

fn publishing_after(test: &str) -> String {
    format!(
        "{{ name = 'test', run = '{test}; echo >>$NOTES/calls' }}, {{ name = 'publish', run = 'true', requires = ['test'] }}"
    )
}

fn build_review(sandbox: &Sandbox, more: &[&str]) -> Running {
    sandbox.start(&[&["run", "build-review", "the goal", "--id=r", AGENT], more].concat())
}

#[test]
fn a_test_does_not_vouch_for_an_edit_made_while_it_ran() {
    let sandbox = Sandbox::new().holding("test 1");
    let run = sandbox.start_mode(HELD_TEST);
    sandbox.held();
    sandbox.write("README", "Broken.\n");
    sandbox.release();
    run.finish().exits(3).says("runs again, since files changed").says("gave `fail`");
    assert_eq!(sandbox.note("published"), "");
    sandbox.gatefold("verify r").exits(0);
}

#[test]
fn a_test_that_leaves_caches_and_reports_needs_no_setting() {
    let sandbox = Sandbox::new();
    let test = "mkdir -p .cache logs; echo $$ >.cache/times; echo $$ >report.xml; echo >logs/$$.log";
    sandbox.run_mode(&publishing_after(test)).exits(0);
    assert_eq!(sandbox.calls().len(), 2);
    sandbox.gatefold("verify r").exits(0);
}

#[test]
fn a_test_that_keeps_changing_tracked_files_or_code_pauses_and_names_them() {
    for file in ["README", "new.py"] {
        let sandbox = Sandbox::new();
        let ran = sandbox.run_mode(&publishing_after(&format!("echo $$ >>{file}"))).exits(3);
        ran.says("cannot vouch for the files").says(&format!("{file}\n"));
        assert_eq!(sandbox.calls().len(), 3);
    }
}

#[test]
fn an_objection_outlives_an_edit_during_the_review() {
    let sandbox = Sandbox::new().holding("review 1");
    let run = build_review(&sandbox, &[]);
    sandbox.held();
    sandbox.write(".README.swp", "an editor's");
    sandbox.release();
    run.finish().exits(0);
    sandbox.was_shown("build-2", &["review says 1"], &[]);
}

#[test]
fn no_tree_is_reviewed_twice() {
    let hook =
        r#"CLEAN_ROUND=1; [ $GATEFOLD_ROLE = builder ] || { echo $GATEFOLD_TREE >>$NOTES/trees; hold; }"#;
    let sandbox = Sandbox::new().hook(hook);
    let run = build_review(&sandbox, &["--input=check=true"]);
    sandbox.held();
    sandbox.write("README", "Mine.\n");
    sandbox.release();
    run.finish().exits(0);
    assert_eq!(sandbox.note("trees").lines().count(), 2);
}

#[test]
fn a_blocked_item_is_not_committed_with_the_next() {
    let sandbox = Sandbox::new().hook("[ $GATEFOLD_ROLE != builder ] || touch $GATEFOLD_ITEM.txt; CLEAN_ROUND=1; [ $GATEFOLD_ITEM = C ] || CLEAN_ROUND=4");
    sandbox.put_note(
        "ticket.toml",
        "format = 1\nname = 'ticket'\nphase = [{ name = 'work', mode = 'build-review', commit = true }]",
    );
    sandbox
        .run_mode(r#"{ name = 'each', for_each = '["B", "C"]', concurrency = 1, mode = 'ticket' }"#)
        .exits(3);
    assert_eq!(sandbox.shell("git ls-tree --name-only HEAD"), "README\n");
    sandbox.gatefold("extend r --rounds 1").exits(0);
    sandbox.gatefold("resume r").exits(0);
    assert_eq!(sandbox.shell("git log --format= --name-only -2 -- '?.txt'"), "C.txt\nB.txt\n");
}
