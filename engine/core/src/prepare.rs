//! The steps that need texts. Their results enter the log as observations, so the machine itself never reads
//! a text, and an audit can take them again and compare.

use std::collections::{BTreeMap, BTreeSet};

use crate::template::{Template, context};
use crate::{
    Activity, Address, Ending, Failure, Hash, InputValue, Inputs, Kind, Limit, Limits, Mode, Phase,
    Preparation, Reading, Scope, State, Texts, Visit, Workflow, WorkspaceView,
};

const BETWEEN_REPLIES: &str = "\n\n---\n\n";

/// The texts that may be read in preparing the visit `at`, calling it or reading its reply.
pub fn texts_for(workflow: &Workflow, state: &State, at: &Address) -> BTreeSet<Hash> {
    let mut texts: BTreeSet<Hash> = state.messages.iter().copied().collect();
    let Some((scope, mode, phase, visit)) = under_way(workflow, state, at) else { return texts };
    texts.insert(scope.goal);
    texts.extend(scope.inputs.values().filter_map(InputValue::text));
    texts.extend(phase.phases_read(mode).filter_map(|name| scope.phases.get(name)?.outcome.as_ref()?.text));
    texts.extend(visit.feedback);
    texts.extend(visit.repair.as_ref().map(|repair| repair.earlier));
    if let Activity::Calling { prompt, .. } | Activity::Offered { prompt, .. } = visit.activity {
        texts.extend(prompt);
    }
    texts
}

fn under_way<'a>(
    workflow: &'a Workflow,
    state: &'a State,
    at: &Address,
) -> Option<(&'a Scope, &'a Mode, &'a Phase, &'a Visit)> {
    let scope = state.scopes.get(&at.scope())?;
    let mode = workflow.mode(&scope.mode)?;
    Some((scope, mode, mode.phase(at.phase())?, state.visits.get(at)?))
}

/// Evaluates the condition and templates of the visit `at`.
///
/// `texts` must hold [`texts_for`] the visit. What is rendered is added to it.
pub fn prepare(
    workflow: &Workflow,
    state: &State,
    at: &Address,
    view: &WorkspaceView,
    limits: &Limits,
    texts: &mut Texts,
) -> Preparation {
    render_phase(workflow, state, at, view, limits, texts)
        .unwrap_or_else(|error| Preparation::Failed { error: texts.add(error) })
}

fn render_phase(
    workflow: &Workflow,
    state: &State,
    at: &Address,
    view: &WorkspaceView,
    limits: &Limits,
    texts: &mut Texts,
) -> Result<Preparation, String> {
    let (scope, mode, phase, visit) =
        under_way(workflow, state, at).ok_or_else(|| format!("{at} is not under way"))?;
    let context = context(mode, scope, (phase, visit), view, texts)?;
    let render = |what: &str, template: &Template| {
        let rendered = workflow.templates.render(template, &context, limits);
        rendered.map_err(|error| format!("the {what} of `{}` could not be evaluated: {error}", phase.name))
    };

    if let Some(when) = phase.when.as_ref().filter(|_| visit.is_new())
        && render("condition", when)?.is_empty()
    {
        return Ok(Preparation::Skip);
    }
    let artifact = phase.artifact.as_ref().map(|name| render("artifact name", name)).transpose()?;
    if let Some(name) = &artifact {
        check_artifact_name(name)?;
        check_artifact_place(state, name)?;
    }
    let mut text = phase.text.as_ref().map(|text| render("text", text)).transpose()?;
    let commit_message =
        phase.commit.as_ref().map(|message| render("commit message", message)).transpose()?;
    if let (Kind::Agent { .. }, Some(prompt)) = (&phase.kind, &mut text) {
        for message in &state.messages {
            let message = texts.get(*message).ok_or("a person's message is not at hand")?.as_str();
            prompt.push_str(&format!("\n\n---\n\nThe user added this while the work was under way. It overrides the above.\n\n{message}\n"));
        }
    }
    let mut inputs = Inputs::new();
    match (&phase.kind, &visit.repair, &mut text) {
        (Kind::Agent { gate: Some(gate), .. }, Some(repair), Some(prompt)) => {
            let earlier = texts.get(repair.earlier).ok_or("the earlier reply is not at hand")?;
            prompt.push_str(&gate.repair_request(earlier.as_str(), repair.problem));
        }
        (Kind::Mode { key, with }, ..) => {
            let given = with.iter().map(|(name, value)| Ok((name.clone(), render("input", value)?)));
            let given = given.collect::<Result<BTreeMap<_, _>, String>>()?;
            let inner = workflow.mode(key).ok_or("the nested mode is missing")?;
            inputs = inner.resolve_inputs(&given, texts).map_err(|error| error.to_string())?;
        }
        _ => {}
    }
    limits
        .check(Limit::Text, text.as_ref().map_or(0, String::len), "the prompt")
        .map_err(|error| error.to_string())?;
    let [text, commit_message] = [text, commit_message].map(|text| text.map(|text| texts.add(text)));
    Ok(Preparation::Ready { text, artifact, commit_message, inputs })
}

/// Names are rendered from agents' text, and become paths. Names that begin with a dot are Gatefold's own.
pub(crate) fn check_artifact_name(name: &str) -> Result<(), String> {
    let is_plain = |part: &str| {
        (1..=200).contains(&part.len())
            && !part.starts_with('.')
            && !part.contains(|c: char| c.is_control() || c == '\\')
    };
    if name.len() <= 500 && name.split('/').all(is_plain) {
        return Ok(());
    }
    let shown: String = name.chars().take(80).collect();
    Err(format!("{shown:?} cannot name an artifact: each part needs 1 to 200 plain bytes and no leading dot"))
}

/// One path cannot be both a file and a folder.
fn check_artifact_place(state: &State, name: &str) -> Result<(), String> {
    let folder = format!("{name}/");
    let inside =
        state.artifacts.range(folder.clone()..).next().is_some_and(|(other, _)| other.starts_with(&folder));
    let above = name.match_indices('/').any(|(end, _)| state.artifacts.contains_key(&name[..end]));
    if inside || above {
        Err(format!("the artifact {name:?} would make one path a file and a folder"))
    } else {
        Ok(())
    }
}

/// Reads an agent's final reply to the visit `at` through the phase's gate.
///
/// `texts` must hold [`texts_for`] the visit. The texts that the result names are added to it.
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
    let gate = workflow.phase(state, at).and_then(Phase::gate);
    let reading =
        gate.map_or(Reading::Ungated, |gate| gate.read_all(replies, BETWEEN_REPLIES.lines().count() - 1));
    // A repair adds only the verdict. The work is in the reply that it repairs.
    let earlier = state.visits.get(at).and_then(|visit| texts.get(visit.repair.as_ref()?.earlier));
    let above: String = (earlier.iter().flat_map(|earlier| [earlier.as_str().trim_end(), "\n\n"]))
        .chain(before.iter().flat_map(|reply| [reply.trim_end(), BETWEEN_REPLIES]))
        .collect();
    let replies: Vec<Hash> = replies.iter().map(|reply| texts.add(*reply)).collect();
    let output = if above.is_empty() { replies[0] } else { texts.add(above + last) };
    Ending::Replied { replies, output, reading }
}
