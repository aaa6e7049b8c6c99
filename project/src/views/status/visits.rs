//! The visits that are under way, as a tree.

use gatefold_core::{Activity, Address, Fan, State};
use serde::Serialize;

use crate::text::truncate;

const SHOWN_ROWS: usize = 40;
const BAR_CELLS: usize = 20;

/// One visit. Nodes are listed depth first, so each follows its parent.
#[derive(Serialize)]
pub struct Node {
    phase: String,
    item: Option<String>,
    depth: usize,
    doing: &'static str,
    round: u32,
    parts: Option<Parts>,
    #[serde(skip)]
    name: String,
}

#[derive(Serialize)]
struct Parts {
    total: usize,
    begun: usize,
    ended: usize,
}

pub fn nodes(state: &State) -> Vec<Node> {
    let node = |(at, visit): (&Address, &std::sync::Arc<gatefold_core::Visit>)| Node {
        phase: at.path(),
        item: at.item().map(str::to_owned),
        depth: at.ancestors().count(),
        doing: match visit.activity {
            Activity::Calling { .. } => "calling",
            Activity::Sleeping { .. } => "delayed",
            Activity::Waiting(_) => "waiting",
            Activity::Queued | Activity::Held => "queued",
            Activity::Nested | Activity::Leading => "open",
            _ => "next",
        },
        round: state.progress(at).map_or(0, |progress| progress.rounds) + u32::from(visit.outcome.is_none()),
        parts: state.fans.get(at).map(|fan| Parts {
            total: fan.parts.len(),
            begun: fan.begun,
            ended: fan.ended,
        }),
        name: at
            .item()
            .filter(|_| at.is_item())
            .map(|key| format!("[{}]", truncate(key, 60)))
            .or(at
                .task()
                .map(|key| format!("{} {}", at.phase(), truncate(key, 60))))
            .unwrap_or(at.phase().to_owned()),
    };
    state.visits.iter().map(node).collect()
}

/// The tree as text. Empty without a fan-out or a task, since the phase's path is then enough.
pub fn lines(nodes: &[Node]) -> Vec<String> {
    if nodes
        .iter()
        .all(|node| node.parts.is_none() && node.item.is_none())
    {
        return Vec::new();
    }
    let line = |node: &Node| {
        let detail = match (&node.parts, node.doing) {
            (Some(Parts { total, ended, .. }), _) => format!(": {ended} of {total} done"),
            (_, "open") => String::new(),
            (_, doing) if node.round > 1 => format!(": {doing}, round {}", node.round),
            (_, doing) => format!(": {doing}"),
        };
        format!("{}{}{detail}", "  ".repeat(node.depth), node.name)
    };
    let more = (nodes.len() > SHOWN_ROWS).then(|| "… (`status --json` has the rest)".to_owned());
    nodes.iter().take(SHOWN_ROWS).map(line).chain(more).collect()
}

/// Such as `phase ▕████░░░░▏ 5/10`.
pub fn bar(at: &Address, fan: &Fan) -> String {
    let full = (BAR_CELLS * fan.ended)
        .checked_div(fan.parts.len())
        .unwrap_or(0)
        .min(BAR_CELLS);
    format!(
        "{} ▕{}{}▏ {}/{}",
        at.path(),
        "█".repeat(full),
        "░".repeat(BAR_CELLS - full),
        fan.ended,
        fan.parts.len()
    )
}
