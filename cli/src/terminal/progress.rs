//! Live progress on stderr. It follows the log like any other reader, so it shows only what is durable.

use std::time::Duration;

use gatefold::CancellationToken;
use gatefold::internal::Run;
use gatefold_core::{Activity, Decision, Fact};
use gatefold_project::Result;
use gatefold_project::context::Project;
use gatefold_project::text::{format_duration, truncate};
use gatefold_project::views::activity::ActivityTail;
use gatefold_project::views::status::visits;
use gatefold_project::views::timeline::EventFormatter;
use indicatif::{ProgressBar, ProgressStyle};

use crate::terminal::output;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detail {
    /// Only events. A terminal also shows the agent's latest activity.
    Events,
    /// Events, and every line of agent activity.
    Everything,
}

/// Prints the events after `run`, until `done` is cancelled and none are left.
pub(crate) async fn follow(
    project: &Project,
    mut run: Run,
    detail: Detail,
    done: &CancellationToken,
) -> Result<()> {
    // The spinner is drawn only on a terminal.
    let spinner = ProgressBar::new_spinner().with_finish(indicatif::ProgressFinish::AndClear);
    let began = std::time::Instant::now();
    let style = ProgressStyle::with_template("{spinner} {wide_msg}")
        .unwrap_or_else(|_| ProgressStyle::default_spinner());
    spinner.set_style(style);
    let mut tail = ActivityTail::default();
    let is_live = detail == Detail::Everything || !spinner.is_hidden();
    let mut formatter = EventFormatter::new(project, run.id.clone());
    loop {
        let was_done = done.is_cancelled();
        let entries = project.engine.advance(&mut run).await?;
        for entry in &entries {
            let line = formatter.line(entry).await?;
            // Skip pauses, which the final status reports.
            let is_notice = matches!(
                entry.event.fact,
                Fact::Decided(Decision::WaitOpened { .. } | Decision::RoundsExhausted { .. })
            );
            if !is_notice && let Some(line) = line {
                spinner.suspend(|| output::remark(&line));
            }
        }
        if !entries.is_empty() {
            continue;
        }
        if was_done {
            return Ok(());
        }
        let mut appended = std::pin::pin!(project.engine.appended(&run.id, run.head.seq));
        loop {
            let new_activity = tail.look(project, &run);
            if detail == Detail::Everything {
                for doing in new_activity {
                    spinner.suspend(|| output::remark(&format!("{:23}  │ {doing}", "")));
                }
            }
            let doing = tail
                .latest
                .as_ref()
                .map(|doing| format!(" · {}", truncate(doing, 200)))
                .unwrap_or_default();
            spinner.set_message(format!(
                "{} · {} in all{doing}",
                activity(project, &run),
                format_duration(began.elapsed())
            ));
            spinner.tick();
            tokio::select! {
                appended = &mut appended => match appended {
                    Err(deleted @ gatefold::Error::UnknownRun(_)) => return Err(deleted.into()),
                    _ => break,
                },
                () = done.cancelled() => break,
                () = tokio::time::sleep(Duration::from_millis(100)), if is_live => {}
            }
        }
    }
}

fn activity(project: &Project, run: &Run) -> String {
    let state = &run.state;
    let now = project.engine.now();
    if let Some((at, fan)) = state.fans.first_key_value() {
        return format!("{} · {} at work", visits::bar(at, fan), state.calls().count());
    }
    let doing = match state.visits.get(&state.latest).map(|visit| &visit.activity) {
        Some(Activity::Calling { round, .. }) => {
            format!(" · round {round} · {}", format_duration(now.since(state.updated)))
        }
        Some(Activity::Sleeping { delay, until }) => {
            let cause = gatefold_project::views::delay::cause(*delay);
            format!(
                " · tries again in {}, after {cause}",
                format_duration(until.since(now))
            )
        }
        _ => String::new(),
    };
    state.latest.path() + &doing
}
