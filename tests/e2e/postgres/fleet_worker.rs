//! A worker for the test of a fleet. Each attempt at a step adds a line to the file `attempts`.

use std::io::Write;
use std::time::Duration;

use gatefold::{Attempt, BoxError, Context, Engine, StepError, Worker};

async fn add((sum, more): (u64, u64), attempt: Attempt) -> Result<u64, StepError> {
    let line = format!("{}\n", attempt.idempotency_key());
    std::fs::File::options()
        .create(true)
        .append(true)
        .open("attempts")?
        .write_all(line.as_bytes())?;
    tokio::time::sleep(Duration::from_millis(100)).await;
    Ok(sum + more)
}

async fn job(context: Context, number: u64) -> Result<u64, BoxError> {
    let first = context.step("first", (number, 1), add).await?;
    let (left, right) = tokio::try_join!(
        context.step("left", (first, 2), add),
        context.step("right", (0, 3), add)
    )?;
    context.sleep("nap", Duration::from_millis(200)).await?;
    let last = match number % 10 {
        0 => context.child("last", "part@1", &(left + right)).await?,
        _ => context.step("last", (left + right, 4), add).await?,
    };
    Ok(last)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::WARN)
        .with_writer(std::io::stderr)
        .init();
    let worker = Worker::with_capacity(Engine::open(std::env::var("GATEFOLD_STORE")?).await?, 16);
    worker.register("job@1", job)?;
    worker.register("part@1", async |context: Context, sum: u64| {
        Ok(context.step("last", (sum, 4), add).await?)
    })?;
    worker.recover().await?;
    std::future::pending().await
}
