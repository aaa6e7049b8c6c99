//! What 10,000 runs cost their worker while half of them sleep and half wait for a person.

#![allow(clippy::print_stdout)]

use std::time::Duration;

use gatefold::{Context, Engine, Status, Worker};
use gatefold_test_support::measure;
use tokio::task::JoinSet;

const RUNS: u32 = 10_000;
const WATCHED: Duration = Duration::from_secs(30);
const WEEK: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// Of all this process's threads.
fn time_on_a_core() -> Duration {
    let nanos = |thread: std::io::Result<std::fs::DirEntry>| {
        std::fs::read_to_string(thread.ok()?.path().join("schedstat"))
            .ok()?
            .split(' ')
            .next()?
            .parse::<u64>()
            .ok()
    };
    Duration::from_nanos(
        std::fs::read_dir("/proc/self/task")
            .unwrap()
            .filter_map(nanos)
            .sum(),
    )
}

/// Prints its share of a core once all the runs rest, and its peak memory in KiB. Each run's result is awaited.
async fn measure(store: &str) {
    let function = async |context: Context, number: u32| {
        context
            .step("before", number, async |number, _| Ok(number))
            .await?;
        match number % 2 {
            0 => context.sleep("a week", WEEK).await?,
            _ => drop(context.approval("manager", "Go on?").await?),
        }
        Ok(())
    };
    let function = Worker::new(Engine::open(store).await.unwrap())
        .register("idle@1", function)
        .unwrap();
    let mut waiting = JoinSet::new();
    for number in 0..RUNS {
        let run = function.start(&number.to_string(), &number).await.unwrap();
        assert!(matches!(run.at_rest().await.unwrap(), Status::Waiting(_)));
        waiting.spawn(async move { run.result::<()>().await });
    }
    tokio::time::sleep(Duration::from_secs(3)).await;
    let before = time_on_a_core();
    tokio::time::sleep(WATCHED).await;
    println!(
        "{} {}",
        time_on_a_core().saturating_sub(before).div_duration_f64(WATCHED),
        measure::peak_kib()
    );
}

#[tokio::main]
async fn main() {
    if let [_, _, store] = &std::env::args().collect::<Vec<_>>()[..] {
        return measure(store).await;
    }
    let (folder, server) = (
        measure::scratch(),
        gatefold_test_support::postgres::Server::start(),
    );
    println!("store       % of a core  peak MiB");
    for (name, store) in [
        ("local", folder.path().to_str().unwrap()),
        ("PostgreSQL", &server.url("")),
    ] {
        let [share, kib] = measure::figures_of_child(&["measure", store]);
        println!("{name:<11} {:>11.4} {:>9.1}", 100.0 * share, kib / 1024.0);
    }
}
