//! One page of a run's timeline.

use gatefold::Entry;
use gatefold::internal::Run;
use gatefold_core::{Cause, Decision, Ending, Fact, Hash, Observation, RunId};
use serde::Serialize;

use super::{Badge, Content, Tone, View};
use crate::Result;
use crate::context::Project;
use crate::views::timeline::{EventFormatter, main_text};

pub(super) const PAGE_EVENTS: u64 = 200;

#[derive(Serialize)]
struct Row<'e> {
    event: &'e Entry,
    label: String,
    words: String,
    tone: Tone,
    text: Option<Hash>,
    is_markdown: bool,
    /// The line of the text that a gate has read, counted from 1.
    line: Option<u32>,
}

/// Needs only this page and the one before it, which has the start of most calls and waits that end here. They are read from
/// the store unless the whole `history` is at hand.
pub(super) async fn view(
    project: &Project,
    id: &RunId,
    page: u64,
    history: Option<&[Entry]>,
) -> Result<Content> {
    let before = page.saturating_mul(PAGE_EVENTS);
    let (after, last) = (
        before.saturating_sub(PAGE_EVENTS),
        before.saturating_add(PAGE_EVENTS),
    );
    let entries = match history {
        Some(history) => {
            let up_to = |seq| history.partition_point(|entry| entry.head.seq <= seq);
            history[up_to(after)..up_to(last)].to_vec()
        }
        None => read(project, id, after, last).await?,
    };
    let mut formatter = EventFormatter::new(project, id.clone());
    let (mut rows, mut ending) = (Vec::new(), None);
    for entry in &entries {
        let fact = &entry.event.fact;
        if let Fact::Observed(observation) = fact {
            ending = if let Observation::CallEnded { ending, .. } = observation {
                Some(ending)
            } else {
                None
            };
        }
        let Some(sentence) = formatter.sentence(entry).filter(|_| entry.head.seq > before) else {
            continue;
        };
        let is_prompt = matches!(
            fact,
            Fact::Decided(Decision::CallStarted { .. } | Decision::CallOffered { .. })
        );
        rows.push(Row {
            event: entry,
            label: sentence.at.as_ref().map(|at| at.label()).unwrap_or_default(),
            words: formatter.in_full(&sentence).await?,
            tone: match fact {
                Fact::Decided(Decision::OutcomeReached { outcome, .. }) => Badge::of(outcome).tone,
                Fact::Decided(Decision::WaitOpened { .. })
                | Fact::Observed(Observation::PersonResponded { .. }) => Tone::Waiting,
                _ => Tone::Idle,
            },
            text: main_text(fact),
            is_markdown: !is_prompt && matches!(ending, None | Some(Ending::Replied { .. })),
            line: verdict_line(fact, ending),
        });
    }
    let texts = rows
        .iter()
        .filter_map(|row| Some(View::of_text(row.text?, row.is_markdown)));
    Ok(Content::new(&rows, texts.chain([View::Diagram(page)])))
}

/// The events after number `after`, up to number `last`.
async fn read(project: &Project, id: &RunId, mut after: u64, last: u64) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    while after < last
        && let page = project.engine.entries(id, after).await?
        && let Some(end) = page.last()
    {
        after = end.head.seq;
        entries.extend(page.into_iter().take_while(|entry| entry.head.seq <= last));
    }
    Ok(entries)
}

/// A gate counts lines in one plain reply, so the line is known only where that is the whole text.
fn verdict_line(fact: &Fact, ending: Option<&Ending>) -> Option<u32> {
    match (fact, ending?) {
        (
            Fact::Decided(Decision::OutcomeReached { outcome, .. }),
            Ending::Replied { replies, output, .. },
        ) if let Cause::Marker { line } = outcome.cause
            && (replies.len() > 1 || replies.first() == Some(output)) =>
        {
            Some(line)
        }
        _ => None,
    }
}

pub(super) fn pages_of(run: &Run) -> impl Iterator<Item = View> + use<> {
    (0..run.head.seq.div_ceil(PAGE_EVENTS)).map(View::Events)
}
