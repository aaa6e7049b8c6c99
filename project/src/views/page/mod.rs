//! What the web page shows. The page asks for one small view at a time, so a large run opens as a small one does.

mod cost;
mod diagram;
mod events;
mod evidence;
mod highlight;
mod items;
pub mod list;
pub mod markup;
pub mod patch;
pub mod review;
mod run;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use gatefold_core::{Hash, RunId, WaitId};
use patch::Patch;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard};

use crate::Result;
use crate::context::Project;
use crate::text::printable;
use crate::views::record::Record;
use crate::views::summary::summary;

const CACHED_RECORDS: usize = 2;
const CACHED_PATCHES: usize = 8;

/// The git trees before and after a change.
type Trees = (String, String);
/// The address of a part or a task that has a worktree. None stands for the run's own files.
type WorktreeKey = Option<String>;

/// A view of a run. Each number is that of a page, counted from 0, unless its comment says otherwise.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum View {
    Run,
    Mode,
    /// Of the files that the wait is about, or else of the worktree.
    Review(Option<WaitId>, WorktreeKey),
    Evidence(WorktreeKey),
    Plan(WaitId),
    Files(Trees),
    /// A file's position among the `Files`, and the page.
    Lines(Trees, usize, usize),
    Events(u64),
    Diagram(u64),
    Text(Hash),
    Markdown(Hash),
    /// A text exactly as it is recorded, for editing.
    Source(Hash),
    Items,
    Tasks(usize),
    Artifacts,
    Cost,
    Summary,
}

impl View {
    fn of_text(text: Hash, is_markdown: bool) -> Self {
        if is_markdown {
            Self::Markdown(text)
        } else {
            Self::Text(text)
        }
    }
}

/// A view's content, and the views that the page may go on to from it.
struct Content {
    json: Value,
    links: Vec<View>,
}

impl Content {
    fn new(view: impl Serialize, links: impl IntoIterator<Item = View>) -> Self {
        Self {
            json: json!(view),
            links: links.into_iter().collect(),
        }
    }
}

/// The colour of a run, a phase or a verdict.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Tone {
    Idle,
    Running,
    Waiting,
    Passed,
    Failed,
}

#[derive(Clone, PartialEq, Serialize)]
struct Badge {
    word: String,
    tone: Tone,
}

impl Badge {
    fn new(word: impl ToString, tone: Tone) -> Self {
        Self {
            word: word.to_string(),
            tone,
        }
    }

    fn of(outcome: &gatefold_core::Outcome) -> Self {
        match outcome.cause {
            _ if outcome.overridden => Self::new("overridden", Tone::Waiting),
            gatefold_core::Cause::Condition => Self::new(&outcome.name, Tone::Idle),
            _ if outcome.passed => Self::new(&outcome.name, Tone::Passed),
            _ => Self::new(&outcome.name, Tone::Failed),
        }
    }
}

/// Makes views, and caches what is slow to read.
#[derive(Default)]
pub struct Views {
    /// The most recently used first.
    records: Mutex<VecDeque<Record>>,
    patches: Mutex<VecDeque<(RunId, Trees, Arc<Patch>)>>,
    goals: list::Goals,
}

impl Views {
    pub async fn get(&self, project: &Project, id: &RunId, view: &View) -> Result<Value> {
        Ok(self.content(project, id, view, Reader::User).await?.json)
    }

    /// Every view of the run that the page can reach, for a copy to hand on. One that fails has its reason instead.
    pub async fn all(project: &Project, id: &RunId) -> Result<Vec<(View, Result<Value, String>)>> {
        let views = Self::default();
        let mut open = views
            .content(project, id, &View::Run, Reader::Anybody)
            .await?
            .links;
        open.push(View::Run);
        let (mut seen, mut all) = (BTreeSet::new(), Vec::new());
        let record = views.record(project, id).await?;
        let mut pages = diagram::Pages::of(&record.history);
        for page in 0..record.run.head.seq.div_ceil(events::PAGE_EVENTS) {
            let content = pages.view(page);
            open.extend(content.links);
            seen.insert(View::Diagram(page));
            all.push((View::Diagram(page), Ok(content.json)));
        }
        drop(pages);
        drop(record);
        while let Some(view) = open.pop() {
            if seen.insert(view.clone()) {
                let content = views.content(project, id, &view, Reader::Anybody).await;
                let json = content.map_err(|error| error.cause).map(|content| {
                    open.extend(content.links);
                    content.json
                });
                all.push((view, json));
            }
        }
        Ok(all)
    }

    async fn content(&self, project: &Project, id: &RunId, view: &View, reader: Reader) -> Result<Content> {
        let record = || self.record(project, id);
        let run = || project.engine.load(id);
        Ok(match view {
            View::Run => run::view(project, id, reader).await?,
            View::Mode => diagram::modes(project, &run().await?).await?,
            View::Review(wait, key) => review::view(project, &run().await?, *wait, key).await?,
            View::Evidence(key) => evidence::view(&*record().await?, key)?,
            View::Plan(wait) => evidence::plan(&*record().await?, *wait),
            View::Files(trees) => self.patch(project, id, trees, reader).await?.files(trees),
            View::Lines(trees, file, page) => {
                let (patch, file, page) = (self.patch(project, id, trees, reader).await?, *file, *page);
                Content::new(off_thread(move || patch.lines(file, page)).await?, [])
            }
            View::Events(page) if reader == Reader::Anybody => {
                events::view(project, id, *page, Some(&record().await?.history)).await?
            }
            View::Events(page) => events::view(project, id, *page, None).await?,
            View::Diagram(page) => diagram::Pages::of(&record().await?.history).view(*page),
            View::Text(hash) => Content::new(printable(&project.text(id, *hash).await?), []),
            View::Source(hash) => Content::new(project.text(id, *hash).await?, []),
            View::Markdown(hash) => {
                let text = project.text(id, *hash).await?;
                Content::new(
                    off_thread(move || markup::of_markdown(&text)).await?,
                    [View::Text(*hash)],
                )
            }
            View::Items => items::view(project, &*record().await?).await?,
            View::Tasks(page) => items::tasks(project, &*record().await?, *page).await?,
            View::Artifacts => run::artifacts(&run().await?.state),
            View::Cost => cost::view(project, &*record().await?),
            View::Summary => Content::new(summary(project, id).await?, []),
        })
    }

    /// Reads only the events that are new since the last call.
    async fn record(&self, project: &Project, id: &RunId) -> Result<MappedMutexGuard<'_, Record>> {
        let mut records = self.records.lock().await;
        let position = records.iter().position(|record| record.run.id == *id);
        // It leaves the cache meanwhile, since a request that is dropped would leave it half updated.
        let mut record = position
            .and_then(|position| records.remove(position))
            .unwrap_or_else(|| Record::unread(id));
        if !record.is_of_stored_run(project).await? {
            record = Record::unread(id);
        }
        record.catch_up(project).await?;
        records.push_front(record);
        records.truncate(CACHED_RECORDS);
        Ok(MutexGuard::map(records, |records| &mut records[0]))
    }

    async fn patch(
        &self,
        project: &Project,
        id: &RunId,
        trees: &Trees,
        reader: Reader,
    ) -> Result<Arc<Patch>> {
        let mut patches = self.patches.lock().await;
        if let Some((.., patch)) = patches.iter().find(|(run, own, _)| run == id && own == trees) {
            return Ok(patch.clone());
        }
        let patch = Arc::new(Patch::of(project, id, trees, reader).await?);
        patches.push_front((id.clone(), trees.clone(), patch.clone()));
        patches.truncate(CACHED_PATCHES);
        Ok(patch)
    }
}

/// Who will see a view.
#[derive(Clone, Copy, PartialEq)]
enum Reader {
    User,
    /// A copy has nothing but the log and the diffs, and no diff unless all secrets can be masked in it.
    Anybody,
}

/// Highlighting is slow enough to hold up other requests.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    Ok(tokio::task::spawn_blocking(work)
        .await
        .map_err(std::io::Error::from)?)
}
