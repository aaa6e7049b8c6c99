//! A run's status in words.

use super::{Delayed, Status, StatusView, visits};
use crate::text::{SLASH_COMMAND, local_date_and_time, truncate};
use crate::views::items::ItemView;

const SHOWN_WAITS: usize = 10;

impl StatusView {
    pub fn headline(&self) -> String {
        let mut text = format!("Run {} ({}): {}", self.run, self.mode, self.status);
        if let Some(phase) = &self.phase {
            text += &format!(" in {phase}");
        }
        if let Some(round @ 2..) = self.round {
            text += &format!(", round {round}");
        }
        if let Some(outcome) = self.notable_outcome() {
            text += &format!(", with the outcome `{outcome}`");
        }
        if self.overridden {
            text += ", by an override";
        }
        text
    }

    /// The mode's outcome, if the status alone would mislead.
    pub fn notable_outcome(&self) -> Option<&str> {
        let outcome = self.outcome.as_deref();
        outcome
            .filter(|outcome| *outcome != gatefold_core::outcome::DONE && *outcome != self.status.to_string())
    }

    pub fn to_text(&self) -> String {
        let mut text = self.headline() + "\n";
        let mut row = |name: &str, value: &str| text += &format!("  {name:<10}{value}\n");
        row("goal", &truncate(&self.goal, 100));
        if let Some(result) = &self.result {
            row("result", &truncate(&result.to_string(), 200));
        }
        if !self.rounds.is_empty() {
            let rounds: Vec<_> = self
                .rounds
                .iter()
                .map(|(path, count)| format!("{path} {count}"))
                .collect();
            row("rounds", &rounds.join(", "));
        }
        // The items say all there is to say about a run at rest.
        let visits = if self.items.is_empty() || self.status == Status::Running {
            &self.tree[..]
        } else {
            &[]
        };
        for (index, line) in visits::lines(visits).iter().enumerate() {
            row(if index == 0 { "tree" } else { "" }, line);
        }
        for (index, line) in ItemView::lines(&self.items).iter().enumerate() {
            row(if index == 0 { "items" } else { "" }, line);
        }
        if let Some(activity) = &self.activity {
            row("doing", &truncate(activity, 100));
        }
        for (name, value) in self.spending.rows() {
            row(name, &value);
        }
        for delay in self.delays_in_words() {
            row("delayed", &delay);
        }
        if let Some(branch) = &self.branch {
            let has_ended = matches!(self.status, Status::Ended(_));
            let state = match &branch.commit {
                Some(commit) if branch.has_change => format!("at {commit:.12}"),
                Some(_) => "has no new commit, since the run changed nothing".to_owned(),
                None if has_ended && self.objection.is_some() => "has no commit of this run".to_owned(),
                None if has_ended => {
                    "has no commit of this run, since no tree has passed its gates".to_owned()
                }
                None => "has no commit of this run yet".to_owned(),
            };
            row("branch", &format!("{} {state}", truncate(&branch.name, 100)));
            if !branch.left_out.is_empty() {
                row("left out", &crate::text::list_paths(&branch.left_out));
            }
        }
        if !self.left_out.is_empty() && self.objection.is_none() {
            row("left out", &crate::text::list_paths(&self.left_out));
        }
        if let Some(objection) = &self.objection {
            let has_commit = self.branch.as_ref().is_some_and(|branch| branch.commit.is_some());
            row(
                if has_commit { "left over" } else { "no commit" },
                &truncate(objection, 200),
            );
        }
        if let Some(earlier) = &self.follows {
            row("follows", earlier.as_str());
        }
        for later in &self.follow_ups {
            row("follow-up", later.as_str());
        }
        if let Some(queue) = &self.queue {
            row("queue", &truncate(queue, 100));
        }
        for (name, value) in &self.labels {
            row("label", &truncate(&format!("{name} = {value}"), 100));
        }
        for (name, count) in self.unread_signals.iter().take(SHOWN_WAITS) {
            row(
                "unread",
                &format!(
                    "{} named {:?}",
                    crate::text::counted(*count, "signal"),
                    truncate(name, 80)
                ),
            );
        }
        if !self.grants.is_empty() {
            row("grants", &self.grants.join(", "));
        }
        for denial in &self.sandbox.denials {
            row("sandbox", denial);
        }
        if let Some(folder) = &self.worktree {
            row("worktree", folder);
        }
        if let Some(folder) = &self.artifacts {
            row("artifacts", folder);
        }
        if let Some(conversation) = &self.host {
            row(
                "host",
                &format!(
                    "{}, conversation {}",
                    conversation.host,
                    truncate(&conversation.session, 60)
                ),
            );
        }
        if let Some(machine) = &self.machine
            && self.is_in_database
        {
            row(
                "machine",
                &format!("{machine}, which has its files; it stays there unless a person moves it"),
            );
        }
        if let Some(driver) = &self.driver {
            row("driver", &driver.to_string());
        }
        text + &self.next_steps()
    }

    /// The open waits, and what to type next.
    pub fn next_steps(&self) -> String {
        let mut text = String::new();
        // A running run can have waits too: one part of a fan-out may wait while the others go on.
        for wait in self.waiting.iter().take(SHOWN_WAITS) {
            text += "\n";
            text += &if self.host.is_some() {
                wait.to_hosted_text()
            } else {
                wait.to_text()
            };
            for command in &wait.next {
                text += &format!("\n  {command}");
            }
            if !self.is_from_log {
                text += "\n";
            }
        }
        if let more @ 1.. = self.waiting.len().saturating_sub(SHOWN_WAITS) {
            text += &format!(
                "\nAnd {more} more, which `status --json` lists. Without an id, `retry` is for all.\n"
            );
        }
        if !self.delays.is_empty() && !self.is_from_log {
            text += &format!(
                "\nTo try again now: {}\n",
                self.resume_command.replacen(" resume ", " retry ", 1)
            );
        }
        if let Some(advice) = self.advice() {
            text += &format!("\n{advice}\n");
        }
        text
    }

    pub(crate) fn delays_in_words(&self) -> impl Iterator<Item = String> {
        self.delays.iter().map(
            |Delayed {
                 phase,
                 kind,
                 ends_at,
                 unusable,
                 ..
             }| {
                let why = crate::views::delay::cause(*kind);
                let others = unusable
                    .iter()
                    .map(|agent| format!("; {} is logged out or cannot be used", truncate(agent, 60)));
                let (until, others) = (local_date_and_time(*ends_at), String::from_iter(others));
                format!("{phase}, until {until}, after {why}{others}")
            },
        )
    }

    fn advice(&self) -> Option<String> {
        let is_waiting = self.status == Status::Waiting;
        let resume_in_host = format!("/{SLASH_COMMAND} resume {}", self.run);
        Some(match (&self.handler, &self.host) {
            _ if self.is_from_log => {
                format!(
                    "That is as of event {}, at {}.",
                    self.events,
                    local_date_and_time(self.updated_at)
                )
            }
            (Some(_), _) if self.is_inert => format!("No worker claims it until: {}", self.resume_command),
            (Some(handler), _) if self.awaits_admission => format!(
                "It waits for room in its queue, and for a worker that serves the queue and has `{handler}`."
            ),
            (Some(handler), _) if self.status.needs_driver() => {
                format!(
                    "No worker has claimed it. It needs a running program that has registered `{handler}`."
                )
            }
            (Some(_), _) if is_waiting => return None,
            (_, Some(_)) if is_waiting => {
                format!("After a command in a terminal, go on in your agent with: {resume_in_host}")
            }
            (_, Some(_)) => {
                format!(
                    "Next: in your agent, {resume_in_host}\n      or here, {}",
                    self.next.join(", ")
                )
            }
            _ if is_waiting => format!("Then go on with: {}", self.resume_command),
            _ if self.next.is_empty() => return None,
            _ => format!("Next: {}", self.next.join("\n      ")),
        })
    }
}
