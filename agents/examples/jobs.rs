//! A service that takes coding jobs over HTTP. Each waits in a rate-limited queue, is built and reviewed by agents in its
//! own worktree, and then waits for a person. Run it in a git checkout whose `gatefold.toml` names an `agent`:
//!
//! ```sh
//! jobs ../store 127.0.0.1:8080 ../shipped
//! curl -X PUT localhost:8080/jobs/flag --json '"add a --verbose flag"'
//! curl localhost:8080/jobs/flag/progress &
//! curl localhost:8080/jobs/flag
//! curl localhost:8080/jobs/flag/approve --json '"the maintainer"'
//! ```
//!
//! The store may be a `postgres://` URL, which any number of these processes can share. A real service would take the
//! approver's name from its own login.

#![allow(clippy::print_stdout)]

use std::path::PathBuf;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post, put};
use axum::{Json, Router};
use futures_util::TryStreamExt;
use gatefold::{
    BoxError, Context, Engine, Error, Fault, Queue, QueueLimits, RegisteredMode, Status, TaskError,
    TypedFunction, Worker,
};
use gatefold_agents::Agents;
use tokio::signal::unix::{SignalKind, signal};

const STARTS_PER_SECOND: u64 = 3;

async fn job(
    context: Context,
    goal: String,
    build: RegisteredMode,
    shipped: PathBuf,
) -> Result<String, Fault<String>> {
    tell(&context, "building".into()).await?;
    let built = context.mode("build", &build, &goal).await?;
    tell(&context, format!("passed its review as run {}", built.run)).await?;
    let approval = context.approval("ship", &format!("Ship {goal:?}?")).await?;
    let note = format!("{} {}\n", context.run_id(), built.run);
    // A repeated attempt writes the same file again.
    let shipping = context.step("ship", note, async move |note, attempt| {
        Ok(std::fs::write(shipped.join(attempt.idempotency_key()), note)?)
    });
    shipping.await?;
    Ok(format!("shipped, as {} approved", approval.by))
}

async fn tell(context: &Context, news: String) -> Result<(), TaskError> {
    context
        .step("tell", news, async |news, attempt| {
            Ok(attempt.emit("progress", &news).await?)
        })
        .await
}

type App = State<(TypedFunction<String, String, String>, Queue)>;
type Reply<T> = Result<T, (StatusCode, String)>;

async fn add(
    State((jobs, queue)): App,
    Path(id): Path<String>,
    Json(goal): Json<String>,
) -> Reply<StatusCode> {
    jobs.start(&id, &goal).queue(&queue).await.map_err(refused)?;
    Ok(StatusCode::ACCEPTED)
}

async fn status(State((jobs, _)): App, Path(id): Path<String>) -> Reply<Json<Status>> {
    jobs.run(&id)
        .map_err(refused)?
        .status()
        .await
        .map(Json)
        .map_err(refused)
}

async fn progress(State((jobs, _)): App, Path(id): Path<String>) -> Reply<Body> {
    let job = jobs.run(&id).map_err(refused)?;
    job.status().await.map_err(refused)?;
    let news = job.stream::<String>("progress", 0);
    Ok(Body::from_stream(news.map_ok(|item| item.value + "\n")))
}

async fn approve(State((jobs, _)): App, Path(id): Path<String>, Json(by): Json<String>) -> Reply<()> {
    jobs.run(&id)
        .map_err(refused)?
        .approve("ship", &by)
        .await
        .map_err(refused)
}

fn refused(error: Error) -> (StatusCode, String) {
    let code = match error {
        Error::Id(_) | Error::UnknownRun(_) => StatusCode::NOT_FOUND,
        Error::RunExists(_) | Error::NotWaiting(..) | Error::Refused(_) => StatusCode::CONFLICT,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    (code, error.to_string())
}

fn main() -> Result<(), BoxError> {
    gatefold_agents::act_as_helper().unwrap_or_else(serve)
}

#[tokio::main]
async fn serve() -> Result<(), BoxError> {
    let [_, store, address, shipped] = &Vec::from_iter(std::env::args())[..] else {
        return Err(
            "give a store, an address and a folder, such as: ../store 127.0.0.1:8080 ../shipped".into(),
        );
    };
    let shipped = PathBuf::from(shipped);
    std::fs::create_dir_all(&shipped)?;
    let worker = Worker::with_capacity(Engine::open(store).await?, 8);
    let build = Agents::in_project(".").register(&worker, "build@1", "build-review")?;
    let jobs = worker.register_typed("job@1", move |context, goal| {
        job(context, goal, build.clone(), shipped.clone())
    })?;
    let queue = worker.queue(
        "jobs",
        QueueLimits::new().rate(STARTS_PER_SECOND, Duration::from_secs(1)),
    )?;
    worker.recover().await?;

    let routes = Router::new()
        .route("/jobs/{id}", put(add).get(status))
        .route("/jobs/{id}/progress", get(progress))
        .route("/jobs/{id}/approve", post(approve));
    let listener = tokio::net::TcpListener::bind(address).await?;
    let mut terminations = signal(SignalKind::terminate())?;
    println!("listening on {}", listener.local_addr()?);
    // A stream of progress may last for days, so connections are not waited for.
    tokio::select! {
        served = axum::serve(listener, routes.with_state((jobs, queue))) => served?,
        _ = terminations.recv() => {}
    }
    worker.shutdown(Duration::from_secs(10)).await;
    Ok(())
}
