//! Evaluating a phase's condition and templates.

use std::collections::BTreeMap;

use super::{Place, Stance, artifact, fetched, items, prompt};
use crate::mode::Over;
use crate::template::{Purpose, Template, context};
use crate::{Address, Inputs, Kind, Limit, Limits, Preparation, State, Texts, Workflow, WorkspaceView};

/// Evaluates the condition and templates of the visit `at`.
///
/// `texts` must hold [`texts_for`](crate::texts_for) the visit. What is rendered is added to it.
pub fn prepare(
    workflow: &Workflow,
    state: &State,
    at: &Address,
    view: &WorkspaceView,
    limits: &Limits,
    texts: &mut Texts,
) -> Preparation {
    let place = Place::of(workflow, state, at).ok_or_else(|| format!("{at} is not under way"));
    let prepared =
        place.and_then(|place| Preparer { workflow, place, view, limits, texts, collect: None }.prepare());
    prepared.unwrap_or_else(|error| Preparation::Failed { error: texts.add(error) })
}

struct Preparer<'a> {
    workflow: &'a Workflow,
    place: Place<'a>,
    view: &'a WorkspaceView,
    limits: &'a Limits,
    texts: &'a mut Texts,
    /// The folder to collect, once it is known.
    collect: Option<String>,
}

impl Preparer<'_> {
    fn render(&self, what: &str, template: &Template, purpose: Purpose) -> Result<String, String> {
        let values = context(&self.place, (self.view, self.collect.as_deref()), self.texts, purpose)?;
        let rendered = self.workflow.templates.render(template, &values, self.limits);
        rendered.map_err(|error| {
            format!("the {what} of `{}` could not be evaluated: {error}", self.place.phase.name)
        })
    }

    fn text(&self, what: &str, template: Option<&Template>) -> Result<Option<String>, String> {
        template.map(|template| self.render(what, template, Purpose::Text)).transpose()
    }

    fn path(&self, what: &str, template: Option<&Template>) -> Result<Option<String>, String> {
        let Some(template) = template else { return Ok(None) };
        let path = self.folder(template) + &self.render(what, template, Purpose::Path)?;
        artifact::check_name(&path).map(|()| Some(path))
    }

    /// The folders of the nested modes around it: those that ask for one, and each item that the name cannot tell
    /// from the others.
    fn folder(&self, name: &Template) -> String {
        let may_differ = ["goal", "inputs", "phases"].iter().any(|top| name.reads_name(top));
        let mut told_by_item = name.reads_name("item") && !self.place.at.is_item();
        let mut folders = Vec::new();
        for outer in self.place.at.ancestors().filter(|outer| self.place.state.scopes.contains_key(outer)) {
            let asks = self.workflow.phase(self.place.state, &outer).is_some_and(|phase| phase.subfolder);
            match outer.item().filter(|_| outer.is_item()).or(outer.task()) {
                Some(key) if outer.task().is_some() => folders.push(format!("{}/{key}/", outer.phase())),
                Some(key) if !(std::mem::take(&mut told_by_item) || may_differ) || asks => {
                    folders.push(format!("{}/{}/", outer.phase(), artifact::escape(key)))
                }
                _ => folders.extend(asks.then(|| format!("{}/", outer.phase()))),
            }
        }
        folders.into_iter().rev().collect()
    }

    fn prepare(&mut self) -> Result<Preparation, String> {
        let (templates, stance) = (self.place.templates(), self.place.stance());
        if self.text("condition", templates.when)?.is_some_and(|holds| holds.is_empty()) {
            return Ok(Preparation::Skip);
        }
        if let (Stance::FanOut, Some(fan)) = (stance, &self.place.phase.fan) {
            return self.parts(&fan.over);
        }
        let (artifact, collect) =
            (self.path("artifact name", templates.artifact)?, self.path("folder", templates.collect)?);
        artifact.as_deref().map_or(Ok(()), |name| artifact::check_place(self.place.state, name))?;
        self.collect.clone_from(&collect);
        let commit_message = self.text("commit message", templates.commit)?;
        let (mut own, mut inputs) = (self.text("text", templates.text)?, Inputs::new());
        if let (Kind::Mode { key, with }, false) = (&self.place.phase.kind, stance == Stance::Join) {
            let given = with
                .iter()
                .map(|(name, value)| Ok((name.clone(), self.render("input", value, Purpose::Text)?)));
            let given = given.collect::<Result<BTreeMap<_, _>, String>>()?;
            let inner = self.workflow.mode(key).ok_or("the nested mode is missing")?;
            inputs = inner.resolve_inputs(&given, self.texts).map_err(|error| error.to_string())?;
            own = Some(own.map_or_else(
                || fetched(self.texts, self.place.scope.goal).map(|goal| goal.as_str().to_owned()),
                Ok,
            )?);
        }
        let text = match stance {
            Stance::Join => Some(self.joined()?),
            _ => own
                .as_deref()
                .map(|own| prompt::compose(&self.place, own, self.view, self.texts))
                .transpose()?,
        };
        let bytes = text.as_ref().map_or(0, String::len);
        self.limits.check(Limit::Text, bytes, "the phase's text").map_err(|error| error.to_string())?;
        let own = own.filter(|_| self.place.phase.keeps_exchange && stance == Stance::Whole);
        let [text, own, commit_message] =
            [text, own, commit_message].map(|text| text.map(|text| self.texts.add(text)));
        Ok(Preparation::Ready { text, own, artifact, collect, commit_message, inputs })
    }

    fn parts(&mut self, over: &Over) -> Result<Preparation, String> {
        let list = match over {
            Over::Branches(names) => {
                return Ok(Preparation::Parts {
                    values: None,
                    parts: names.iter().map(|name| (name.clone(), 0)).collect(),
                });
            }
            Over::Copies(copies) => {
                let copies = copies.of(&self.place.scope.inputs).unwrap_or(1);
                self.limits
                    .check(Limit::Items, copies as usize, "the number of copies")
                    .map_err(|error| error.to_string())?;
                (1..=copies).collect()
            }
            Over::Items(list) => serde_json::from_str(&self.render("`for_each`", list, Purpose::Text)?)
                .map_err(|error| error.to_string())?,
        };
        items::fan_out(list, self.limits, self.texts)
    }

    /// Each part's text under its key, in the declared order.
    fn joined(&self) -> Result<String, String> {
        let mut joined = String::new();
        for part in self.place.state.fans.get(self.place.at).iter().flat_map(|fan| &fan.parts) {
            let Some((outcome, text)) =
                part.outcome.as_ref().and_then(|outcome| Some((outcome, outcome.text?)))
            else {
                continue;
            };
            let remark = if outcome.passed { String::new() } else { format!(" ({})", outcome.name) };
            let gap = if joined.is_empty() { "" } else { "\n" };
            joined += &format!(
                "{gap}## {}{remark}\n\n{}\n",
                part.key,
                fetched(self.texts, text)?.as_str().trim_end()
            );
            self.limits
                .check(Limit::Text, joined.len(), "the text of all the parts")
                .map_err(|error| error.to_string())?;
        }
        Ok(joined)
    }
}
