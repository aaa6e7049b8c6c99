//! What a durable step costs as a run grows, and how many syncs it takes.
//!
//! A step is an in-process call that returns 1 KiB of new text. All timings come from one interleaved run, and
//! only their ratios mean much: a disk's speed drifts.

#![allow(clippy::print_stdout)]

mod common;

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use gatefold::store::LocalStore;
use gatefold::{
    BoxError, Call, CallResult, CancellationToken, Engine, Executor, NewRun, NoWorkspace, Report,
};

use common::median;

const REPEATS: usize = 9;
const SHORT: u32 = 100;
const LONG: u32 = 10_000;
const MODE: &str = r#"
format = 1
name = "steps"
inputs.steps = 1
phase = [{ name = "step", agent = "worker", prompt = "go", max_rounds = "steps", on = { done = "step", exhausted = "end" } }]
"#;

/// Notes when each call begins.
#[derive(Default)]
struct Stopwatch(Mutex<Vec<Instant>>);

#[async_trait]
impl Executor for Stopwatch {
    async fn execute(&self, call: &Call, _: CancellationToken) -> Result<Report, BoxError> {
        self.0.lock().unwrap().push(Instant::now());
        Ok(Report::new(CallResult::Reply(format!("{:<1024}", call.round))))
    }
}

fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// When each step began, for `runs` runs one after another in a new store.
fn run(runs: u32, steps: u32) -> Vec<Vec<Instant>> {
    let folder = scratch();
    let mode = folder.path().join("steps.toml");
    fs::write(&mode, MODE).unwrap();
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let engine = Engine::new(Arc::new(LocalStore::open(folder.path().join("store")).await.unwrap()));
        let workflow = Arc::new(gatefold::modes::load(mode.to_str().unwrap(), engine.limits()).unwrap());
        let mut began = Vec::new();
        for number in 0..runs {
            let mut new = NewRun::new(number.to_string().parse().unwrap(), workflow.clone(), "goal");
            new.inputs.insert("steps".into(), steps.to_string());
            let (driver, stopwatch) = (engine.start(new).await.unwrap(), Arc::new(Stopwatch::default()));
            let run = driver.drive(stopwatch.clone(), &NoWorkspace, CancellationToken::new()).await.unwrap();
            assert_eq!(run.state.rounds["step"], steps);
            began.push(stopwatch.0.lock().unwrap().clone());
        }
        began
    })
}

fn mean_step(began: &[Instant]) -> Duration {
    (began[began.len() - 1] - began[0]) / (began.len() as u32 - 1)
}

/// The least that a synced step can cost: 1 KiB written over zeroes, then `fdatasync`.
fn disk_floor() -> Duration {
    const WRITES: u32 = 1000;
    let folder = scratch();
    let file = File::create(folder.path().join("floor")).unwrap();
    file.write_all_at(&vec![0; WRITES as usize * 1024], 0).and_then(|()| file.sync_all()).unwrap();
    let began = Instant::now();
    for number in 0..u64::from(WRITES) {
        file.write_all_at(&[1; 1024], number * 1024).and_then(|()| file.sync_data()).unwrap();
    }
    began.elapsed() / WRITES
}

/// The kernel's count of `fsync` and `fdatasync` calls for a whole run, or None without strace.
fn syncs(steps: u32, trace: &Path) -> Option<usize> {
    let mut strace = Command::new("strace");
    strace.args(["-f", "-e", "trace=fsync,fdatasync", "-o"]).arg(trace).arg(std::env::current_exe().unwrap());
    strace.args(["--only", &steps.to_string()]).status().ok().filter(|status| status.success())?;
    Some(fs::read_to_string(trace).unwrap().matches("sync(").count())
}

fn main() {
    if let Some(steps) = std::env::args().skip_while(|word| word != "--only").nth(1) {
        run(1, steps.parse().unwrap());
        return;
    }
    let names = ["the disk alone", "100 runs of 100 steps", "1 run of 10,000 steps", "its last 1,000 steps"];
    let samples: Vec<[Duration; 4]> = (0..REPEATS)
        .map(|_| {
            // As many steps on both sides, so that each bears the same share of the index's upkeep.
            let (floor, short, long) = (disk_floor(), run(LONG / SHORT, SHORT), run(1, LONG).remove(0));
            let short = short.iter().map(|began| mean_step(began)).sum::<Duration>() / (LONG / SHORT);
            [floor, short, mean_step(&long), mean_step(&long[9000..])]
        })
        .collect();
    println!("{:<24}{:>12}{:>16}{:>20}", "median of 9", "µs a step", "to the disk", "to the short runs");
    for (column, name) in names.iter().enumerate() {
        let micros = median(samples.iter().map(|sample| sample[column].as_secs_f64() * 1e6));
        let against =
            |base: usize| median(samples.iter().map(|sample| sample[column].div_duration_f64(sample[base])));
        println!("{name:<24}{micros:>12.0}{:>16.2}{:>20.2}", against(0), against(1));
    }
    let folder = scratch();
    match [SHORT, LONG].map(|steps| syncs(steps, &folder.path().join("trace"))) {
        [Some(short), Some(long)] => {
            let each = (long - short) as f64 / f64::from(LONG - SHORT);
            println!(
                "\nsyncs: {short} for {SHORT} steps and {long} for {LONG}, so {each:.3} for each further step"
            );
        }
        _ => println!("\nsyncs: not counted, since strace is not available"),
    }
}
