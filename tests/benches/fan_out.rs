//! What a fan-out of 10,000 items costs against one of 1,000, in time and in memory.
//!
//! Each run is a process of its own, so that its peak memory is its own. An item is an in-process call that returns
//! 1 KiB, through the local store.

#![allow(clippy::print_stdout)]

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use gatefold::internal::{NewRun, NoWorkspace};
use gatefold::{BoxError, Call, CallResult, CancellationToken, Engine, Executor, Report};
use gatefold_core::Failure;
use gatefold_store::LocalStore;
use gatefold_test_support::measure;

const REPEATS: usize = 7;
const SIZES: [u32; 3] = [0, 1_000, 10_000];
const CASES: [&str; 3] = [
    "an agent for each item",
    "a nested mode for each item",
    "every item fails and waits",
];
const CALL: &str = r#"agent = "worker", tools = "read", attempts = 1, prompt = "Do {{ item }}.""#;

struct Worker {
    fails: bool,
}

#[async_trait]
impl Executor for Worker {
    async fn execute(&self, call: &Call, _: CancellationToken) -> Result<Report, BoxError> {
        let text = format!("{:x<1024}", call.item.as_deref().unwrap());
        Ok(if self.fails {
            Report::failed(Failure::Error, text)
        } else {
            Report::new(CallResult::Reply(text))
        })
    }
}

/// Prints the seconds that it took, and the process's peak memory in KiB.
async fn run(case: usize, items: u32) {
    let folder = measure::scratch();
    let body = if case == 1 { r#"mode = "inner""# } else { CALL };
    for (name, keys) in [
        ("outer", format!(r#"for_each = "inputs.items", {body}"#)),
        ("inner", CALL.to_owned()),
    ] {
        let mode =
            format!("format = 1\nname = '{name}'\ninputs.items = []\nphase = [{{ name = 'a', {keys} }}]");
        std::fs::write(folder.path().join(name).with_extension("toml"), mode).unwrap();
    }
    let engine = Engine::new(Arc::new(
        LocalStore::open(folder.path().join("store")).await.unwrap(),
    ));
    let workflow = gatefold::modes::load(
        folder.path().join("outer.toml").to_str().unwrap(),
        engine.limits(),
    )
    .unwrap();
    let began = Instant::now();
    let mut new = NewRun::new("r".parse().unwrap(), Arc::new(workflow), "goal");
    new.inputs
        .insert("items".into(), format!("{:?}", Vec::from_iter(0..items)));
    let driver = engine.start(new).await.unwrap();
    let run = driver
        .drive(
            Arc::new(Worker { fails: case == 2 }),
            &NoWorkspace,
            CancellationToken::new(),
        )
        .await
        .unwrap();
    let took = began.elapsed().as_secs_f64();
    assert_eq!(
        (run.state.usage.agent_attempts, run.state.waits.len()),
        (items.into(), if case == 2 { items as usize } else { 0 })
    );
    println!("{took} {}", measure::peak_kib());
}

fn main() {
    if let [_, case, items] = &std::env::args()
        .skip_while(|word| word != "--only")
        .collect::<Vec<_>>()[..]
    {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        return runtime.block_on(run(case.parse().unwrap(), items.parse().unwrap()));
    }
    println!(
        "{:<30}{:>8}{:>8}{:>24}{:>10}{:>8}",
        "10,000 items against 1,000", "time", "memory", "memory above no items", "seconds", "MiB"
    );
    for (case, name) in CASES.iter().enumerate() {
        let repeats: Vec<_> = (0..REPEATS)
            .map(|_| {
                SIZES.map(|items| {
                    measure::figures_of_child(&["--only", &case.to_string(), &items.to_string()])
                })
            })
            .collect();
        let median = |figure: fn(&[[f64; 2]; 3]) -> f64| measure::median(repeats.iter().map(figure));
        println!(
            "{name:<30}{:>8.1}{:>8.1}{:>24.1}{:>10.1}{:>8.0}",
            median(|[_, small, large]| large[0] / small[0]),
            median(|[_, small, large]| large[1] / small[1]),
            median(|[none, small, large]| (large[1] - none[1]) / (small[1] - none[1])),
            median(|[.., large]| large[0]),
            median(|[.., large]| large[1] / 1024.0),
        );
    }
}
