//! How an edited mode differs, in words.

use gatefold_core::ModeChanges;

pub(crate) fn lines(changes: &ModeChanges) -> Vec<String> {
    let kinds = [
        ("adds", &changes.added),
        ("removes", &changes.removed),
        ("edits", &changes.edited),
    ];
    let listed = kinds.into_iter().filter(|(_, phases)| !phases.is_empty());
    let mut lines = Vec::from_iter(listed.map(|(verb, phases)| {
        format!(
            "it {verb} {}",
            Vec::from_iter(phases.iter().map(ToString::to_string)).join(", ")
        )
    }));
    if !changes.weaker.is_empty() {
        lines.push(format!("it may weaken a gate at {}", weaker(changes)));
    }
    if lines.is_empty() {
        lines.push("it changes only limits, names, defaults or stricter rules".into());
    }
    lines
}

pub(crate) fn weaker(changes: &ModeChanges) -> String {
    Vec::from_iter(
        changes
            .weaker
            .iter()
            .map(|(phase, how)| format!("{phase} ({how})")),
    )
    .join(", ")
}
