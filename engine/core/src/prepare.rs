//! The steps that need texts. Their results enter the log as observations, so the machine itself never reads
//! a text, and an audit can take them again and compare.

use std::collections::BTreeMap;

use crate::template::{Template, context};
use crate::{
    Address, Ending, Failure, Inputs, Kind, Limit, Limits, Preparation, Reading, State, Texts, Workflow,
    WorkspaceView,
};

/// Evaluates the condition and templates of the visit `at`.
///
/// `texts` must hold [`State::texts_for`] the visit. What is rendered is added to it.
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
    let under_way = || {
        let scope = state.scopes.get(&at.scope())?;
        Some((scope, workflow.mode(&scope.mode)?, workflow.phase(state, at)?, state.visits.get(at)?))
    };
    let (scope, mode, phase, visit) = under_way().ok_or_else(|| format!("{at} is not under way"))?;
    let context = context(mode, scope, (&phase.name, visit), view, texts)?;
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
    let mut inputs = Inputs::new();
    match (&phase.kind, &visit.repair, &mut text) {
        (Kind::Agent { gate: Some(gate), .. }, Some(repair), Some(prompt)) => {
            let earlier = texts.get(repair.earlier).ok_or("the earlier reply is not at hand")?;
            prompt.push_str(&gate.repair_request(earlier.as_str(), repair.problem));
            limits.check(Limit::Text, prompt.len(), "the prompt").map_err(|error| error.to_string())?;
        }
        (Kind::Mode { key, with }, ..) => {
            let given = with.iter().map(|(name, value)| Ok((name.clone(), render("input", value)?)));
            let given = given.collect::<Result<BTreeMap<_, _>, String>>()?;
            let inner = workflow.mode(key).ok_or("the nested mode is missing")?;
            inputs = inner.resolve_inputs(&given, texts).map_err(|error| error.to_string())?;
        }
        _ => {}
    }
    Ok(Preparation::Ready { text: text.map(|text| texts.add(text)), artifact, inputs })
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
/// `texts` must hold [`State::texts_for`] the visit. The texts that the result names are added to it.
pub fn read_reply(
    workflow: &Workflow,
    state: &State,
    at: &Address,
    reply: &str,
    texts: &mut Texts,
) -> Ending {
    if reply.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}').is_empty() {
        return Ending::Failed { failure: Failure::Error, detail: texts.add("the agent's reply was empty") };
    }
    let reading = match workflow.phase(state, at).map(|phase| &phase.kind) {
        Some(Kind::Agent { gate: Some(gate), .. }) => gate.read(reply),
        _ => Reading::Ungated,
    };
    // A repair adds only the verdict. The work is in the reply that it repairs.
    let earlier = state.visits.get(at).and_then(|visit| texts.get(visit.repair.as_ref()?.earlier));
    let joined = earlier.map(|earlier| format!("{}\n\n{reply}", earlier.as_str().trim_end()));
    let reply = texts.add(reply);
    Ending::Replied { reply, output: joined.map_or(reply, |joined| texts.add(joined)), reading }
}
