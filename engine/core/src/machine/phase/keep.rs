//! Avoiding repeated work after the run goes back: results that still hold are reused, and `once` calls
//! pause.

use crate::machine::{Machine, VisitRef};
use crate::mode::Requirement;
use crate::{CatchUp, Decision, Kind, Mode, Phase, Scope, State, Tree, WaitKind};

/// Whether the phase's latest outcome is a pass that a new visit on `tree` could reuse.
pub(crate) fn can_keep(state: &State, scope: &Scope, mode: &Mode, phase: &Phase, tree: &Tree) -> bool {
    let Some(progress) = scope.phases.get(&phase.name) else {
        return false;
    };
    let Some(latest) = progress.outcome.as_ref().filter(|latest| latest.passed) else {
        return false;
    };
    let is_newer = |name: &str| {
        scope
            .phases
            .get(name)
            .is_some_and(|read| read.judged_seq > progress.judged_seq)
    };
    let reads_newer_input = |reader: &Phase| {
        (reader.reads_artifacts(mode) && state.last_artifact > progress.judged_seq)
            || reader.texts_read(mode).any(is_newer)
    };
    latest.judges_files()
        && !latest.overridden
        && latest.tree.as_ref() == Some(tree)
        && !mode.branches(phase).chain([phase]).any(reads_newer_input)
}

impl Phase {
    /// The phases whose text this phase reads, rather than only their outcome.
    fn texts_read<'p>(&'p self, mode: &'p Mode) -> impl Iterator<Item = &'p str> {
        let paths = self
            .templates()
            .chain(self.for_each())
            .flat_map(|template| template.reads());
        let named = paths.flat_map(|path| match path.split('.').collect::<Vec<_>>()[..] {
            ["phases", _, "outcome" | "rounds" | "settled", ..] => Vec::new(),
            ["phases", name, ..] => vec![name],
            ["phases"] => mode.all_phases().map(|phase| phase.name.as_str()).collect(),
            _ => Vec::new(),
        });
        named.chain(self.context.iter().map(|(name, _)| name.as_str()))
    }

    /// Whether the phase may read artifacts. Any command may, and so may a nested mode. A command used as
    /// evidence is assumed to read only the project's files, unless it names the artifact folder.
    fn reads_artifacts(&self, mode: &Mode) -> bool {
        match &self.kind {
            Kind::Run { command, .. } => !mode.relies_on(self) || command.contains("GATEFOLD_ARTIFACTS"),
            Kind::Mode { .. } => true,
            _ => self
                .templates()
                .flat_map(|template| template.reads())
                .any(|path| path == "workspace.artifacts"),
        }
    }
}

impl<'a> Machine<'a> {
    /// Reuses an earlier result, or pauses before repeating a `once` call. Returns true if the visit must not
    /// begin.
    pub(in crate::machine) fn avoid_repeat(&mut self, here: &VisitRef<'a>, tree: &Tree) -> bool {
        let visit = self.visit(here);
        if visit.has_run {
            return false;
        }
        if let Some(name) = self.result_to_keep(here, tree) {
            self.emit(Decision::ResultKept { at: here.at.clone() });
            self.route(here, &name);
            return true;
        }
        let is_repeat = here.phase.once && self.state.would_repeat(&here.at);
        if is_repeat {
            self.pause(here, WaitKind::Once, None);
        }
        is_repeat
    }

    fn result_to_keep(&self, here: &VisitRef, tree: &Tree) -> Option<String> {
        let scope = self.scope(here);
        let visit = self.visit(here);
        if !visit.is_new() {
            return None;
        }
        let latest = scope.phases.get(&here.phase.name)?.outcome.as_ref()?;
        let is_met = |required: &[Requirement]| scope.unmet(required, tree).is_none();
        let is_fresh =
            || can_keep(self.state, scope, here.mode, here.phase, tree) && is_met(&here.phase.requires);
        let is_kept = match visit.catch_up {
            CatchUp::No => false,
            // Another branch may be the stale one.
            CatchUp::Stale => here.at.whole().is_some() && is_fresh(),
            CatchUp::Between => (here.phase.once && latest.passed) || is_fresh(),
        };
        is_kept.then(|| latest.name.clone())
    }
}
