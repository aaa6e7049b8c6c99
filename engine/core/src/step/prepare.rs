//! Evaluating a phase's condition and templates.

use std::collections::BTreeMap;

use super::context::{Purpose, context};
use super::prompt;
use crate::mode::{Over, artifact, task_list};
use crate::template::Template;
use crate::values::text::fetched;
use crate::visit::{Stance, VisitContext, items};
use crate::{
    Address, Inputs, Kind, Limit, Limits, Phase, Preparation, State, Texts, Workflow, WorkspaceView,
};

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
    let context = VisitContext::of(workflow, state, at).ok_or_else(|| format!("{at} is not under way"));
    let prepared = context.and_then(|context| {
        Preparer {
            workflow,
            context,
            view,
            limits,
            texts,
            collect: None,
        }
        .prepare()
    });
    prepared.unwrap_or_else(|error| Preparation::Failed {
        error: texts.add(error),
    })
}

struct Preparer<'a> {
    workflow: &'a Workflow,
    context: VisitContext<'a>,
    view: &'a WorkspaceView,
    limits: &'a Limits,
    texts: &'a mut Texts,
    /// The folder to collect, once it is known.
    collect: Option<String>,
}

impl Preparer<'_> {
    fn render(&self, what: &str, template: &Template, purpose: Purpose) -> Result<String, String> {
        let values = context(
            &self.context,
            (self.view, self.collect.as_deref()),
            self.texts,
            purpose,
        )?;
        let rendered = self.workflow.templates.render(template, &values, self.limits);
        rendered.map_err(|error| {
            format!(
                "the {what} of `{}` could not be evaluated: {error}",
                self.context.phase.name
            )
        })
    }

    fn text(&self, what: &str, template: Option<&Template>) -> Result<Option<String>, String> {
        template
            .map(|template| self.render(what, template, Purpose::Text))
            .transpose()
    }

    fn path(&self, what: &str, template: Option<&Template>) -> Result<Option<String>, String> {
        let Some(template) = template else { return Ok(None) };
        let path = self.folder(template) + &self.render(what, template, Purpose::Path)?;
        artifact::check_name(&path)?;
        Ok(Some(path))
    }

    /// The path prefix for an artifact: one folder for each enclosing mode that sets `subfolder`, is a task,
    /// or is an item that `name` would not distinguish from its siblings.
    fn folder(&self, name: &Template) -> String {
        let may_differ = ["goal", "inputs", "phases"]
            .iter()
            .any(|top| name.reads_name(top));
        let mut distinguished_by_item = name.reads_name("item") && !self.context.at.is_item();
        let mut folders = Vec::new();
        for outer in self
            .context
            .at
            .ancestors()
            .filter(|outer| self.context.state.scopes.contains_key(outer))
        {
            let asks = self
                .workflow
                .phase(self.context.state, &outer)
                .is_some_and(|phase| phase.subfolder);
            let key = if outer.is_item() {
                outer.item()
            } else {
                outer.task()
            };
            match key {
                Some(key) if outer.task().is_some() => folders.push(format!("{}/{key}/", outer.phase())),
                Some(key) if !(std::mem::take(&mut distinguished_by_item) || may_differ) || asks => {
                    folders.push(format!("{}/{}/", outer.phase(), artifact::escape(key)))
                }
                _ if asks => folders.push(format!("{}/", outer.phase())),
                _ => {}
            }
        }
        folders.into_iter().rev().collect()
    }

    fn prepare(&mut self) -> Result<Preparation, String> {
        let templates = self.context.templates();
        let stance = self.context.stance();
        if self
            .text("condition", templates.when)?
            .is_some_and(|holds| holds.is_empty())
        {
            return Ok(Preparation::Skip);
        }
        if stance == Stance::FanOut
            && let Some(fan) = &self.context.phase.fan
        {
            return self.parts(&fan.over);
        }
        let artifact = self.path("artifact name", templates.artifact)?;
        let collect = self.path("folder", templates.collect)?;
        if let Some(name) = &artifact {
            check_artifact_path(self.context.state, name)?;
        }
        self.collect.clone_from(&collect);
        let commit_message = self.text("commit message", templates.commit)?;
        let own = templates
            .text
            .map(|text| self.render("text", text, Purpose::Prompt));
        let mut own = own.transpose()?;
        if let (Kind::Take { from }, Some(key)) = (&self.context.phase.kind, &mut own) {
            *key = key.trim().to_owned();
            if self
                .context
                .parts_to_take()
                .iter()
                .all(|(passed, _)| passed != key)
            {
                return Err(format!(
                    "`{from}` has no part {} that has passed",
                    task_list::quoted(key)
                ));
            }
        }
        let mut inputs = Inputs::new();
        if stance != Stance::Join
            && let Kind::Mode { key, with } = &self.context.phase.kind
        {
            let given = with
                .iter()
                .map(|(name, value)| Ok((name.clone(), self.render("input", value, Purpose::Text)?)));
            let given = given.collect::<Result<BTreeMap<_, _>, String>>()?;
            let inner = self.workflow.mode(key).ok_or("the nested mode is missing")?;
            inputs = inner
                .resolve_inputs(&given, self.texts)
                .map_err(|error| error.to_string())?;
            if own.is_none() {
                own = Some(fetched(self.texts, self.context.scope.goal)?.as_str().to_owned());
            }
        }
        let text = match stance {
            Stance::Join => Some(self.joined()?),
            _ => own
                .as_deref()
                .map(|own| prompt::compose(&self.context, own, &self.roles_on_offer(), self.view, self.texts))
                .transpose()?,
        };
        let bytes = text.as_ref().map_or(0, String::len);
        self.limits
            .check(Limit::Text, bytes, "the phase's text")
            .map_err(|error| error.to_string())?;
        if !self.context.phase.keeps_exchange || stance != Stance::Whole {
            own = None;
        }
        let [text, own, commit_message] =
            [text, own, commit_message].map(|text| text.map(|text| self.texts.add(text)));
        Ok(Preparation::Ready {
            text,
            own,
            artifact,
            collect,
            commit_message,
            inputs,
        })
    }

    /// The roles that a lead may spawn, without those whose tasks the inputs would have skipped.
    fn roles_on_offer(&self) -> Vec<&Phase> {
        let inputs = &self.context.scope.inputs;
        let roles = self.context.mode.tasks(self.context.phase);
        roles
            .filter(|role| !self.workflow.is_ruled_out(role, inputs, self.texts))
            .collect()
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
                let copies = copies.of(&self.context.scope.inputs).unwrap_or(1);
                self.limits
                    .check(Limit::Items, copies as usize, "the number of copies")
                    .map_err(|error| error.to_string())?;
                (1..=copies).collect()
            }
            Over::Items(list) => serde_json::from_str(&self.render("`for_each`", list, Purpose::Text)?)
                .map_err(|error| error.to_string())?,
        };
        let order = self
            .context
            .phase
            .has_dependencies()
            .then(|| task_list::order_of(&list))
            .transpose()?;
        match items::fan_out(list, self.limits, self.texts)? {
            Preparation::Parts { values, mut parts } if self.context.phase.worktree => {
                let mut after = vec![Vec::new(); parts.len()];
                for (position, (id, needed)) in order.into_iter().flatten().enumerate() {
                    (parts[position].0, after[position]) = (id, needed);
                }
                self.check_worktrees_are_possible()?;
                let budget = self
                    .context
                    .phase
                    .fan
                    .as_ref()
                    .map(|fan| fan.item_budget.of(&self.context.scope.inputs, self.texts));
                Ok(Preparation::Worktrees {
                    values,
                    parts,
                    after,
                    budget: budget.unwrap_or_default(),
                })
            }
            parts => Ok(parts),
        }
    }

    fn check_worktrees_are_possible(&self) -> Result<(), String> {
        let VisitContext { state, phase, .. } = self.context;
        if state.is_hosted() {
            Err("a host's agents cannot work in the worktrees of parts; go on with `gatefold resume --agent NAME`".into())
        } else if phase.fan.as_ref().is_some_and(|fan| fan.lands) && state.delivery.branch.is_none() {
            Err("the parts commit on the run's branch, and the run has none".into())
        } else {
            Ok(())
        }
    }

    /// Each part's text under its key, in the declared order.
    fn joined(&self) -> Result<String, String> {
        let mut joined = String::new();
        for part in self
            .context
            .state
            .fans
            .get(self.context.at)
            .iter()
            .flat_map(|fan| &fan.parts)
        {
            let Some((outcome, text)) = part
                .outcome
                .as_ref()
                .and_then(|outcome| Some((outcome, outcome.text?)))
            else {
                continue;
            };
            let remark = if outcome.passed {
                String::new()
            } else {
                format!(" ({})", outcome.name)
            };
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

/// One path cannot be both a file and a folder.
fn check_artifact_path(state: &State, name: &str) -> Result<(), String> {
    // On macOS they would be one file.
    let lower = name.to_lowercase();
    let mut twins = [Some(&lower), state.capitalised_artifacts.get(&lower)]
        .into_iter()
        .flatten();
    if let Some(twin) = twins.find(|twin| *twin != name && state.artifacts.contains_key(*twin)) {
        return Err(format!("the artifacts {name:?} and {twin:?} differ only in case"));
    }
    let folder = format!("{name}/");
    let inside = state
        .artifacts
        .range(folder.clone()..)
        .next()
        .is_some_and(|(other, _)| other.starts_with(&folder));
    let above = name
        .match_indices('/')
        .any(|(end, _)| state.artifacts.contains_key(&name[..end]));
    if inside || above {
        Err(format!(
            "the artifact {name:?} would make one path a file and a folder"
        ))
    } else {
        Ok(())
    }
}
