//! Time and cost by phase, in the words of `status`.

use gatefold_core::UsageTotal;
use serde::Serialize;

use super::Content;
use crate::views::record::Record;
use crate::views::spending::Usage;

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

pub(super) fn view(record: &Record) -> Content {
    let phases = record
        .usage_by_phase
        .iter()
        .map(|(path, usage)| (path.as_str(), Spent::of(*usage)));
    Content::new(
        CostView {
            phases: phases.collect(),
            total: Spent::of(record.state().usage),
        },
        [],
    )
}
