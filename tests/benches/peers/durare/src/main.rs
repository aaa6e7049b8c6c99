//! durare on SQLite, with a sync for each commit.
//!
//! Its last five arguments are `FOLDER RUNS STEPS HANG_AT new|again`. It makes so many runs at once, each of so many steps
//! that return 1 KiB. It prints `took SECONDS`, or `reached` in step HANG_AT, and waits to be killed.

#[path = "../../work.rs"]
mod work;

use std::future::pending;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use durare::{DurableContext, DurableEngine, SqliteProvider, WorkflowOptions};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use tokio::task::JoinSet;
use work::work;

type Done<T> = Result<T, Box<dyn std::error::Error>>;

/// As in the pool that durare makes by itself.
const CONNECTIONS: u32 = 5;

/// `SqliteProvider::connect` sets `synchronous=NORMAL`, under which a power cut can lose steps that have ended.
async fn synced_store(folder: &str) -> Done<SqliteProvider> {
    let options = SqliteConnectOptions::new()
        .filename(Path::new(folder).join("db"))
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full);
    let pool = SqlitePoolOptions::new()
        .max_connections(CONNECTIONS)
        .connect_with(options)
        .await?;
    Ok(SqliteProvider::from_pool(pool))
}

#[tokio::main]
async fn main() -> Done<()> {
    let [_, .., folder, runs, steps, hang_at, when] = &Vec::from_iter(std::env::args())[..] else {
        return Err("give FOLDER RUNS STEPS HANG_AT new|again".into());
    };
    let (runs, steps, hang_at): (u32, u32, u32) = (runs.parse()?, steps.parse()?, hang_at.parse()?);
    let is_restart = when == "again";

    let mut builder = DurableEngine::builder(Arc::new(synced_store(folder).await?));
    // Without a version it hashes its own executable, which would count against its restart.
    builder
        .app_version("1")
        .register("steps", move |context: DurableContext, steps: u32| async move {
            for number in 0..steps {
                context.step("step", || work(number, hang_at)).await?;
            }
            Ok(steps)
        });
    let engine = Arc::new(builder.build().await?);
    engine.recover().await?;

    let began = Instant::now();
    let run = |number: u32| {
        let (engine, id) = (engine.clone(), number.to_string());
        async move {
            let handle = if is_restart {
                engine.retrieve_workflow::<u32>(&id).await?
            } else {
                engine.start("steps", steps, WorkflowOptions::with_id(id)).await?
            };
            handle.result().await
        }
    };
    for result in JoinSet::from_iter((0..runs).map(run)).join_all().await {
        assert_eq!(result?, steps);
    }
    println!("took {}", began.elapsed().as_secs_f64());
    pending().await
}
