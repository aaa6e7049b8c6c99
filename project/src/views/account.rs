//! What a follow-up's agents are told of the earlier run.

use crate::Result;
use crate::context::Project;
use crate::views::record::{Record, Source};

/// The most bytes of one earlier reply that agents are shown.
const QUOTED_BYTES: usize = 8000;
const EARLIER_ACCOUNT_BYTES: usize = 16_000;
const MOST_REVIEWS: usize = 4;

/// The goal, the plan, the last reviews and the last report.
pub(crate) async fn account(project: &Project, record: &Record) -> Result<String> {
    let (id, state) = (&record.run.id, record.state());
    let part = |tag: &str, about: &str, text: &str, most: usize| {
        format!(
            "<{tag}{about}>\n{}\n</{tag}>\n",
            text[..text.floor_char_boundary(most)].trim()
        )
    };
    let mut told = String::new();
    if let Some(before) = &state.delivery.follows {
        told += &part(
            "run-before-that",
            "",
            &project.text(id, before.account).await?,
            EARLIER_ACCOUNT_BYTES,
        );
    }
    told += &part("goal", "", &project.text(id, state.goal).await?, QUOTED_BYTES);
    let gated = record.results.iter().filter(|result| {
        matches!(
            result.source,
            Source::Reader { has_gate: true } | Source::Person { .. }
        )
    });
    let (reviews, plans): (Vec<_>, Vec<_>) = gated.partition(|result| result.is_about_work);
    let report = record
        .results
        .iter()
        .rfind(|result| matches!(result.source, Source::Builder));
    let mut shown = Vec::from_iter(
        plans
            .into_iter()
            .filter(|plan| plan.outcome.passed)
            .take(2)
            .chain(reviews.into_iter().rev().take(MOST_REVIEWS))
            .chain(report),
    );
    shown.sort_by_key(|result| result.seq);
    for result in shown {
        let about = format!(" phase={:?} outcome={:?}", result.at.label(), result.outcome.name);
        told += &part(
            "reply",
            &about,
            &record.text_of(project, result).await?,
            QUOTED_BYTES,
        );
    }
    Ok(told.trim_end().to_owned())
}
