//! How many steps one PostgreSQL server records, against the one-row transactions that it commits and against the
//! `dbos` crate.
//!
//! A step returns 1 KiB of new text. The server and all the workers share this machine's cores.

#![allow(clippy::print_stdout)]

use std::time::Instant;

use gatefold::{Context, Engine, Worker};
use gatefold_test_support::measure;
use gatefold_test_support::measure::median;
use gatefold_test_support::postgres::Server;

const REPEATS: usize = 5;
/// Processes, runs at once in each, and steps in each run.
const CASES: [(usize, u16, u32); 5] = [
    (1, 1, 2000),
    (1, 16, 300),
    (1, 128, 100),
    (3, 128, 40),
    (12, 32, 40),
];

/// Prints the seconds that its runs took, and its peak memory in KiB.
#[tokio::main(flavor = "current_thread")]
async fn work(url: &str, runs: u16, steps: u32) {
    let worker = Worker::with_capacity(Engine::open(url).await.unwrap(), runs + 1);
    let function = async |context: Context, steps: u32| {
        for number in 0..steps {
            context
                .step("step", number, async |_, _| Ok(measure::random_kib()))
                .await?;
        }
        Ok(())
    };
    let (function, began) = (worker.register("steps@1", function).unwrap(), Instant::now());
    let run = |_| {
        let function = function.clone();
        async move {
            function
                .start(&fastrand::u64(..).to_string(), &steps)
                .await?
                .result::<()>()
                .await
        }
    };
    tokio::task::JoinSet::from_iter((0..runs).map(run))
        .join_all()
        .await
        .into_iter()
        .for_each(Result::unwrap);
    println!("{} {}", began.elapsed().as_secs_f64(), measure::peak_kib());
}

fn steps_a_second(server: &Server, (processes, runs, steps): (usize, u16, u32)) -> f64 {
    let began = Instant::now();
    std::thread::scope(|scope| {
        for _ in 0..processes {
            scope.spawn(|| {
                measure::figures_of_child(&[&server.url(""), &runs.to_string(), &steps.to_string()])
            });
        }
    });
    processes as f64 * f64::from(runs) * f64::from(steps) / began.elapsed().as_secs_f64()
}

fn inserts_a_second(server: &Server) -> f64 {
    let script = "echo \"INSERT INTO floor (text) VALUES (repeat('x', 1024))\" >insert.sql";
    let report = server.shell(&format!(
        "{script}; pgbench -n -M prepared -f insert.sql -t 3000 '{}'",
        server.url("")
    ));
    report
        .split("tps = ")
        .nth(1)
        .unwrap()
        .split(' ')
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

/// Only the runs are timed, and neither program's start.
fn compare_with_dbos(server: &Server) {
    let dbos = measure::rust_peer("dbos");
    for (runs, steps) in [(1, 2000), (64, 100)] {
        let arguments = [server.url(""), runs.to_string(), steps.to_string()];
        let arguments = arguments.each_ref().map(String::as_str);
        let of_dbos = || {
            measure::timed(&server.file(""), dbos.to_str().unwrap(), &arguments, "")
                .1
                .trim()
                .parse::<f64>()
                .unwrap()
        };
        let pairs =
            Vec::from_iter((0..REPEATS).map(|_| (measure::figures_of_child(&arguments)[0], of_dbos())));
        let rate = |seconds: f64| f64::from(runs * steps) / seconds;
        println!(
            "{runs} at once: {:.0} steps/s against {:.0} of dbos, which is {:.2} times as many",
            median(pairs.iter().map(|(own, _)| rate(*own))),
            median(pairs.iter().map(|(_, peer)| rate(*peer))),
            median(pairs.iter().map(|(own, peer)| peer / own)),
        );
    }
}

fn compare() {
    let server = Server::start();
    server.sql("CREATE TABLE floor (id bigserial PRIMARY KEY, text text)");
    let repeat = |_| {
        (
            inserts_a_second(&server),
            CASES.map(|case| steps_a_second(&server, case)),
        )
    };
    let repeats: Vec<_> = (0..REPEATS).map(repeat).collect();
    println!(
        "one client inserts {:.0} rows a second",
        median(repeats.iter().map(|(floor, _)| *floor))
    );
    println!("processes  runs in each  steps/s  against the inserts");
    for (case, (processes, runs, _)) in CASES.into_iter().enumerate() {
        let rate = median(repeats.iter().map(|(_, rates)| rates[case]));
        println!(
            "{processes:>9} {runs:>13} {rate:>8.0} {:>20.2}",
            median(repeats.iter().map(|(floor, rates)| rates[case] / floor))
        );
    }
    let tables = "SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relkind = 'r' AND relnamespace = 'gatefold'::regnamespace";
    println!(
        "bytes a step, with indexes: {}",
        server.sql(&format!(
            "SELECT round(({tables}) / count(*)) FROM gatefold.commits"
        ))
    );
    compare_with_dbos(&server);
}

fn main() {
    match &Vec::from_iter(std::env::args())[..] {
        [_, url, runs, steps] => work(url, runs.parse().unwrap(), steps.parse().unwrap()),
        _ => measure::offline(&["dbos"], compare),
    }
}
