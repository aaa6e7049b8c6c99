//! Overrides a role so that a whole mode plays it.

use std::collections::BTreeMap;

use gatefold_core::Tools;
use gatefold_core::spec::{PhaseSpec, Scalar};

use crate::LoadError;

/// Makes each of the role's phases run the mode `key`, with the phase's prompt as the goal. Returns whether
/// the role has any phase.
pub(crate) fn override_roles(
    phases: &mut [PhaseSpec],
    role: &str,
    key: &str,
    writes: bool,
) -> Result<bool, LoadError> {
    let mut found = false;
    for phase in phases {
        found |= override_roles(
            phase.parallel.as_deref_mut().unwrap_or_default(),
            role,
            key,
            writes,
        )?;
        if phase.agent.as_deref() != Some(role) {
            continue;
        }
        let obstacles = [
            (phase.gate.is_some(), "has a gate, which reads an agent's reply"),
            (phase.collect.is_some(), "collects an agent's files"),
            (phase.once == Some(true), "must be called only once"),
            (
                writes && phase.tools.is_some_and(|tools| tools != Tools::Write),
                "must not write, and that mode does",
            ),
        ];
        if let Some((_, why)) = obstacles.into_iter().find(|(holds, _)| *holds) {
            let message = format!(
                "no mode can play `{role}`, since its phase `{}` {why}",
                phase.name
            );
            return Err(LoadError::new(
                message,
                "name an agent for it, or write a mode that nests the other",
            ));
        }
        let goal = (
            "goal".to_owned(),
            Scalar::String(phase.prompt.take().unwrap_or_default()),
        );
        phase.agent = None;
        phase.mode = Some(key.to_owned());
        phase.with = Some(BTreeMap::from([goal]));
        // The nested mode's artifact names may collide with the outer mode's.
        phase.subfolder = Some(true);
        // These keys configure a single call, and the nested mode makes its own calls.
        phase.prompt_file = None;
        phase.agent_file = None;
        phase.tools = None;
        phase.repairs = None;
        phase.timeout = None;
        phase.attempts = None;
        phase.once = None;
        phase.conversation = None;
        phase.cache = None;
        phase.must_change = None;
        phase.owner = None;
        phase.wave = None;
        phase.free_order = None;
        found = true;
    }
    Ok(found)
}
