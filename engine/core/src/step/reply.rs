//! Reading an agent's reply through the phase's gate.

use super::context::{Purpose, context};
use crate::visit::VisitContext;
use crate::{
    Address, Ending, Failure, Gate, Hash, Limits, Phase, Reading, State, Text, Texts, Workflow, WorkspaceView,
};

const EMPTY: &str = "the agent's reply was empty";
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
    read_wave(workflow, state, at, &[Ok(reply)], texts)
}

/// Like [`read_reply`], for a wave of agents. A result is `Err` with the reason that its agent failed.
///
/// A wave with a failure cannot pass, but a failing verdict from another agent still counts.
pub fn read_wave(
    workflow: &Workflow,
    state: &State,
    at: &Address,
    results: &[Result<&str, &str>],
    texts: &mut Texts,
) -> Ending {
    let results = results.iter().map(|result| match *result {
        Ok(reply) if is_empty(reply) => Err(EMPTY),
        other => other,
    });
    let replies = Vec::from_iter(results.clone().flatten());
    let Some(why) = results.clone().find_map(Result::err) else {
        return read_replies(workflow, state, at, &replies, texts);
    };
    let passes = |value| {
        workflow
            .phase(state, at)
            .and_then(Phase::gate)
            .is_none_or(|gate| gate.pass.contains(value))
    };
    let others = read_replies(workflow, state, at, &replies, texts);
    match &others {
        Ending::Replied {
            reading: Reading::Verdict { value, .. },
            ..
        } if !passes(value) => others,
        Ending::Replied {
            reading: Reading::Vetoed | Reading::Unreadable(_),
            ..
        } => others,
        _ => {
            let detail = [why]
                .into_iter()
                .chain(replies)
                .collect::<Vec<_>>()
                .join(BETWEEN_REPLIES);
            Ending::Failed {
                failure: Failure::Error,
                detail: texts.add(detail),
            }
        }
    }
}

fn is_empty(reply: &str) -> bool {
    reply
        .trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
        .is_empty()
}

/// Reads a recorded call's replies again. They must be among `texts`.
pub fn read_recorded(
    workflow: &Workflow,
    state: &State,
    at: &Address,
    replies: &[Hash],
    texts: &mut Texts,
) -> Ending {
    let replies = Vec::from_iter(replies.iter().filter_map(|reply| texts.get(*reply).cloned()));
    let replies = Vec::from_iter(replies.iter().map(Text::as_str));
    read_replies(workflow, state, at, &replies, texts)
}

/// Like [`read_reply`], for the replies of a wave of agents. The wave is one call, which passes only if every
/// reply does.
fn read_replies(
    workflow: &Workflow,
    state: &State,
    at: &Address,
    replies: &[&str],
    texts: &mut Texts,
) -> Ending {
    let (last, before) = match replies.split_last() {
        Some(split) if !replies.iter().copied().any(is_empty) => split,
        _ => {
            return Ending::Failed {
                failure: Failure::Error,
                detail: texts.add(EMPTY),
            };
        }
    };
    let visit = VisitContext::of(workflow, state, at);
    if let Some(faults) = visit.and_then(|visit| visit.visit.revision()?.faults_of_reply(last)) {
        let detail = texts.add(format!(
            "The reply does not fit what the agent is to return:{faults}{BETWEEN_REPLIES}{last}"
        ));
        return Ending::Failed {
            failure: Failure::Error,
            detail,
        };
    }
    let is_invented = |cited: &String| !state.records.bundles.contains_key(cited);
    let invents = visit.is_some_and(|visit| visit.phase.rights.is_some() && visit.phase.role().is_some())
        && replies
            .iter()
            .flat_map(|reply| crate::tools::cited(reply))
            .any(|cited| is_invented(&cited));
    let gated = visit.and_then(|visit| read_all(workflow, &visit, visit.phase.gate()?, replies, texts));
    let gated = if invents {
        Some(Reading::Unreadable(crate::Unreadable::UnknownArtifact))
    } else {
        gated
    };
    // A repair adds only the verdict. The work is in the reply that it repairs.
    let earlier = visit.and_then(|visit| texts.get(visit.visit.repair.as_ref()?.earlier));
    let gap = visit
        .and_then(|visit| visit.phase.gate())
        .map_or("\n\n", Gate::before_repair);
    let above: String = (earlier
        .iter()
        .flat_map(|earlier| [earlier.as_str().trim_end(), gap]))
    .chain(
        before
            .iter()
            .flat_map(|reply| [reply.trim_end(), BETWEEN_REPLIES]),
    )
    .collect();
    let replies: Vec<Hash> = replies.iter().map(|reply| texts.add(*reply)).collect();
    let output = if above.is_empty() {
        replies[0]
    } else {
        texts.add(above + last)
    };
    Ending::Replied {
        replies,
        output,
        reading: gated.unwrap_or(Reading::Ungated),
    }
}

/// The deciding reading: a failing one, else an unreadable one, else a pass. Line numbers refer to the joined
/// replies.
fn read_all(
    workflow: &Workflow,
    visit: &VisitContext,
    gate: &Gate,
    replies: &[&str],
    texts: &Texts,
) -> Option<Reading> {
    let mut above = 0;
    let readings = replies.iter().map(|reply| {
        let offset = u32::try_from(above).unwrap_or(u32::MAX);
        above += reply.trim_end().lines().count() + BETWEEN_REPLIES.lines().count() - 1;
        let repair = visit.visit.repair.as_ref();
        let earlier = repair.and_then(|repair| texts.get(repair.earlier));
        let earlier = earlier.map_or(Vec::new(), |earlier| gate.replies_in(earlier.as_str()));
        let objection = earlier
            .iter()
            .find_map(|earlier| gate.objection_in(earlier))
            .cloned();
        let (value, line) = match (gate.read(reply), &objection) {
            (Reading::Verdict { value, line }, _) => (value, line.saturating_add(offset)),
            (Reading::Ungated, Some(objection)) => (objection.clone(), offset.saturating_add(1)),
            (other, _) => return other,
        };
        let vetoes = |reply: &str| vetoes(workflow, visit, reply, texts);
        // A veto that cannot be evaluated applies, except on the earlier reply, which is known to be malformed.
        let vetoes_earlier = |earlier: &str| match Gate::json_in(Some(gate), earlier) {
            _ if visit.phase.veto.is_some()
                && gate.drops_findings(earlier, reply, &visit.phase.veto_values) =>
            {
                true
            }
            Some(_) => vetoes(earlier) == Some(true),
            None => vetoes(&[earlier.trim_end(), gate.before_repair(), reply].concat()) == Some(true),
        };
        match objection {
            _ if !gate.pass.contains(&value) => Reading::Verdict { value, line },
            Some(value) => Reading::Verdict { value, line },
            None if vetoes(reply) != Some(false) || earlier.iter().copied().any(vetoes_earlier) => {
                Reading::Vetoed
            }
            None => Reading::Verdict { value, line },
        }
    });
    readings.min_by_key(|reading| match reading {
        Reading::Verdict { value, .. } if gate.pass.contains(value) => 2,
        Reading::Unreadable(_) => 1,
        _ => 0,
    })
}

/// Whether the gate's veto applies to `reply`. None if it cannot be evaluated.
fn vetoes(workflow: &Workflow, visit: &VisitContext, reply: &str, texts: &Texts) -> Option<bool> {
    let Some(veto) = &visit.phase.veto else {
        return Some(false);
    };
    let values = context(
        visit,
        (&WorkspaceView::default(), None),
        texts,
        Purpose::Veto(reply),
    )
    .ok()?;
    workflow
        .templates
        .render(veto, &values, &Limits::default())
        .ok()
        .map(|held| !held.is_empty())
}
