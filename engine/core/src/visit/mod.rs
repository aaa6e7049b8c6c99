//! A visit together with its mode, phase and scope, and the data that it can read.

pub(crate) mod items;

use std::collections::BTreeSet;

use crate::mode::Over;
use crate::spec::Shown;
use crate::template::Template;
use crate::{Activity, Address, Hash, InputValue, Mode, Phase, Scope, State, Thread, Visit, Workflow};

#[derive(Clone, Copy)]
pub(crate) struct VisitContext<'a> {
    pub(crate) state: &'a State,
    pub(crate) at: &'a Address,
    pub(crate) scope: &'a Scope,
    pub(crate) mode: &'a Mode,
    pub(crate) phase: &'a Phase,
    pub(crate) visit: &'a Visit,
}

/// What a visit is about to do with its phase.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stance {
    Whole,
    FanOut,
    /// One item or copy.
    Item,
    Join,
}

/// The phase's templates that apply in a [`Stance`].
pub(crate) struct ActiveTemplates<'a> {
    pub(crate) when: Option<&'a Template>,
    pub(crate) text: Option<&'a Template>,
    pub(crate) artifact: Option<&'a Template>,
    pub(crate) commit: Option<&'a Template>,
    pub(crate) collect: Option<&'a Template>,
}

impl<'a> VisitContext<'a> {
    pub(crate) fn of(workflow: &'a Workflow, state: &'a State, at: &'a Address) -> Option<Self> {
        let scope = state.scopes.get(&at.scope())?;
        let mode = workflow.mode(&scope.mode)?;
        Some(Self {
            state,
            at,
            scope,
            mode,
            phase: mode.phase(at.phase())?,
            visit: state.visits.get(at)?,
        })
    }

    pub(crate) fn stance(&self) -> Stance {
        let has_one_author = self.phase.parent_owned && self.state.is_hosted();
        match self.phase.fan.as_ref().map(|fan| &fan.over) {
            None => Stance::Whole,
            Some(_) if self.at.is_item() => Stance::Item,
            Some(_) if self.state.fans.contains_key(self.at) => Stance::Join,
            Some(Over::Copies(copies))
                if !self.phase.worktree && (has_one_author || copies.of(&self.scope.inputs) == Some(1)) =>
            {
                Stance::Whole
            }
            Some(_) => Stance::FanOut,
        }
    }

    /// Whether the visit is an item that counts its own rounds.
    pub(crate) fn has_own_rounds(&self) -> bool {
        self.at.is_item() && !self.phase.item_loops.is_empty()
    }

    pub(crate) fn rounds_used(&self) -> u32 {
        match self.state.item(self.at) {
            Some((_, part)) if self.has_own_rounds() => part.rounds,
            _ => self
                .scope
                .phases
                .get(&self.phase.name)
                .map_or(0, |progress| progress.rounds),
        }
    }

    /// Whether the phase's templates read this input.
    pub(crate) fn reads_input(&self, input: &str) -> bool {
        let mut paths = self
            .names_read()
            .into_iter()
            .filter_map(|name| name.strip_prefix("inputs"));
        paths.any(|path| path.split('.').nth(1).is_none_or(|name| name == input))
    }

    /// The templates that apply to this visit. A condition or an artifact name applies per item if it reads
    /// `item`, and otherwise to the whole phase.
    pub(crate) fn templates(&self) -> ActiveTemplates<'a> {
        let phase = self.phase;
        let stance = self.stance();
        let shared = |template: &'a Option<Template>, by_whole: Stance| {
            let template = template.as_ref()?;
            let owner = if phase.repeats() && template.reads_name("item") {
                Stance::Item
            } else {
                by_whole
            };
            [Stance::Whole, owner].contains(&stance).then_some(template)
        };
        let only = |template: &'a Option<Template>, other| {
            if [Stance::Whole, other].contains(&stance) {
                template.as_ref()
            } else {
                None
            }
        };
        ActiveTemplates {
            when: if self.visit.is_new() {
                shared(&phase.when, Stance::FanOut)
            } else {
                None
            },
            artifact: shared(&phase.artifact, Stance::Join),
            text: only(&phase.text, Stance::Item),
            collect: only(&phase.collect, Stance::Item),
            commit: only(&phase.commit, Stance::Join),
        }
    }

    /// The dotted names that the phase's templates use. Only these are looked up, so that a step's cost does
    /// not grow with the size of the mode. An item does not read the list that it came from.
    fn names_read(&self) -> BTreeSet<&'a str> {
        let list = if self.at.is_item() {
            None
        } else {
            self.phase.for_each()
        };
        self.phase
            .templates()
            .chain(list)
            .flat_map(Template::reads)
            .collect()
    }

    /// The phases whose results the templates read, each with whether its parts or files are read too.
    pub(crate) fn phases_read(&self) -> Vec<(&'a str, bool)> {
        let names = self.names_read();
        if names.contains("phases") {
            return self
                .mode
                .all_phases()
                .map(|phase| (phase.name.as_str(), true))
                .collect();
        }
        let mut read = std::collections::BTreeMap::<&str, bool>::new();
        for path in names.into_iter().filter_map(|name| name.strip_prefix("phases.")) {
            let mut steps = path.split('.');
            let name = steps.next().unwrap_or_default();
            let field = steps.next();
            *read.entry(name).or_default() |= matches!(field, None | Some("json" | "parts" | "files"));
        }
        read.into_iter().collect()
    }

    /// The address of the part that has this key, in the latest result of the phase `name`.
    fn part_of(&self, name: &str, key: &str) -> Option<Address> {
        Some(self.scope.phases.get(name)?.judged_at.as_ref()?.item_part(key, 1))
    }

    /// None unless that part has had a worktree.
    pub(crate) fn change_of(&self, name: &str, key: &str) -> Option<PartChange> {
        let (from, to) = self.state.worktrees.get(&self.part_of(name, key)?)?.change()?;
        Some(PartChange {
            file: format!(".change-{:.16}.diff", Hash::of(format!("{from} {to}").as_bytes())),
            from: from.to_owned(),
            to: to.to_owned(),
        })
    }

    /// For a `take` phase, the key and the address of each part that has passed.
    pub(crate) fn parts_to_take(&self) -> Vec<(&'a str, Address)> {
        let crate::Kind::Take { from } = &self.phase.kind else {
            return Vec::new();
        };
        let parts = self
            .scope
            .phases
            .get(from)
            .into_iter()
            .flat_map(|progress| &progress.parts);
        let passed = parts.filter(|part| {
            part.outcome
                .as_ref()
                .is_some_and(|last| last.passed && !last.overridden)
        });
        let parts = passed.filter_map(|part| Some((part.key.as_str(), self.part_of(from, &part.key)?)));
        parts
            .filter(|(_, at)| self.state.worktrees.contains_key(at))
            .collect()
    }

    /// The scope that holds the visit's conversation, and the conversation's name there. Items never share
    /// one.
    pub(crate) fn conversation(&self) -> Option<(Address, String)> {
        let mut name = self.phase.conversation.as_deref()?;
        if !matches!(self.stance(), Stance::Whole | Stance::Item) {
            return None;
        }
        let mut scope = self.at.scope();
        while let Some(rest) = name.strip_prefix("../") {
            name = rest;
            scope = scope.scope();
        }
        let items: String = self
            .at
            .items_within(&scope)
            .map(|key| format!("[{key:?}]"))
            .collect();
        Some((scope, format!("{name}{items}")))
    }

    pub(crate) fn thread(&self) -> Option<&'a Thread> {
        let (scope, name) = self.conversation()?;
        self.state.scopes.get(&scope)?.threads.get(&name)
    }

    /// The prompt and the reply of each turn that `context` shows of the phase `name`.
    pub(crate) fn shown(&self, name: &str, shown: Shown) -> Vec<(Option<Hash>, Hash)> {
        let answer = || self.scope.phases.get(name)?.outcome.as_ref()?.text;
        match (shown, self.scope.threads.get(&Thread::of_phase(name))) {
            (Shown::Exchange, Some(thread)) => thread.turns.clone(),
            (Shown::Answer, _) => answer().map(|answer| (None, answer)).into_iter().collect(),
            _ => Vec::new(),
        }
    }

    /// The earlier visits whose output this visit receives. An item lists only its conversation: the rest are
    /// listed by its fan-out phase.
    pub(crate) fn sources(&self) -> Vec<Address> {
        let mut sources = BTreeSet::from_iter(self.thread().map(|thread| &thread.latest));
        if !self.at.is_item() {
            let named = self.phase.context.iter().map(|(name, _)| name.as_str());
            let names = self.phases_read().into_iter().map(|(name, _)| name).chain(named);
            sources.extend(names.filter_map(|name| self.scope.phases.get(name)?.judged_at.as_ref()));
            if let Some(fed_by) = &self.visit.fed_by
                && self.names_read().contains("feedback")
            {
                sources.insert(fed_by);
            }
            let exchanges = self
                .phase
                .context
                .iter()
                .filter(|(_, shown)| *shown == Shown::Exchange);
            let threads = exchanges.filter_map(|(name, _)| self.scope.threads.get(&Thread::of_phase(name)));
            sources.extend(threads.flat_map(|thread| &thread.earlier));
        }
        sources.into_iter().cloned().collect()
    }
}

/// What a part has changed in its worktree.
#[derive(Clone, Debug)]
pub struct PartChange {
    /// The name of the diff among the artifact files.
    pub file: String,
    pub from: String,
    pub to: String,
}

/// The changes whose diffs the prompt of the visit `at` may name.
pub fn changes_read(workflow: &Workflow, state: &State, at: &Address) -> Vec<PartChange> {
    let Some(context) = VisitContext::of(workflow, state, at).filter(|_| !state.worktrees.is_empty()) else {
        return Vec::new();
    };
    let mut changes = Vec::new();
    for (name, _) in context
        .phases_read()
        .into_iter()
        .filter(|(_, with_parts)| *with_parts)
    {
        let parts = context
            .scope
            .phases
            .get(name)
            .into_iter()
            .flat_map(|progress| &progress.parts);
        changes.extend(parts.filter_map(|part| context.change_of(name, &part.key)));
    }
    changes
}

/// The texts that may be read in preparing the visit `at`, calling it or reading its reply.
pub fn texts_for(workflow: &Workflow, state: &State, at: &Address) -> BTreeSet<Hash> {
    let mut texts: BTreeSet<Hash> = state.messages.iter().copied().collect();
    texts.extend(state.delivery.follows.as_ref().map(|earlier| earlier.account));
    let Some(
        context @ VisitContext {
            scope, phase, visit, ..
        },
    ) = VisitContext::of(workflow, state, at)
    else {
        return texts;
    };
    texts.insert(scope.goal);
    texts.extend(scope.inputs.values().filter_map(InputValue::text));
    for (name, with_parts) in context.phases_read() {
        let Some(progress) = scope.phases.get(name) else {
            continue;
        };
        let parts = if with_parts { &progress.parts[..] } else { &[] };
        let parts = parts.iter().map(|part| &part.outcome);
        texts.extend(
            parts
                .chain([&progress.outcome])
                .filter_map(|outcome| outcome.as_ref()?.text),
        );
    }
    let shown = phase
        .context
        .iter()
        .flat_map(|(name, shown)| context.shown(name, *shown));
    let turns = context
        .thread()
        .into_iter()
        .flat_map(|thread| thread.turns.iter().copied())
        .chain(shown);
    texts.extend(turns.flat_map(|(prompt, reply)| prompt.into_iter().chain([reply])));
    texts.extend(
        state
            .fans
            .get(at)
            .iter()
            .flat_map(|fan| &fan.parts)
            .filter_map(|part| part.outcome.as_ref()?.text),
    );
    texts.extend(
        state
            .item(at)
            .and_then(|(fan, part)| fan.value_of(part))
            .map(|(text, _)| text),
    );
    texts.extend(visit.feedback);
    texts.extend(visit.revision.iter().filter_map(|found| {
        found
            .as_ref()
            .map_or_else(|why| Some(*why), |revision| revision.prompt())
    }));
    if phase.rights.is_some() {
        texts.extend(state.all_tasks(at).flat_map(|task| {
            task.input()
                .into_iter()
                .chain(task.output())
                .chain(task.plan(state))
        }));
        texts.extend(state.mailbox_of(at).iter().map(|message| message.text));
    }
    texts.extend(visit.repair.as_ref().map(|repair| repair.earlier));
    if let Activity::Calling { prompt, .. } | Activity::Offered { prompt, .. } = visit.activity {
        texts.extend(prompt);
    }
    texts
}
