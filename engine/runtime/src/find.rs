//! Listing runs from the store's index.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use gatefold_core::{RunId, Time};
use gatefold_store::{Listing, RunState, Search};

use crate::log::listing::listing_of;
use crate::{Engine, Result};

const DEFAULT_LIMIT: usize = 100;

/// A search for runs. Await it for a page of them, newest first.
#[must_use = "it does nothing until it is awaited"]
#[derive(Clone)]
pub struct Find {
    engine: Engine,
    pub(crate) search: Search,
}

/// Some of the runs that a search has found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Page {
    /// Each run's id, with its summary.
    pub runs: Vec<(RunId, Listing)>,
    /// Pass this to [`Find::after`] for the next page. None if there is none.
    pub next: Option<String>,
}

impl Engine {
    /// Searches the runs without reading their logs.
    pub fn find(&self) -> Find {
        Find {
            engine: self.clone(),
            search: Search {
                limit: DEFAULT_LIMIT,
                ..Search::default()
            },
        }
    }
}

impl Find {
    /// Only the runs of this `name`, or of this `name@version`.
    pub fn of(mut self, workflow: &str) -> Self {
        self.search.workflow = Some(workflow.to_owned());
        self
    }

    /// Only the runs in this state, or in another that is given this way.
    pub fn state(mut self, state: RunState) -> Self {
        self.search.states.push(state);
        self
    }

    /// Only the runs with this [label](crate::Start::label).
    pub fn label(mut self, name: &str, value: &str) -> Self {
        self.search.labels.insert(name.to_owned(), value.to_owned());
        self
    }

    /// Only the runs that were started at or after this time.
    pub fn since(mut self, time: Time) -> Self {
        self.search.since = Some(time);
        self
    }

    /// Leaves out child runs.
    pub fn without_children(mut self) -> Self {
        self.search.without_children = true;
        self
    }

    /// The most runs on a page. The default is 100.
    pub fn limit(mut self, runs: usize) -> Self {
        self.search.limit = runs.max(1);
        self
    }

    /// Goes on from [`Page::next`].
    pub fn after(mut self, next: &str) -> Result<Self> {
        let parsed = next
            .split_once('.')
            .and_then(|(time, run)| Some((Time(time.parse().ok()?), run.parse().ok()?)));
        self.search.after =
            Some(parsed.ok_or_else(|| crate::Error::Name(format!("{next:?} is not the `next` of a page")))?);
        Ok(self)
    }

    async fn page(self) -> Result<Page> {
        let Self { engine, mut search } = self;
        let limit = search.limit;
        let mut runs = Vec::new();
        loop {
            search.limit = limit - runs.len();
            let hits = engine.store().search(search.clone()).await?;
            let is_last = hits.len() < search.limit;
            for (id, listing) in hits {
                search.after = Some((
                    listing
                        .as_ref()
                        .map(|listing| listing.started)
                        .unwrap_or_default(),
                    id.clone(),
                ));
                // A run that an older version wrote has only its log.
                let listing = match listing {
                    Some(listing) => Some(listing),
                    None if id.is_registry() => None,
                    None => {
                        let state = engine.load(&id).await?.state;
                        Some(listing_of(&state, state.due())).filter(|listing| search.matches(listing))
                    }
                };
                runs.extend(listing.map(|listing| (id, listing)));
            }
            if is_last || runs.len() == limit {
                let next = search
                    .after
                    .filter(|_| !is_last)
                    .map(|(time, run)| format!("{}.{run}", time.0));
                return Ok(Page { runs, next });
            }
        }
    }
}

impl IntoFuture for Find {
    type Output = Result<Page>;
    type IntoFuture = BoxFuture<'static, Result<Page>>;

    fn into_future(self) -> Self::IntoFuture {
        self.page().boxed()
    }
}
