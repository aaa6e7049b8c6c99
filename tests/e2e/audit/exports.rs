//! `export`, `import`, and `verify` of a file.

use crate::test_project::{GATEFOLD, TestProject};

/// A folder with nothing but this file.
fn elsewhere(export: &str) -> TestProject {
    let project = TestProject::without_git("colleague");
    project.write("r.jsonl", export);
    project
}

#[test]
fn the_file_alone_can_be_verified_and_read_however_it_is_saved() {
    let project = TestProject::new();
    let export = project.shipped("r", 2).gatefold("export r").exits(0).stdout;
    let (head, log) = (
        project.status()["head"].clone(),
        project.gatefold("log r --json").stdout,
    );
    for saved in [
        export.clone(),
        format!("\u{feff}{}\r\n\r\n", export.replace('\n', "\r\n")),
        export.trim_end().into(),
    ] {
        let there = elsewhere(&saved);
        assert_eq!(
            there.gatefold("verify r.jsonl --json").exits(0).json()["head"],
            head
        );
        assert_eq!(there.gatefold("log r.jsonl --json").exits(0).stdout, log);
        assert_eq!(there.gatefold("export r.jsonl").exits(0).stdout, export);
        there
            .gatefold("show r.jsonl loop-review-2.md")
            .exits(0)
            .says("clean");
        assert_eq!(
            there.gatefold("status r.jsonl --json").exits(0).json()["status"],
            "completed"
        );
        assert!(!there.root.join(".gatefold").exists());
    }
    elsewhere(&export).shell(&format!("cat r.jsonl | '{GATEFOLD}' verify -"));
}

#[test]
fn only_a_head_from_elsewhere_makes_it_authentic() {
    let project = TestProject::new();
    let early = elsewhere(&project.reviewed("r", 1).gatefold("export r").stdout);
    let head = || project.status()["head"].as_str().unwrap().to_owned();
    let old = head();
    project.gatefold("reject r --reason no").exits(0);
    assert!(
        !early
            .gatefold("verify r.jsonl")
            .exits(0)
            .says("is consistent")
            .stdout
            .contains("authentic")
    );
    early
        .gatefold(&format!("verify r.jsonl --head {}", old.to_uppercase()))
        .exits(0)
        .says("is authentic");
    early
        .gatefold(&format!("verify r.jsonl --head {}", head()))
        .exits(1)
        .says("cut short or rewritten");
    project
        .gatefold(&format!("verify r --head {old}"))
        .exits(1)
        .says("does not cover the later events");
    project
        .gatefold("verify r --head abc")
        .exits(2)
        .says("64 hexadecimal digits");
}

#[test]
fn an_altered_file_names_its_event_and_is_not_imported() {
    let project = TestProject::new();
    let export = project.shipped("r", 1).gatefold("export r").stdout;
    let approval = project.events("person_responded")[0]["seq"].clone();
    let there = elsewhere(&export.replace("the approver", "another"));
    let audit = there
        .gatefold("verify r.jsonl --json")
        .exits(1)
        .says("has a `by` that is not")
        .json();
    assert_eq!(
        (&audit["broken_chain"]["seq"], audit["wrong_decision"].is_null()),
        (&approval, true)
    );
    for command in ["import", "why", "status"] {
        there
            .gatefold(&format!("{command} r.jsonl"))
            .exits(1)
            .says(&format!("at event {approval}"));
    }
    assert!(!there.root.join(".gatefold").exists());
    there
        .gatefold("verify README")
        .exits(1)
        .says("not an exported run");
    there
        .gatefold("import README")
        .exits(2)
        .says("not an exported run");
    there.gatefold("verify gone.jsonl").exits(2).says("gone.jsonl");
}

#[test]
fn an_import_adds_what_is_new_and_refuses_another_history() {
    let project = TestProject::new();
    let early = project.reviewed("r", 1).gatefold("export r").stdout;
    let (follower, rival) = (elsewhere(&early), elsewhere(&early));
    follower
        .gatefold("import r.jsonl")
        .exits(0)
        .says("only if you trust it");
    rival.gatefold("import r.jsonl").exits(0);
    let parting = rival.status()["events"].as_u64().unwrap() + 1;
    rival.gatefold("reject r --reason no").exits(0);

    project.gatefold("approve r").exits(0);
    let late = project.gatefold("export r").stdout;
    follower.write("late.jsonl", &late);
    follower.gatefold("import late.jsonl").exits(0);
    assert_eq!(
        follower.gatefold("import r.jsonl --json").exits(0).json()["added"],
        0
    );
    assert_eq!(follower.gatefold("export r").stdout, late);

    let before = rival.status();
    rival.write("late.jsonl", &late);
    rival
        .gatefold("import late.jsonl")
        .exits(1)
        .says(&format!("differ from event {parting} on"));
    assert_eq!(rival.status(), before);
}

#[test]
fn a_deleted_run_that_is_imported_again_goes_on() {
    let project = TestProject::new();
    project.put_note("r.jsonl", &project.reviewed("r", 2).gatefold("export r").stdout);
    for command in [
        "cancel r",
        "delete r",
        "import ../notes/r.jsonl",
        "approve r",
        "resume r",
        "verify r",
    ] {
        project.gatefold(command).exits(0);
    }
    assert_eq!(
        (project.calls().len(), project.note("published").as_str()),
        (4, "\n")
    );
}

#[test]
fn a_run_that_is_imported_into_a_named_store_goes_on_in_the_present_project() {
    let project = TestProject::without_git("first");
    project
        .run_mode("{ name = 'sign', approve = '?' }, { name = 'mark', run = 'touch here' }")
        .exits(3);
    let there = elsewhere(&project.gatefold("export r").stdout);
    for command in ["import r.jsonl", "approve r", "resume r"] {
        there
            .gatefold(&format!("{command} --store ../notes/deep/store"))
            .exits(0);
    }
    assert!(there.root.join("here").exists());
}

#[test]
fn a_forged_file_with_a_whole_chain_is_not_presented_as_a_record() {
    use gatefold_core::{Decision, Fact};
    use gatefold_store::{Commit, MemoryStore};
    let project = TestProject::new();
    project.run_mode("{ name = 'test', run = 'false' }").exits(3);
    let (id, mut forged) = ("r".parse().unwrap(), Vec::new());
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(async {
            let (real, copy) = (
                gatefold::Engine::open(project.store()).await.unwrap(),
                gatefold::Engine::new(std::sync::Arc::new(MemoryStore::new())),
            );
            let (mut events, mut blobs) = (Vec::new(), Vec::new());
            for mut entry in real.history(&id).await.unwrap() {
                if let Fact::Decided(Decision::OutcomeReached { outcome, .. }) = &mut entry.event.fact {
                    outcome.passed = true;
                }
                for hash in entry.event.fact.texts() {
                    blobs.extend(real.store().blob(&id, hash).await.unwrap());
                }
                events.push(entry.event.encode());
            }
            copy.store()
                .append(Commit::new(id.clone(), Default::default(), events).with_blobs(blobs))
                .await
                .unwrap();
            copy.export(&id, &mut forged).await.unwrap();
        });
    let there = elsewhere(&String::from_utf8(forged).unwrap());
    for command in [
        "why",
        "status",
        "analyze",
        "whatif",
        "export --html",
        "fork --at 3",
        "import",
        "ui",
    ] {
        there
            .gatefold(&format!("{command} r.jsonl"))
            .exits(1)
            .says("does not verify at event 7");
    }
    there
        .gatefold("log r.jsonl")
        .exits(0)
        .says("warning: run r does not verify");
}
