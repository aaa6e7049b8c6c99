//! Gatefold with its local store. Like each Rust peer, it is a program of its own, with only the features that it uses.
//!
//! Its last five arguments are `FOLDER RUNS STEPS HANG_AT new|again`, as the benchmark describes.

#[path = "../../work.rs"]
mod work;

use std::future::pending;
use std::time::Instant;

use gatefold::{Context, Engine, Worker};
use tokio::task::JoinSet;
use work::work;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, .., folder, runs, steps, hang_at, _] = &Vec::from_iter(std::env::args())[..] else {
        return Err("give FOLDER RUNS STEPS HANG_AT new|again".into());
    };
    let (runs, steps, hang_at): (u32, u32, u32) = (runs.parse()?, steps.parse()?, hang_at.parse()?);

    let worker = Worker::new(Engine::open(folder).await?);
    let function = worker.register("steps@1", move |context: Context, steps: u32| async move {
        for number in 0..steps {
            context
                .step("step", number, move |number, _| work(number, hang_at))
                .await?;
        }
        Ok(steps)
    })?;
    worker.recover().await?;

    let began = Instant::now();
    let run = |number: u32| {
        let function = function.clone();
        async move {
            function
                .start(&number.to_string(), &steps)
                .await?
                .result::<u32>()
                .await
        }
    };
    for result in JoinSet::from_iter((0..runs).map(run)).join_all().await {
        assert_eq!(result?, steps);
    }
    println!("took {}", began.elapsed().as_secs_f64());
    pending().await
}
