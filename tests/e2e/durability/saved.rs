//! What each release stored still opens, verifies and goes on. The files in `tests/saved` are never changed.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gatefold::{BoxError, Context, Engine, Worker};
use gatefold_core::{DecodeError, Event};
use serde_json::Value;

use crate::test_project::{TestProject, files_under};

/// The kinds of event that no release has stored yet.
const UNRELEASED: [std::ops::RangeInclusive<u8>; 2] = [35..=63, 109..=143];

fn saved() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/saved/1")
}

/// Each file, with its first line.
fn exports() -> Vec<(String, Value)> {
    let with_header = |path: PathBuf| {
        let header = serde_json::from_str(fs::read_to_string(&path).unwrap().lines().next().unwrap());
        (path.display().to_string(), header.unwrap())
    };
    files_under(&saved().join("exports"))
        .into_iter()
        .map(with_header)
        .collect()
}

fn restored() -> TestProject {
    let project = TestProject::new();
    fs::create_dir(project.store()).unwrap();
    fs::copy(saved().join("journal"), project.store().join("journal")).unwrap();
    project
}

#[tokio::test]
async fn the_saved_store_has_every_released_kind_of_event() {
    let is_known = |kind: &[u8; 2]| {
        !matches!(
            Event::decode(&[kind[0], kind[1], 0]),
            Err(DecodeError::Unknown { .. })
        )
    };
    let mut lacking: BTreeSet<_> = (0..=250)
        .flat_map(|kind| (0..=250).map(move |version| [kind, version]))
        .filter(is_known)
        .collect();
    assert!(lacking.len() >= 79);
    let project = restored();
    let engine = Engine::open(project.store()).await.unwrap();
    for run in engine.runs().await.unwrap() {
        for entry in engine.history(&run).await.unwrap() {
            lacking.remove(&entry.event.encode()[..2]);
        }
    }
    assert_eq!(
        Vec::from_iter(lacking),
        Vec::from_iter(UNRELEASED.into_iter().flatten().map(|kind| [kind, 1])),
        "a release must save a store with each new kind"
    );
}

#[test]
fn each_saved_run_verifies_in_the_store_and_as_an_export_and_is_exported_as_it_was() {
    let (project, elsewhere, exports) = (restored(), TestProject::new(), exports());
    let runs = project.gatefold("runs --json").exits(0);
    assert_eq!(
        (runs.json().as_array().unwrap().len(), runs.stderr.as_str()),
        (exports.len(), "")
    );
    for (file, header) in exports {
        let [run, head] = ["run", "head"].map(|key| header[key].as_str().unwrap());
        for record in [run, &file] {
            let audit = project
                .run(&["verify", record, "--head", head, "--json"])
                .exits(0)
                .json();
            assert_eq!([&audit["authentic"], &audit["consistent"]], [true; 2], "{record}");
        }
        assert!(
            project.run(&["export", run]).stdout == fs::read_to_string(&file).unwrap(),
            "{run}"
        );
        elsewhere.run(&["import", &file]).exits(0);
        assert_eq!(
            elsewhere.run(&["status", run, "--json"]).exits(0).json()["head"],
            head
        );
    }
}

#[test]
fn the_saved_runs_of_modes_go_on_with_the_agents_that_they_began_with() {
    let project = restored();
    project.gatefold("resume killed").exits(0);
    assert!(
        project.calls()[0].starts_with("killed/loop.1/build.2"),
        "{:?}",
        project.calls()
    );
    project.gatefold("resume asking").exits(3).says("Publish it?");
    project.gatefold("approve asking").exits(0);
    project.gatefold("resume asking").exits(0).says("completed");
    project
        .gatefold("resume hosted --session=later")
        .exits(0)
        .says("loop/build");
    for run in ["killed", "asking", "hosted"] {
        project.run(&["verify", run]).exits(0).says("is consistent");
    }
}

/// The code that the saved runs of functions began with.
async fn parent(context: Context, number: u32) -> Result<String, BoxError> {
    let first = context
        .step("first", number, async |number, _| {
            Ok(format!("{number} as saved"))
        })
        .await?;
    let doubled: u32 = context.child("double", "double@1", &number).await?;
    tokio::select! {
        biased;
        never = context.step::<_, (), _, _>("never", (), |(), _| std::future::pending()) => never?,
        slept = context.sleep("a moment", Duration::from_millis(1)) => slept?,
    }
    let is_refused = context.signal::<u32>("count").await.is_err();
    let approval = context.approval("ship", "Ship it?").await?;
    Ok(format!("{first}, {doubled}, {is_refused}, {}", approval.by))
}

#[tokio::test]
async fn the_saved_runs_of_functions_go_on() {
    let project = restored();
    let worker = Worker::new(Engine::open(project.store()).await.unwrap());
    worker.register("parent@1", parent).unwrap();
    worker
        .register("double@1", async |_, number: u32| Ok(number * 2))
        .unwrap();
    worker.recover().await.unwrap();
    for (id, expected) in [
        ("waiting", "1 as saved, 2, true, tester"),
        ("stalled", "2 as saved, 4, true, tester"),
    ] {
        let run = worker.engine().run(id).unwrap();
        run.at_rest().await.unwrap();
        run.approve("ship", "tester").await.unwrap();
        assert_eq!(run.result::<String>().await.unwrap(), expected);
        assert_eq!(run.verify().await.unwrap().flaw(), None);
    }
}
