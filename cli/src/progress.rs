//! Live progress on stderr. It follows the log like any other reader, so it shows only what is durable.

use std::time::Duration;

use gatefold::{CancellationToken, Run};
use gatefold_core::{Activity, AttemptId, Decision, Delay, Fact};
use indicatif::{ProgressBar, ProgressStyle};

use crate::failure::Failure;
use crate::output;
use crate::session::Session;
use crate::story::Narrator;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detail {
    /// The events. A terminal also shows the agent's latest doing.
    Story,
    /// Each thing that the agent does as well.
    Everything,
}

/// Follows what the run's current call is doing.
#[derive(Default)]
pub(crate) struct Onlooker {
    attempt: Option<AttemptId>,
    offset: u64,
    pub(crate) latest: Option<String>,
}

impl Onlooker {
    /// What is new since the last look.
    pub(crate) fn look(&mut self, session: &Session, run: &Run) -> Vec<String> {
        let attempt = run.state.calls().next();
        if attempt != self.attempt {
            *self = Self { attempt, ..Self::default() };
        }
        let spool = session.workspace(session.project.clone(), &run.id);
        let doings = self
            .attempt
            .as_ref()
            .map(|attempt| spool.activity(attempt, &mut self.offset))
            .unwrap_or_default();
        self.latest = doings.last().cloned().or(self.latest.take());
        doings
    }
}

/// Tells what happens after `run`, until `done` is cancelled and all has been told.
pub(crate) async fn follow(
    session: &Session,
    mut run: Run,
    detail: Detail,
    done: &CancellationToken,
) -> Result<(), Failure> {
    // It draws itself only on a terminal.
    let spinner = ProgressBar::new_spinner().with_finish(indicatif::ProgressFinish::AndClear);
    let began = std::time::Instant::now();
    let style = ProgressStyle::with_template("{spinner} {wide_msg}")
        .unwrap_or_else(|_| ProgressStyle::default_spinner());
    spinner.set_style(style);
    let mut onlooker = Onlooker::default();
    let is_live = detail == Detail::Everything || !spinner.is_hidden();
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
            for doing in onlooker.look(session, &run).iter().filter(|_| detail == Detail::Everything) {
                spinner.suspend(|| output::remark(&format!("{:23}  │ {doing}", "")));
            }
            let doing = onlooker
                .latest
                .as_ref()
                .map(|doing| format!(" · {}", output::gist(doing, 200)))
                .unwrap_or_default();
            spinner.set_message(format!(
                "{} · {} in all{doing}",
                activity(session, &run),
                output::duration(began.elapsed())
            ));
            spinner.tick();
            tokio::select! {
                _ = &mut appended => break,
                () = done.cancelled() => break,
                () = tokio::time::sleep(Duration::from_millis(100)), if is_live => {}
            }
        }
    }
}

fn activity(session: &Session, run: &Run) -> String {
    let (state, now) = (&run.state, session.engine.now());
    if let Some((at, fan)) = state.fans.first_key_value() {
        return format!("{} · {} at work", crate::tree::bar(at, fan), state.calls().count());
    }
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
