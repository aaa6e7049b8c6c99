//! From an agent's reply to a reading.

use super::Place;
use crate::template::{Purpose, context};
use crate::{Address, Ending, Failure, Gate, Hash, Limits, Reading, State, Texts, Workflow, WorkspaceView};

const BETWEEN_REPLIES: &str = "\n\n---\n\n";

/// Reads an agent's final reply to the visit `at` through the phase's gate.
///
/// `texts` must hold [`texts_for`](crate::texts_for) the visit. The texts that the result names are added to it.
pub fn read_reply(
    workflow: &Workflow,
    state: &State,
    at: &Address,
    reply: &str,
    texts: &mut Texts,
) -> Ending {
    read_replies(workflow, state, at, &[reply], texts)
}

/// As [`read_reply`], for the replies of a wave of agents. They are one call, and pass only if each does.
pub fn read_replies(
    workflow: &Workflow,
    state: &State,
    at: &Address,
    replies: &[&str],
    texts: &mut Texts,
) -> Ending {
    let is_empty =
        |reply: &&str| reply.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}').is_empty();
    let Some((last, before)) = replies.split_last().filter(|_| !replies.iter().any(is_empty)) else {
        return Ending::Failed { failure: Failure::Error, detail: texts.add("the agent's reply was empty") };
    };
    let place = Place::of(workflow, state, at);
    let gated = place.and_then(|place| read_all(workflow, &place, place.phase.gate()?, replies, texts));
    // A repair adds only the verdict. The work is in the reply that it repairs.
    let earlier = place.and_then(|place| texts.get(place.visit.repair.as_ref()?.earlier));
    let above: String = (earlier.iter().flat_map(|earlier| [earlier.as_str().trim_end(), "\n\n"]))
        .chain(before.iter().flat_map(|reply| [reply.trim_end(), BETWEEN_REPLIES]))
        .collect();
    let replies: Vec<Hash> = replies.iter().map(|reply| texts.add(*reply)).collect();
    let output = if above.is_empty() { replies[0] } else { texts.add(above + last) };
    Ending::Replied { replies, output, reading: gated.unwrap_or(Reading::Ungated) }
}

/// The reading that decides. Lines count through all the replies as they are joined.
fn read_all(
    workflow: &Workflow,
    place: &Place,
    gate: &Gate,
    replies: &[&str],
    texts: &Texts,
) -> Option<Reading> {
    let mut above = 0;
    let readings = replies.iter().map(|reply| {
        let offset = u32::try_from(above).unwrap_or(u32::MAX);
        above += reply.trim_end().lines().count() + BETWEEN_REPLIES.lines().count() - 1;
        match gate.read(reply) {
            Reading::Verdict { value, .. }
                if gate.pass.contains(&value) && is_vetoed(workflow, place, reply, texts) =>
            {
                Reading::Vetoed
            }
            Reading::Verdict { value, line } => Reading::Verdict { value, line: line.saturating_add(offset) },
            other => other,
        }
    });
    readings.min_by_key(|reading| match reading {
        Reading::Verdict { value, .. } if gate.pass.contains(value) => 2,
        Reading::Unreadable(_) => 1,
        _ => 0,
    })
}

/// A veto that cannot be evaluated holds.
fn is_vetoed(workflow: &Workflow, place: &Place, reply: &str, texts: &Texts) -> bool {
    let Some(veto) = &place.phase.veto else { return false };
    let values = context(place, &WorkspaceView::default(), texts, Purpose::Veto(reply));
    let held = values.and_then(|values| workflow.templates.render(veto, &values, &Limits::default()));
    !held.is_ok_and(|held| held.is_empty())
}
