//! What a durable step costs as a run grows: its time, its bytes on the disk, and its syncs.
//!
//! A step returns 1 KiB of new text. It is a function's closure, or a mode's call to an executor in this process.

#![allow(clippy::print_stdout)]

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use gatefold::{
    BoxError, Call, CallResult, CancellationToken, Context, Engine, Executor, Report, Worker, async_trait,
};
use gatefold_test_support::measure;
use gatefold_test_support::measure::{median, random_kib, scratch};

const REPEATS: usize = 3;
const SHORT: u32 = 1000;
const LONG: u32 = 100_000;
const MODE: &str = r#"
format = 1
name = "steps"
inputs.steps = 1
phase = [{ name = "step", agent = "worker", prompt = "go", max_rounds = "steps", on = { done = "step", exhausted = "end" } }]
"#;

struct Agent;

#[async_trait]
impl Executor for Agent {
    async fn execute(&self, _: &Call, _: CancellationToken) -> Result<Report, BoxError> {
        Ok(Report::new(CallResult::Reply(random_kib())))
    }
}

async fn function(context: Context, steps: u32) -> Result<String, BoxError> {
    let mut last = String::new();
    for number in 0..steps {
        last = context
            .step("step", number, async |_, _| Ok(random_kib()))
            .await?;
    }
    Ok(last)
}

fn bytes_on_disk(path: &Path) -> u64 {
    let inside = fs::read_dir(path)
        .into_iter()
        .flatten()
        .map(|entry| bytes_on_disk(&entry.unwrap().path()));
    path.metadata().unwrap().blocks() * 512 + inside.sum::<u64>()
}

/// The seconds and the bytes for a step, over so many runs one after another in a new store.
#[tokio::main]
async fn measure(kind: &str, runs: u32, steps: u32) -> [f64; 2] {
    let folder = scratch();
    let worker = Worker::new(Engine::open(folder.path()).await.unwrap());
    let mode = gatefold::modes::load_texts(&[("steps.toml", MODE)], worker.engine().limits()).unwrap();
    let mode = worker.register_mode("mode@1", mode, Agent).unwrap();
    let (function, began) = (worker.register("function@1", function).unwrap(), Instant::now());
    for id in (0..runs).map(|number| number.to_string()) {
        let run = match kind {
            "mode" => mode.start(&id, "a goal", &[("steps", &steps.to_string())]).await,
            _ => function.start(&id, &steps).await,
        };
        assert_eq!(run.unwrap().result::<String>().await.unwrap().len(), 1024);
    }
    [began.elapsed().as_secs_f64(), bytes_on_disk(folder.path()) as f64]
        .map(|all| all / f64::from(runs * steps))
}

/// The kernel's count of `fsync` and `fdatasync` calls for a whole run.
fn syncs(kind: &str, steps: u32) -> u32 {
    let (folder, mut strace) = (scratch(), Command::new("strace"));
    let trace = folder.path().join("trace");
    strace
        .args(["-f", "-e", "trace=fsync,fdatasync", "-o"])
        .arg(&trace)
        .arg(std::env::current_exe().unwrap());
    assert!(
        strace
            .args([kind, &steps.to_string()])
            .status()
            .expect("it needs strace")
            .success()
    );
    fs::read_to_string(trace).unwrap().matches("sync(").count() as u32
}

fn main() {
    if let [_, kind, steps] = &Vec::from_iter(std::env::args())[..] {
        measure(kind, 1, steps.parse().unwrap());
        return;
    }
    println!(
        "of        µs a step  100,000 against 1,000  against the disk  bytes, short  bytes, long  syncs a step"
    );
    for kind in ["function", "mode"] {
        // The short runs come before and after the long one, since a disk's speed drifts.
        let repeat = |_| {
            let (before, long, after) = (
                measure(kind, 10, SHORT),
                measure(kind, 1, LONG),
                measure(kind, 10, SHORT),
            );
            let floor = measure::disk_floor().as_secs_f64();
            [
                long[0] * 1e6,
                long[0] * 2.0 / (before[0] + after[0]),
                after[0] / floor,
                after[1],
                long[1],
            ]
        };
        let repeats = Vec::from_iter((0..REPEATS).map(repeat));
        let [micros, growth, floor, short, long] =
            std::array::from_fn(|at| median(repeats.iter().map(|all| all[at])));
        let syncs = f64::from(syncs(kind, 2 * SHORT) - syncs(kind, SHORT)) / f64::from(SHORT);
        println!(
            "{kind:<9} {micros:>9.0} {growth:>22.2} {floor:>17.2} {short:>13.0} {long:>12.0} {syncs:>13.3}"
        );
    }
}
