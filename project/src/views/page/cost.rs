//! Time and cost by phase, in the words of `status`.

use gatefold_core::UsageTotal;
use serde::Serialize;

use super::Content;
use crate::context::Project;
use crate::views::record::Record;
use crate::views::spending::{Usage, add_so_far, calls_under_way};

#[derive(Serialize)]
pub(super) struct Spent {
    #[serde(flatten)]
    usage: Usage,
    time: String,
    cost: String,
}

impl Spent {
    pub(super) fn new(usage: Usage) -> Self {
        Self {
            time: usage.time(),
            cost: usage.cost(),
            usage,
        }
    }

    fn of(total: UsageTotal) -> Self {
        Self::new(Usage::of(total))
    }
}

#[derive(Serialize)]
struct CostView<'r> {
    /// In the order in which they first made a call.
    phases: Vec<(&'r str, Spent)>,
    total: Spent,
}

pub(super) fn view(project: &Project, record: &Record) -> Content {
    let (mut phases, mut total) = (record.usage_by_phase.clone(), record.state().usage);
    for (path, report) in calls_under_way(project, &record.run) {
        let position = phases
            .iter()
            .position(|(known, _)| *known == path)
            .unwrap_or_else(|| {
                phases.push((path, UsageTotal::default()));
                phases.len() - 1
            });
        add_so_far(&mut phases[position].1, &report);
        add_so_far(&mut total, &report);
    }
    let phases = phases
        .iter()
        .map(|(path, usage)| (path.as_str(), Spent::of(*usage)));
    let (phases, total) = (phases.collect(), Spent::of(total));
    Content::new(CostView { phases, total }, [])
}
