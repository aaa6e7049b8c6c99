//! The inbox, and the list of all runs. Both read the store's index, and load only the runs that they show.

use std::collections::BTreeMap;

use gatefold::internal::Run;
use gatefold::{Listing, RunState};
use gatefold_core::{RunId, Time, WaitKind, outcome};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::run::RunView;
use super::{Reader, Views};
use crate::Result;
use crate::context::Project;
use crate::text::truncate;

const PAGE_RUNS: usize = 50;
/// A request ends after this many runs, so that a search shows its first results soon.
const MOST_SCANNED: usize = 2000;
const WAITS_IN_INBOX: usize = 3;

/// The start of each run's goal in lower case, by the run's id and start.
pub(super) type Goals = Mutex<BTreeMap<(RunId, Time), String>>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Query {
    show: Filter,
    /// Each must be in the run's id, mode or goal.
    words: String,
    mode: Option<String>,
    /// The `next` of the page before.
    after: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Filter {
    #[default]
    All,
    /// The runs that go on only once a person acts.
    Inbox,
    Unfinished,
    Done,
    /// Those that have failed, or whose mode has returned something else.
    NotDone,
    Cancelled,
}

#[derive(Serialize)]
pub struct RunList {
    runs: Vec<Value>,
    next: Option<String>,
}

impl Filter {
    fn states(self) -> &'static [RunState] {
        match self {
            Self::All => &[],
            Self::Inbox | Self::Unfinished => &[
                RunState::Queued,
                RunState::Running,
                RunState::Waiting,
                RunState::Stalled,
            ],
            Self::Done => &[RunState::Completed],
            Self::NotDone => &[RunState::Completed, RunState::Failed],
            Self::Cancelled => &[RunState::Cancelled],
        }
    }

    fn admits(self, listing: &Listing) -> bool {
        let is_done =
            listing.state == RunState::Completed && listing.outcome.as_deref() == Some(outcome::DONE);
        !matches!((self, is_done), (Self::Done, false) | (Self::NotDone, true))
    }
}

impl Views {
    /// The newest first.
    pub async fn runs(&self, project: &Project, query: &Query) -> Result<RunList> {
        let mut list = RunList {
            runs: Vec::new(),
            next: query.after.clone(),
        };
        for _ in 0..MOST_SCANNED / PAGE_RUNS {
            let mut find = query
                .show
                .states()
                .iter()
                .fold(project.engine.find().limit(PAGE_RUNS), |find, state| {
                    find.state(*state)
                });
            if let Some(mode) = &query.mode {
                find = find.of(mode);
            }
            if let Some(after) = &list.next {
                find = find.after(after)?;
            }
            let page = find.await?;
            for (id, listing) in page.runs {
                if query.show.admits(&listing) && self.has_words(project, &id, &listing, &query.words).await {
                    list.runs.extend(row(project, id, query.show).await);
                }
            }
            list.next = page.next;
            if list.next.is_none() || list.runs.len() >= PAGE_RUNS {
                break;
            }
        }
        Ok(list)
    }

    async fn has_words(&self, project: &Project, id: &RunId, listing: &Listing, words: &str) -> bool {
        let (words, names) = (
            words.to_lowercase(),
            format!("{id} {}", listing.workflow).to_lowercase(),
        );
        let missing = Vec::from_iter(words.split_whitespace().filter(|word| !names.contains(word)));
        if missing.is_empty() {
            return true;
        }
        let (mut goals, key) = (self.goals.lock().await, (id.clone(), listing.started));
        if !goals.contains_key(&key)
            && let Ok(goal) = goal_of(project, id).await
        {
            goals.insert(key.clone(), truncate(&goal, 2000).to_lowercase());
        }
        goals
            .get(&key)
            .is_some_and(|goal| missing.iter().all(|word| goal.contains(word)))
    }
}

async fn goal_of(project: &Project, id: &RunId) -> Result<String> {
    let mut run = Run::unread(id.clone());
    project.engine.advance(&mut run).await?;
    project.text(id, run.state.goal).await
}

/// A run that cannot be read does not hide the others.
async fn row(project: &Project, id: RunId, filter: Filter) -> Option<Value> {
    let mut view = match RunView::load(project, &id, Reader::User).await {
        Ok(view) => view,
        Err(error) => return Some(json!({ "run": id, "error": error.cause })),
    };
    view.waits.retain(|card| {
        !matches!(
            card.wait.kind,
            WaitKind::Sleep | WaitKind::Signal | WaitKind::Child
        )
    });
    if filter == Filter::Inbox && view.waits.is_empty() && !view.actions.contains(&"resume") {
        return None;
    }
    view.wait_count = view.waits.len();
    view.waits.truncate(if filter == Filter::Inbox {
        WAITS_IN_INBOX
    } else {
        0
    });
    view.goal = truncate(&view.goal, 300);
    Some(json!(view))
}
