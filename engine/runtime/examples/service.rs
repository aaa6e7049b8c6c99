//! A web service whose refunds wait for a person. Give it a store and an address to listen on:
//!
//! ```sh
//! cargo run --example service -- refunds 127.0.0.1:8080
//! curl -X PUT localhost:8080/refunds/r1 --json 25000
//! curl localhost:8080/refunds/r1
//! curl localhost:8080/refunds/r1/approve --json '"the manager"'
//! ```
//!
//! A real one would take the approver's name from its own login.

#![allow(clippy::print_stdout)]

use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{post, put};
use axum::{Json, Router};
use gatefold::{BoxError, Context, Engine, Error, RegisteredFunction, Status, Worker};
use tokio::signal::unix::{SignalKind, signal};

const THREE_DAYS: Duration = Duration::from_secs(3 * 24 * 60 * 60);

async fn refund(context: Context, cents: u64) -> Result<String, BoxError> {
    let approval = context
        .approval("manager", &format!("Refund {cents} cents?"))
        .within(THREE_DAYS)
        .await?;
    let paying = context.step("pay", cents, async |cents, attempt| {
        println!("paying {cents} cents under the key {}", attempt.idempotency_key());
        Ok(())
    });
    paying.await?;
    Ok(format!("refunded, as {} approved", approval.by))
}

type App = State<(Engine, RegisteredFunction<u64>)>;
type Reply<T> = Result<T, Refused>;

async fn request(
    State((_, refunds)): App,
    Path(id): Path<String>,
    Json(cents): Json<u64>,
) -> Reply<Json<Status>> {
    Ok(Json(refunds.start(&id, &cents).await?.at_rest().await?))
}

async fn status(State((engine, _)): App, Path(id): Path<String>) -> Reply<Json<Status>> {
    Ok(Json(engine.run(&id)?.status().await?))
}

async fn approve(State((engine, _)): App, Path(id): Path<String>, Json(by): Json<String>) -> Reply<String> {
    let run = engine.run(&id)?;
    run.approve("manager", &by).await?;
    Ok(run.result().await?)
}

struct Refused(Error);

impl From<Error> for Refused {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl axum::response::IntoResponse for Refused {
    fn into_response(self) -> axum::response::Response {
        let code = match self.0 {
            Error::Id(_) | Error::UnknownRun(_) => StatusCode::NOT_FOUND,
            Error::RunExists(_) | Error::NotWaiting(..) | Error::Refused(_) => StatusCode::CONFLICT,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (code, self.0.to_string()).into_response()
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let [_, store, address] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("give a store and an address, such as: refunds 127.0.0.1:8080".into());
    };
    let worker = Worker::new(Engine::open(store).await?);
    let refunds = worker.register("refund@1", refund)?;
    worker.recover().await?;

    let routes = Router::new()
        .route("/refunds/{id}", put(request).get(status))
        .route("/refunds/{id}/approve", post(approve));
    let (listener, mut terminations) = (
        tokio::net::TcpListener::bind(address).await?,
        signal(SignalKind::terminate())?,
    );
    println!("listening on {}", listener.local_addr()?);
    let serving = axum::serve(listener, routes.with_state((worker.engine().clone(), refunds)));
    serving
        .with_graceful_shutdown(async move { terminations.recv().await.unwrap_or_default() })
        .await?;
    worker.shutdown(Duration::from_secs(10)).await;
    Ok(())
}
