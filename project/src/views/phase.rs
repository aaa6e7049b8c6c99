//! A phase in words.

use gatefold_core::{Kind, Mode, Phase, Workflow};

/// What a phase does, in a few words.
pub fn describe_phase(phase: &Phase) -> String {
    let kind = match &phase.kind {
        Kind::Agent { role, .. } if phase.rights.is_some() && !phase.is_task => format!("delegate {role}"),
        Kind::Agent { role, .. } => format!("agent {role}"),
        Kind::Mode { key, .. } => format!("mode {key}"),
        Kind::Run { .. } => "run".into(),
        Kind::Approve { .. } => "approve".into(),
        Kind::Ask => "ask".into(),
        Kind::Parallel => "parallel".into(),
        Kind::Merge => "merge".into(),
        Kind::Take { from, .. } => format!("take from {from}"),
        Kind::Function => "function".into(),
        Kind::Step | Kind::Wait => "task".into(),
        _ => "write".into(),
    };
    if phase.is_for_each() {
        format!("{kind}, for each")
    } else {
        kind
    }
}

/// Whether another of these workflows has the mode as a part. One that only puts its work on a branch does not count.
pub fn is_nested_in(mode: &Mode, workflows: &[Workflow]) -> bool {
    let mut others = workflows
        .iter()
        .filter(|other| mode.needs_branch || !other.needs_branch());
    others.any(|other| {
        other.routed_modes()[1..]
            .iter()
            .any(|inner| inner.key == mode.key)
    })
}
