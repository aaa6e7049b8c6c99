//! How fast `verify` is, against only folding the same log, and how its memory goes with the size of the texts.
//!
//! Each measurement is a process of its own, so that its peak memory is its own.

#![allow(clippy::print_stdout)]

use std::fs::File;
use std::io::BufWriter;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use gatefold::internal::{ExportFile, NewRun, NoWorkspace, Run};
use gatefold::*;
use gatefold_core::RunId;
use gatefold_store::LocalStore;
use gatefold_test_support::measure;

const REPEATS: usize = 7;
const MODE: &str = r#"format = 1
name = "m"
inputs.rounds = 1
phase = [
    { name = "build", agent = "builder", prompt = "{{ goal }}\n{{ feedback }}", must_change = false },
    { name = "review", agent = "reviewer", tools = "read", prompt = "Review this: {{ phases.build.text }}", gate = { marker = "STATUS", pass = "clean", others = "blocking" }, max_rounds = "rounds", on = { blocking = "build", exhausted = "end" } },
]"#;

/// Replies with about this many bytes of prose, never twice the same.
struct Agent(usize);

#[async_trait]
impl Executor for Agent {
    async fn execute(&self, call: &Call, _: CancellationToken) -> std::result::Result<Report, BoxError> {
        let prose = "The function does not close the file when the second read fails.\n".repeat(self.0 / 64);
        Ok(Report::new(CallResult::Reply(format!(
            "{}\n{prose}STATUS: blocking\n",
            call.attempt.at
        ))))
    }
}

fn id() -> RunId {
    "r".parse().unwrap()
}

async fn stored(folder: &Path) -> Engine {
    Engine::new(Arc::new(LocalStore::open(folder.join("store")).await.unwrap()))
}

async fn record(folder: &Path, rounds: u32, reply_bytes: usize) {
    let engine = stored(folder).await;
    let mut new = NewRun::new(
        id(),
        modes::load_texts(&[("m.toml", MODE)], engine.limits())
            .unwrap()
            .into(),
        "a goal",
    );
    new.inputs.insert("rounds".into(), rounds.to_string());
    engine
        .start(new)
        .await
        .unwrap()
        .drive(
            Arc::new(Agent(reply_bytes)),
            &NoWorkspace,
            CancellationToken::new(),
        )
        .await
        .unwrap();
    engine
        .export(
            &id(),
            &mut BufWriter::new(File::create(folder.join("export")).unwrap()),
        )
        .await
        .unwrap();
}

/// Prints the events a second, and the peak memory in KiB.
async fn measure(what: &str, folder: &Path) {
    let began = Instant::now();
    let engine = match what {
        "file" => Engine::new(Arc::new(
            ExportFile::open(File::open(folder.join("export")).unwrap(), &Default::default()).unwrap(),
        )),
        _ => stored(folder).await,
    };
    let mut run = Run::unread(id());
    if what == "fold" {
        while !engine.advance(&mut run).await.unwrap().is_empty() {}
    } else {
        let audit = engine.verify(&id()).await.unwrap();
        assert!(audit.flaw().is_none() && audit.not_replayed.is_none());
        run.head = audit.head;
    }
    println!(
        "{} {}",
        run.head.seq as f64 / began.elapsed().as_secs_f64(),
        measure::peak_kib()
    );
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    if let [_, what, folder] = &std::env::args().collect::<Vec<_>>()[..] {
        return measure(what, folder.as_ref()).await;
    }
    println!("rounds  reply  of     events/s  time against folding  peak MiB");
    for (rounds, reply_bytes) in [
        (10_000, 1 << 10),
        (500, 1 << 10),
        (500, 16 << 10),
        (500, 256 << 10),
    ] {
        let folder = measure::scratch();
        record(folder.path(), rounds, reply_bytes).await;
        let once = |what| measure::figures_of_child(&[what, folder.path().to_str().unwrap()]);
        let repeats: Vec<[[f64; 2]; 3]> = (0..REPEATS)
            .map(|_| ["fold", "store", "file"].map(once))
            .collect();
        for (case, name) in [(1, "store"), (2, "file")] {
            let median = |figure: &dyn Fn(&[[f64; 2]; 3]) -> f64| measure::median(repeats.iter().map(figure));
            let (rate, ratio) = (
                median(&|repeat| repeat[case][0]),
                median(&|repeat| repeat[0][0] / repeat[case][0]),
            );
            println!(
                "{rounds:>6} {:>4} K  {name:<5} {rate:>9.0} {ratio:>21.1} {:>9.1}",
                reply_bytes >> 10,
                median(&|repeat| repeat[case][1]) / 1024.0
            );
        }
    }
}
