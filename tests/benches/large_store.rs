//! `status` and a hook in a store of a million events against one of a thousand, while a service has each open.

#![allow(clippy::print_stdout)]

use std::path::Path;
use std::time::Duration;

use gatefold::{BoxError, Context, Engine, Worker};
use gatefold_test_support::measure;
use gatefold_test_support::measure::{median, timed};
use serde_json::json;
use tokio::task::JoinSet;

const GATEFOLD: &str = env!("CARGO_BIN_EXE_gatefold");
const REPEATS: usize = 101;
/// A function's run of 18 steps has about 100 events.
const STEPS: u32 = 18;

async fn function(context: Context, steps: u32) -> Result<(), BoxError> {
    for number in 0..steps {
        context
            .step("step", number, async |_, _| Ok(measure::random_kib()))
            .await?;
    }
    Ok(())
}

/// Fills the project's store with at least so many events, adds a hosted run, and keeps the store open.
async fn fill(project: &Path, events: u64) -> Engine {
    timed(project, "git", &["init", "-q"], "");
    let worker = Worker::new(Engine::open(project.join(".git/gatefold")).await.unwrap());
    let function = worker.register("steps@1", function).unwrap();
    let run = |number: u64| {
        let function = function.clone();
        async move {
            function
                .start(&number.to_string(), &STEPS)
                .await
                .unwrap()
                .result::<()>()
                .await
                .unwrap()
        }
    };
    run(0).await;
    let each = worker.engine().run("0").unwrap().events().await.unwrap().len() as u64;
    for batch in Vec::from_iter(1..events.div_ceil(each)).chunks(64) {
        JoinSet::from_iter(batch.iter().copied().map(run))
            .join_all()
            .await;
    }
    assert!(worker.shutdown(Duration::from_secs(5)).await);
    timed(
        project,
        GATEFOLD,
        &["start", "loop", "a goal", "--session=s", "--id=r"],
        "",
    );
    worker.engine().clone()
}

fn times(project: &Path, number: usize) -> [f64; 3] {
    let id = number.to_string();
    let edit =
        json!({ "type": "tool_call", "session": "s", "toolName": "edit", "toolCallId": id, "batch": [id] });
    [
        (&["status", "r"][..], String::new(), "handoff"),
        (&["status"], String::new(), "handoff"),
        (&["hook", "pi"], edit.to_string(), "Refused"),
    ]
    .map(|(arguments, stdin, words)| {
        let (took, printed) = timed(project, GATEFOLD, arguments, &stdin);
        assert!(printed.contains(words), "{printed}");
        took
    })
}

#[tokio::main]
async fn main() {
    let projects = [measure::scratch(), measure::scratch()];
    let _owners = (
        fill(projects[0].path(), 1000).await,
        fill(projects[1].path(), 1_000_000).await,
    );
    let repeat = |number| projects.each_ref().map(|project| times(project.path(), number));
    let repeats = Vec::from_iter((0..REPEATS).map(repeat));
    println!("                    ms  a million against a thousand");
    for (at, name) in ["status RUN", "status", "a hook's refusal"]
        .into_iter()
        .enumerate()
    {
        let millis = 1e3 * median(repeats.iter().map(|[_, large]| large[at]));
        let ratio = median(repeats.iter().map(|[small, large]| large[at] / small[at]));
        println!("{name:<17}{millis:>5.1}{ratio:>30.2}");
    }
}
