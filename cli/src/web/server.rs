//! The routes that the page uses. They are no interface for other programs, which have `--json`.

use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use gatefold::internal::WaitSelector;
use gatefold_core::{Hash, Response, RunId, WaitId};
use gatefold_project::context::{Person, Project};
use gatefold_project::ops::drive::detach::hand_over;
use gatefold_project::ops::respond::{RespondRequest, respond};
use gatefold_project::ops::resume::{ResumeRequest, Resumed, resume};
use gatefold_project::views::page;
use gatefold_project::views::page::PageView;
use gatefold_project::views::status::StatusView;
use gatefold_project::{Error, Result};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;

pub(crate) struct Server {
    pub(crate) token: String,
    project: Mutex<Project>,
}

type Shared = State<Arc<Server>>;

/// An error as the page shows it.
struct Refused(Error);

impl<E: Into<Error>> From<E> for Refused {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> axum::response::Response {
        (StatusCode::CONFLICT, self.0.describe()).into_response()
    }
}

impl Server {
    pub(crate) fn new(project: Project) -> Result<Self> {
        let mut secret = Hash::default();
        getrandom::fill(&mut secret.0)
            .map_err(|error| Error::refused(format!("no token could be made: {error}"), "try again"))?;
        Ok(Self {
            token: format!("{secret:.32}"),
            project: Mutex::new(project),
        })
    }

    pub(crate) fn routes(self) -> Router {
        let guard = middleware::from_fn_with_state(Hash::of(self.token.as_bytes()), super::guard::guard);
        Router::new()
            .route("/", get(async || Html(super::html(&Value::Null))))
            .route("/runs", get(list))
            .route("/runs/{run}", get(view))
            .route("/runs/{run}/texts/{hash}", get(text))
            .route("/runs/{run}/diffs/{from}/{to}", get(diff))
            .route("/runs/{run}/waits/{wait}", post(respond_to_wait))
            .route("/runs/{run}/resume", post(resume_run))
            .fallback(async || StatusCode::NOT_FOUND)
            .layer(guard)
            .with_state(Arc::new(self))
    }

    /// The project, reopened if its store was created after the server started.
    async fn project(&self) -> Result<Project> {
        let mut project = self.project.lock().await;
        *project = project.clone().refreshed().await?;
        Ok(project.clone())
    }
}

async fn list(State(server): Shared) -> Result<Json<Vec<Value>>, Refused> {
    Ok(Json(StatusView::all_as_json(&server.project().await?).await?))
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
) -> Result<Json<PageView>, Refused> {
    Ok(Json(PageView::of(&server.project().await?, &run, after).await?))
}

async fn text(State(server): Shared, Path((run, hash)): Path<(RunId, Hash)>) -> Result<String, Refused> {
    Ok(server.project().await?.text(&run, hash).await?)
}

async fn diff(
    State(server): Shared,
    Path((run, from, to)): Path<(RunId, String, String)>,
) -> Result<String, Refused> {
    Ok(page::diff(&server.project().await?, &run, &from, &to).await?)
}

#[derive(Deserialize)]
struct Given {
    response: Response,
    text: String,
}

async fn respond_to_wait(
    State(server): Shared,
    Path((run, wait)): Path<(RunId, String)>,
    Json(given): Json<Given>,
) -> Result<(), Refused> {
    let person = Person::identify(None)?;
    let project = server.project().await?;
    let wait: WaitId = wait
        .parse()
        .map_err(|error| Error::usage(error, "load the page again"))?;
    let text = Some(given.text).filter(|text| !text.trim().is_empty());
    let run = project.engine.load(&run).await?;
    let request = RespondRequest {
        selector: WaitSelector::Id(wait),
        response: given.response,
        text,
    };
    respond(&project, &person, &run, request).await?;
    Ok(())
}

/// The driver is a process of its own, and outlives the server.
async fn resume_run(State(server): Shared, Path(run): Path<RunId>) -> Result<(), Refused> {
    let project = server.project().await?;
    if project.file.is_some() {
        return Err(Error::refused("an exported run can only be read", "import it first").into());
    }
    let person = Person::identify(None)?;
    let run = project.engine.load(&run).await?;
    let resumed = async {
        match resume(&project, &person, &run, &ResumeRequest::default()).await? {
            Resumed::Leased(leased) if leased.has_work(&project) => hand_over(&project, *leased).await,
            Resumed::Leased(_) | Resumed::Released | Resumed::Unchanged => Ok(()),
        }
    };
    Ok(resumed.await.map_err(|error| {
        error
            .with_store_flag(project.store.flag.as_deref())
            .then("press Resume again")
    })?)
}
