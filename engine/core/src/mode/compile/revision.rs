//! The keys `invoke`, `installed`, `install` and `revision`, and the evidence that a revision needs.

use super::Compiler;
use crate::gate::JsonGate;
use crate::mode::{Folder, Kind, Mode, Phase, RevisionSource};
use crate::spec::problem::{Problem, Under, check_name};
use crate::spec::{InputType, PhaseSpec};
use crate::{Gate, Tools};

/// The role whose agent answers for an installed prompt. It is also the name of a lead's task that only reads.
pub const INSTALLED: &str = "installed";
pub(crate) const INSTALLED_WRITER: &str = "installed_writer";

/// A script is not run again to mend its reply, since that would repeat its effects.
pub(super) fn invocation() -> Result<Kind, Problem> {
    let any = JsonGate::new(None, None).map_err(|why| Problem::new(why, "report this"))?;
    Ok(Kind::Agent {
        role: INSTALLED.to_owned(),
        gate: Some(Gate::of_report(any, false)),
        repairs: 0,
    })
}

pub(super) fn compile(compiler: &Compiler, spec: &PhaseSpec, phase: &mut Phase) -> Result<(), Problem> {
    phase.revision = match (&spec.installed, &spec.revision) {
        (Some(_), Some(_)) => {
            return Err(
                Problem::new("the phase has both `installed` and `revision`", "keep one").under("revision"),
            );
        }
        (Some(name), None) => {
            check_name("an agent", name).under("installed")?;
            Some(RevisionSource::Installed(name.to_ascii_lowercase()))
        }
        (None, Some(written)) => Some(RevisionSource::Folder(match compiler.spec.inputs.get(written) {
            Some(input) if input.kind() == InputType::String => Folder::Input(written.clone()),
            _ => Folder::Fixed(written.clone()),
        })),
        (None, None) if spec.invoke.is_some() || spec.install.is_some() => {
            let help = "name its folder in `revision`, or for `invoke` an agent in `installed`";
            return Err(Problem::new("the phase does not say which agent it is about", help).under("name"));
        }
        (None, None) => None,
    };
    if spec.revision.is_some() && (spec.for_each.is_some() || spec.copies.is_some()) {
        return Err(Problem::new(
            "a phase with `revision` cannot fan out",
            "nest a mode that has it",
        )
        .under("revision"));
    }
    if spec.invoke.is_some() {
        phase.tools = spec.tools.or(Some(Tools::Read));
        phase.attempts = spec.attempts.unwrap_or(1);
        phase.access.hosts = Some(Vec::new());
        phase.access.may_write = Vec::from_iter(phase.writes().then(|| ".".to_owned()));
    }
    Ok(())
}

/// Nothing of a revision runs before a person has seen what it asks for, and nothing is installed untried or unreviewed.
pub(super) fn check_evidence(mode: &Mode) -> Result<(), Problem> {
    for (position, phase) in mode.phases.iter().enumerate() {
        let required = Vec::from_iter(phase.required().filter_map(|name| mode.phase(name)));
        let of_same = || required.iter().filter(|other| other.revision == phase.revision);
        let is_review = |other: &&Phase| {
            mode.branches(other)
                .chain([*other])
                .any(|judge| judge.role().is_some() && judge.gate().is_some() && !judge.changes_files())
        };
        let installs = matches!(phase.kind, Kind::Install);
        let tries = phase.is_invocation() && matches!(phase.revision, Some(RevisionSource::Folder(_)));
        let missing =
            if (installs || tries) && !of_same().any(|other| matches!(other.kind, Kind::Approve { .. })) {
                "an `approve` phase with the same `revision`, which shows a person what the agent asks for"
            } else if installs && !of_same().any(|other| other.is_invocation()) {
                "an `invoke` phase with the same `revision`, which is its smoke test"
            } else if installs && !required.iter().any(is_review) {
                "a review: an `agent` phase with a gate, and without write tools"
            } else {
                continue;
            };
        let message = format!("`{}` does not require {missing}", phase.name);
        return Err(Problem::new(message, "name one in `requires`, without `?`")
            .under("revision")
            .under(position)
            .under("phase"));
    }
    Ok(())
}
