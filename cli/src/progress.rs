//! Live progress on stderr. It follows the log like any other reader, so it shows only what is durable.

use std::time::Duration;

use gatefold::machine::{Activity, Decision, Delay, Fact};
use gatefold::{CancellationToken, Run};
use indicatif::{ProgressBar, ProgressStyle};

use crate::failure::Failure;
use crate::output;
use crate::session::Session;
use crate::story::Narrator;

/// Tells what happens after `run`, until `done` is cancelled and all has been told.
pub(crate) async fn follow(session: &Session, mut run: Run, done: &CancellationToken) -> Result<(), Failure> {
    // It draws itself only on a terminal.
    let spinner = ProgressBar::new_spinner().with_finish(indicatif::ProgressFinish::AndClear);
    let began = std::time::Instant::now();
    let style = ProgressStyle::with_template("{spinner} {wide_msg}")
        .unwrap_or_else(|_| ProgressStyle::default_spinner());
    spinner.set_style(style);
    let mut narrator = Narrator::new(session, run.id.clone());
    loop {
        let was_done = done.is_cancelled();
        let entries = session.engine.advance(&mut run).await?;
        for entry in &entries {
            let line = narrator.line(entry).await?;
            // A pause gets its one notice from the summary.
            let is_notice = matches!(
                entry.event.fact,
                Fact::Decided(Decision::WaitOpened { .. } | Decision::RoundsExhausted { .. })
            );
            if let Some(line) = line.filter(|_| !is_notice) {
                spinner.suspend(|| output::remark(&line));
            }
        }
        if !entries.is_empty() {
            continue;
        }
        if was_done {
            return Ok(());
        }
        let mut appended = session.engine.store().watch(&run.id, run.head.seq);
        loop {
            spinner.set_message(format!(
                "{} · {} in all",
                activity(session, &run),
                output::duration(began.elapsed())
            ));
            spinner.tick();
            tokio::select! {
                _ = &mut appended => break,
                () = done.cancelled() => break,
                () = tokio::time::sleep(Duration::from_millis(100)), if !spinner.is_hidden() => {}
            }
        }
    }
}

fn activity(session: &Session, run: &Run) -> String {
    let (state, now) = (&run.state, session.engine.now());
    let doing = match state.visits.get(&state.latest).map(|visit| &visit.activity) {
        Some(Activity::Calling { round, .. }) => {
            format!(" · round {round} · {}", output::duration(now.since(state.updated)))
        }
        Some(Activity::Sleeping { delay, until }) => {
            let why = if *delay == Delay::RateLimit { "rate limited" } else { "backing off" };
            format!(" · {why} for {}", output::duration(until.since(now)))
        }
        _ => String::new(),
    };
    state.latest.path() + &doing
}
