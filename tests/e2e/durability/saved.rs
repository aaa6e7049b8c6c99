//! What each release stored still opens, verifies and goes on. The files in `tests/saved` are never changed.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gatefold::{BoxError, Context, Engine, QueueLimits, Worker};
use gatefold_core::{DecodeError, Event};
use serde_json::Value;

use crate::test_project::{TestProject, files_under};

/// The folders of `tests/saved`. Releases 0.1.0 and 0.2.0 wrote them.
const RELEASES: [&str; 2] = ["1", "2"];

fn saved(release: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../tests/saved")
        .join(release)
}

/// Each file, with its first line.
fn exports(release: &str) -> Vec<(String, Value)> {
    let with_header = |path: PathBuf| {
        let header = serde_json::from_str(fs::read_to_string(&path).unwrap().lines().next().unwrap());
        (path.display().to_string(), header.unwrap())
    };
    files_under(&saved(release).join("exports"))
        .into_iter()
        .map(with_header)
        .collect()
}

fn restored(release: &str) -> TestProject {
    let project = TestProject::new();
    fs::create_dir(project.store()).unwrap();
    fs::copy(saved(release).join("journal"), project.store().join("journal")).unwrap();
    project
}

#[tokio::test]
async fn the_saved_stores_have_every_kind_of_event() {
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
    assert!(lacking.len() >= 143);
    for project in RELEASES.map(restored) {
        let engine = Engine::open(project.store()).await.unwrap();
        for run in engine.runs().await.unwrap() {
            for entry in engine.history(&run).await.unwrap() {
                lacking.remove(&entry.event.encode()[..2]);
            }
        }
    }
    assert_eq!(
        lacking,
        BTreeSet::new(),
        "a release must save a store with each new kind"
    );
}

/// Checks that `project` has the release's exported runs.
pub(crate) fn check_runs(project: &TestProject, release: &str) {
    let (runs, exports) = (project.gatefold("runs --json").exits(0), exports(release));
    assert!(exports.len() > 20 && runs.stderr.is_empty(), "{}", runs.stderr);
    for (file, header) in exports {
        let run = header["run"].as_str().unwrap();
        check_verifies(project, run, &header);
        assert!(
            project.run(&["export", run]).stdout == fs::read_to_string(&file).unwrap(),
            "{run}"
        );
    }
}

fn check_verifies(project: &TestProject, record: &str, header: &Value) {
    let verify = [
        "verify",
        record,
        "--head",
        header["head"].as_str().unwrap(),
        "--json",
    ];
    let audit = project.run(&verify).exits(0).json();
    assert_eq!([&audit["authentic"], &audit["consistent"]], [true; 2], "{record}");
}

#[test]
fn each_saved_run_verifies_in_the_store_and_as_an_export_and_is_exported_as_it_was() {
    for release in RELEASES {
        check_runs(&restored(release), release);
        let elsewhere = TestProject::new();
        for (file, header) in exports(release) {
            check_verifies(&elsewhere, &file, &header);
            elsewhere.run(&["import", &file]).exits(0);
            let status = elsewhere.run(&["status", header["run"].as_str().unwrap(), "--json"]);
            assert_eq!(status.exits(0).json()["head"], header["head"]);
        }
    }
}

#[test]
fn the_saved_runs_of_modes_go_on_with_the_agents_that_they_began_with() {
    let project = restored("1");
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
    let project = restored("1");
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

/// Has the unfinished runs of release 2 go on, and reads its registry. `store` is the project's.
pub(crate) async fn go_on_from_release_2(project: &TestProject, store: &str) {
    project.gatefold("approve asking").exits(0);
    project
        .gatefold("resume asking --here")
        .exits(0)
        .says("completed");
    project
        .gatefold("agents show greeter")
        .exits(0)
        .says("Greets warmly.");
    project.gatefold("notes").exits(0).says("tabs");

    let worker = Worker::new(Engine::open(store).await.unwrap());
    worker.register("tally@1", tally).unwrap();
    worker.queue("tallies", QueueLimits::new().at_once(1)).unwrap();
    worker.recover().await.unwrap();
    assert_eq!(worker.engine().registry_history().await.unwrap().len(), 10);
    let labelled = worker.engine().find().label("tenant", "acme").await.unwrap();
    assert_eq!(labelled.runs.len(), 2);
    for (id, expected) in [("admitted", 12), ("queued", 22)] {
        let run = worker.engine().run(id).unwrap();
        run.signal("add", &2).await.unwrap();
        assert_eq!(run.result::<u32>().await.unwrap(), expected);
        assert_eq!(run.verify().await.unwrap().flaw(), None);
    }
}

async fn tally(context: Context, number: u32) -> Result<u32, BoxError> {
    let tens = context
        .step("tens", number, async |number, _| Ok(number * 10))
        .await?;
    Ok(tens + context.signal::<u32>("add").await?)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_saved_queue_and_registry_go_on() {
    let project = restored("2");
    go_on_from_release_2(&project, project.store().to_str().unwrap()).await;
}
