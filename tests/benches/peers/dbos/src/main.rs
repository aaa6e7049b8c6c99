//! The `dbos` crate on PostgreSQL.
//!
//! Its arguments are `URL RUNS STEPS`. It makes so many runs at once, each of so many steps that return 1 KiB, and prints
//! the seconds that they took.

use std::time::Instant;

use dbos::{Config, DBOS};
use tokio::task::JoinSet;

async fn steps(count: u32) -> dbos::Result<u32> {
    for _ in 0..count {
        let text = || async {
            Ok(String::from_iter(
                std::iter::repeat_with(fastrand::alphabetic).take(1024),
            ))
        };
        dbos::step("step", text).await?;
    }
    Ok(count)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, url, runs, count] = &Vec::from_iter(std::env::args())[..] else {
        return Err("give URL RUNS STEPS".into());
    };
    let (runs, count): (u32, u32) = (runs.parse()?, count.parse()?);
    let dbos = DBOS::new(Config {
        app_version: Some("1".to_owned()),
        ..Config::new("bench", url)
    });
    let workflow = dbos.register_workflow("steps", steps)?;
    dbos.launch().await?;

    let began = Instant::now();
    let run = |_| {
        let workflow = workflow.clone();
        async move { workflow.run(count).await }
    };
    for result in JoinSet::from_iter((0..runs).map(run)).join_all().await {
        assert_eq!(result?, count);
    }
    println!("{}", began.elapsed().as_secs_f64());
    Ok(())
}
