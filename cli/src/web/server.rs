//! The routes that the page uses. They are no interface for other programs, which have `--json`.

use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse};
use axum::routing::get;
use axum::{Json, Router, middleware};
use gatefold_core::{Hash, RunId};
use gatefold_project::context::{Person, Project};
use gatefold_project::ops::act::{ActionRequest, act};
use gatefold_project::views::page::Views;
use gatefold_project::views::page::list::{self, RunList};
use gatefold_project::{Error, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;

pub(crate) struct Server {
    pub(crate) token: String,
    project: Mutex<Project>,
    views: Views,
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
            views: Views::default(),
        })
    }

    pub(crate) fn routes(self) -> Router {
        let guard = middleware::from_fn_with_state(Hash::of(self.token.as_bytes()), super::guard::guard);
        Router::new()
            .route("/", get(async || Html(super::html(&Value::Null))))
            .route("/runs", get(list))
            .route("/runs/{run}", get(view).post(take_action))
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

async fn list(State(server): Shared, Query(query): Query<list::Query>) -> Result<Json<RunList>, Refused> {
    Ok(Json(server.views.runs(&server.project().await?, &query).await?))
}

#[derive(Deserialize)]
struct Asked {
    /// A [`View`](gatefold_project::views::page::View), as JSON.
    view: String,
}

async fn view(
    State(server): Shared,
    Path(run): Path<RunId>,
    Query(asked): Query<Asked>,
) -> Result<Json<Value>, Refused> {
    let view = serde_json::from_str(&asked.view)
        .map_err(|_| Error::usage("the run has no such view", "check the address"))?;
    Ok(Json(
        server.views.get(&server.project().await?, &run, &view).await?,
    ))
}

async fn take_action(
    State(server): Shared,
    Path(run): Path<RunId>,
    Json(request): Json<ActionRequest>,
) -> Result<Json<Value>, Refused> {
    let person = Person::identify(None)?;
    let (sender, remarks) = std::sync::mpsc::channel();
    let project = server
        .project()
        .await?
        .with_remarks(Arc::new(move |remark| _ = sender.send(remark.to_owned())));
    // A task of its own, so that it is finished even if the browser goes away.
    let acting = tokio::spawn(async move {
        let acted = act(&project, &person, &run, &request).await;
        acted.map_err(|error| error.with_store_flag(project.store.flag.as_deref()))
    });
    let acted = acting.await.map_err(std::io::Error::from)??;
    Ok(Json(
        json!({ "acted": acted, "remarks": Vec::from_iter(remarks.try_iter()) }),
    ))
}
