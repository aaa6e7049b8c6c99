//! The routes that the page uses. They are no interface for other programs, which have `--json`.

use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use gatefold_core::{Hash, Response, RunId, WaitId};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;

use super::view::{self, View};
use crate::commands::{respond, runs};
use crate::failure::Failure;
use crate::session::{Session, refuse_inside_call};

pub(crate) struct Server {
    pub(crate) token: String,
    session: Mutex<Session>,
}

type Shared = State<Arc<Server>>;

impl IntoResponse for Failure {
    fn into_response(self) -> axum::response::Response {
        (StatusCode::CONFLICT, self.in_words()).into_response()
    }
}

impl Server {
    pub(crate) fn new(session: Session) -> Result<Self, Failure> {
        let mut secret = Hash::default();
        getrandom::fill(&mut secret.0)
            .map_err(|error| Failure::refused(format!("no token could be made: {error}"), "try again"))?;
        Ok(Self { token: format!("{secret:.32}"), session: Mutex::new(session) })
    }

    pub(crate) fn routes(self) -> Router {
        let guard = middleware::from_fn_with_state(Hash::of(self.token.as_bytes()), super::guard::guard);
        Router::new()
            .route("/", get(async || Html(super::page(&Value::Null))))
            .route("/runs", get(list))
            .route("/runs/{run}", get(view))
            .route("/runs/{run}/texts/{hash}", get(text))
            .route("/runs/{run}/diffs/{from}/{to}", get(diff))
            .route("/runs/{run}/waits/{wait}", post(respond))
            .route("/runs/{run}/resume", post(resume))
            .fallback(async || StatusCode::NOT_FOUND)
            .layer(guard)
            .with_state(Arc::new(self))
    }

    /// The first run may begin after the server has.
    async fn session(&self) -> Result<Session, Failure> {
        let mut session = self.session.lock().await;
        *session = session.clone().with_store_if_any().await?;
        Ok(session.clone())
    }
}

async fn list(State(server): Shared) -> Result<Json<Vec<Value>>, Failure> {
    Ok(Json(runs::as_objects(&server.session().await?).await?))
}

#[derive(Deserialize)]
struct After {
    #[serde(default)]
    after: u64,
}

async fn view(
    State(server): Shared,
    Path(run): Path<RunId>,
    Query(After { after }): Query<After>,
) -> Result<Json<View>, Failure> {
    Ok(Json(View::of(&server.session().await?, &run, after).await?))
}

async fn text(State(server): Shared, Path((run, hash)): Path<(RunId, Hash)>) -> Result<String, Failure> {
    server.session().await?.text(&run, hash).await
}

async fn diff(
    State(server): Shared,
    Path((run, from, to)): Path<(RunId, String, String)>,
) -> Result<String, Failure> {
    view::diff(&server.session().await?, &run, &from, &to).await
}

#[derive(Deserialize)]
struct Given {
    response: Response,
    text: String,
}

async fn respond(
    State(server): Shared,
    Path((run, wait)): Path<(RunId, String)>,
    Json(given): Json<Given>,
) -> Result<(), Failure> {
    refuse_inside_call()?;
    let session = server.session().await?;
    let wait: WaitId = wait.parse().map_err(|error| Failure::usage(error, "load the page again"))?;
    let text = Some(given.text).filter(|text| !text.trim().is_empty());
    respond::check_reason(&given.response, text.as_deref())?;
    let run = session.engine.load(&run).await?;
    respond::record(&session, &run, &[wait], session.person(None), given.response, text).await.map(drop)
}

/// The driver is a process of its own, and outlives the server.
async fn resume(State(server): Shared, Path(run): Path<RunId>) -> Result<(), Failure> {
    let session = server.session().await?;
    if session.file.is_some() {
        return Err(Failure::refused("an exported run can only be read", "import it first"));
    }
    let mut command = tokio::process::Command::from(session.another_process()?);
    command.args(["resume", run.as_str(), "--detach"]);
    let ended = command.stdin(std::process::Stdio::null()).output().await?;
    match String::from_utf8_lossy(&ended.stderr).split_once("error: ").filter(|_| !ended.status.success()) {
        Some((_, why)) => Err(Failure::refused(why.trim_end(), "then press Resume again")),
        None => Ok(()),
    }
}
