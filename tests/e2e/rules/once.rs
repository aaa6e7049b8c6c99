//! A `once` command across imports and forks, and what an import starts.

use rustix::process::Signal;

use crate::test_project::*;

const PUBLISH: &str = "{ name = 'publish', once = true, run = 'sh $NOTES/agent.sh' }";

fn import(from: &TestProject, to: &TestProject) -> Finished {
    to.put_note("r.jsonl", &from.gatefold("export r").exits(0).stdout);
    to.gatefold("import ../notes/r.jsonl").exits(0)
}

#[test]
fn a_command_that_was_under_way_is_in_doubt_after_an_import() {
    let (project, elsewhere) = (TestProject::new().holding("publish 1"), TestProject::new());
    let _run = project.start_mode(PUBLISH);
    project.held();
    import(&project, &elsewhere);
    project.release();
    elsewhere
        .gatefold("resume r")
        .exits(3)
        .says("may or may not have had its effect");
    assert_eq!(elsewhere.calls().len(), 0);
}

#[test]
fn a_fork_does_not_repeat_what_its_parent_did_until_a_person_says_so() {
    let project = TestProject::new();
    project.run_mode(PUBLISH).exits(0);
    project
        .gatefold("fork r --at 1 --id f")
        .exits(0)
        .says("publish ran in the parent");
    project.gatefold("resume f").exits(3).says("runs only once");
    assert_eq!(project.calls().len(), 1);
    project.gatefold("retry f").exits(0);
    project.gatefold("resume f").exits(0);
    assert_eq!(project.calls().len(), 2);
    project.gatefold("verify f").exits(0);
}

#[test]
fn a_fork_does_not_repeat_what_its_parent_has_done_since() {
    let project = TestProject::new();
    project
        .run_mode(&format!("{{ name = 'ok', approve = '?' }}, {PUBLISH}"))
        .exits(3);
    project.gatefold("fork r --at 1 --id f").exits(0);
    project.gatefold("resume f").exits(3);
    for (run, exit) in [("r", 0), ("f", 3)] {
        project.gatefold(&format!("approve {run}")).exits(0);
        project.gatefold(&format!("resume {run}")).exits(exit);
    }
    assert_eq!(project.calls().len(), 1);
    project.gatefold("retry f").exits(0);
    project.gatefold("resume f").exits(0);
    project.gatefold("verify f").exits(0);
}

#[test]
fn no_run_repeats_what_its_fork_or_another_fork_of_its_parent_has_done() {
    let project = TestProject::new();
    project
        .run_mode(&format!("{{ name = 'ok', approve = '?' }}, {PUBLISH}"))
        .exits(3);
    for (parent, fork) in [("r", "f"), ("r", "sibling"), ("f", "grandchild")] {
        project
            .gatefold(&format!("fork {parent} --at 1 --id {fork}"))
            .exits(0);
        project.gatefold(&format!("resume {fork}")).exits(3);
    }
    for (run, exit) in [("grandchild", 0), ("r", 3), ("f", 3), ("sibling", 3)] {
        project.gatefold(&format!("approve {run}")).exits(0);
        project.gatefold(&format!("resume {run}")).exits(exit);
    }
    assert_eq!(project.calls().len(), 1);
    project.gatefold("retry r").exits(0);
    project.gatefold("resume r").exits(0);
    assert_eq!(project.calls().len(), 2);
    project.gatefold("verify r").exits(0);
}

#[test]
fn deleting_a_relative_does_not_let_its_call_be_repeated() {
    let project = TestProject::new();
    project
        .run_mode(&format!("{{ name = 'ok', approve = '?' }}, {PUBLISH}"))
        .exits(3);
    for command in [
        "fork r --at 1 --id middle",
        "fork middle --at 1 --id last",
        "cancel middle",
        "delete middle",
        "approve r",
        "resume r",
        "delete r",
    ] {
        project.gatefold(command).exits(0);
    }
    project.gatefold("resume last").exits(3);
    project.gatefold("approve last").exits(0);
    project.gatefold("resume last").exits(3).says("runs only once");
    project.gatefold("verify last").exits(0);
    assert_eq!(project.calls().len(), 1);
}

#[test]
fn a_fork_does_not_repeat_an_item_that_has_moved_in_its_list() {
    let project = TestProject::new();
    let each = "{ name = 'each', for_each = 'inputs.hosts', once = true, run = 'echo $GATEFOLD_ITEM_VALUE >>$NOTES/calls' }";
    project.put_note(
        "m.toml",
        &format!("format = 1\nname = 'm'\ninputs.hosts.type = 'json'\nphase = [{each}]"),
    );
    project
        .gatefold(r#"run ../notes/m.toml g --id r --input hosts=[{"h":1}]"#)
        .exits(0);
    project
        .gatefold(r#"fork r --at 1 --id f --input hosts=[{"h":2},{"h":1},{"h":3}]"#)
        .exits(0);
    project.gatefold("resume f").exits(3);
    assert_eq!(project.calls(), [r#"{"h":1}"#, r#"{"h":3}"#]);
}

#[test]
fn a_fork_of_a_file_is_inert_until_it_is_named() {
    let (project, elsewhere) = (TestProject::new(), TestProject::new());
    project.run_mode("{ name = 'a', run = 'true' }").exits(0);
    elsewhere.put_note("r.jsonl", &project.gatefold("export r").stdout);
    elsewhere
        .gatefold("fork ../notes/r.jsonl --at 1 --id r")
        .exits(0)
        .says("only if you trust");
    elsewhere.gatefold("resume").exits(1).says("only if you name it");
    elsewhere.gatefold("resume r").exits(0);
}

#[test]
fn nothing_drives_an_imported_run_until_it_is_named() {
    let (project, elsewhere) = (TestProject::new(), TestProject::new());
    project
        .run_mode(&format!("{{ name = 'ok', approve = '?' }}, {PUBLISH}"))
        .exits(3);
    let mut worker = elsewhere.start(&["worker"]);
    import(&project, &elsewhere).says("nothing drives it until `gatefold resume r`");
    elsewhere.gatefold("approve r").exits(0);
    // A worker takes runs in the order in which they came due.
    elsewhere
        .run(&[
            "run",
            &elsewhere.mode("{ name = 'a', run = 'true' }"),
            "g",
            "--id=own",
            "--enqueue",
        ])
        .exits(0);
    eventually("the worker drives its own", || {
        elsewhere.gatefold("status own --json").json()["status"] == "completed"
    });
    worker.signal(Signal::TERM);
    worker.finish().exits(0);
    elsewhere.gatefold("resume").exits(1).says("only if you name it");
    assert_eq!(
        (elsewhere.calls().len(), elsewhere.status()["status"].as_str()),
        (0, Some("imported"))
    );
    elsewhere.gatefold("resume r").exits(0);
    assert_eq!(elsewhere.calls().len(), 1);
}

#[test]
fn an_import_that_is_cut_short_leaves_nothing() {
    let (project, elsewhere) = (TestProject::new(), TestProject::new());
    let large = "{ name = 'a', for_each = 'range(6)|list', run = 'yes $GATEFOLD_ITEM | head -c 2000000' }";
    project.run_mode(large).exits(0);
    import(&project, &elsewhere);
    assert!(elsewhere.gatefold("export r").exits(0).stdout == elsewhere.note("r.jsonl"));

    let journal = std::fs::read(elsewhere.store().join("journal")).unwrap();
    let written = journal.iter().rposition(|byte| *byte != 0).unwrap();
    for kept in [written / 4, written * 3 / 4, written - 100] {
        let killed = TestProject::new();
        std::fs::create_dir(killed.store()).unwrap();
        std::fs::write(killed.store().join("journal"), &journal[..kept]).unwrap();
        assert_eq!(
            killed.gatefold("runs --json").exits(0).json(),
            serde_json::json!([])
        );
    }
}
