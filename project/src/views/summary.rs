//! A run as the description of a pull request.

use gatefold::internal::Secrets;
use gatefold_core::{Cause, Fact, Observation, Response, RunEnd, RunId, Stage, WaitKind, outcome};

use super::change::Diff;
use super::confinement::ConfinementView;
use super::items::ItemView;
use super::markdown::{block, folded, span};
use super::mode_changes;
use super::record::{Reached, Record, Source};
use super::spending::{Usage, add_so_far, calls_under_way};
use super::status::WaitView;
use crate::Result;
use crate::config::RunConfig;
use crate::context::Project;
use crate::text::{counted, format_duration};

/// GitHub refuses a description of over 65,536 characters.
const MOST_BYTES: usize = 60_000;
/// The most bytes of one quoted text, and the most entries of one list. Each is tried until the whole fits.
const SIZES: [(usize, usize); 4] = [(6000, 100), (1500, 40), (300, 15), (100, 3)];

/// Markdown about the runs that this one follows up on, and then about itself.
pub async fn summary(project: &Project, id: &RunId) -> Result<String> {
    let mut records = vec![Record::of(project, id).await?];
    while let Some(earlier) = records
        .last()
        .and_then(|last| last.state().delivery.follows.as_ref())
        && records.iter().all(|record| record.run.id != earlier.run)
        && let Ok(record) = Record::of(project, &earlier.run).await
        && record
            .state()
            .delivery
            .follow_ups
            .contains(&records[records.len() - 1].run.id)
    {
        records.push(record);
    }
    let mut parts = Vec::new();
    for (quoted, listed) in SIZES {
        parts.clear();
        for record in records.iter().rev() {
            parts.push(
                Writer {
                    project,
                    record,
                    quoted,
                    listed,
                }
                .whole()
                .await?,
            );
        }
        if parts.iter().map(String::len).sum::<usize>() <= MOST_BYTES {
            break;
        }
    }
    // The first goal and the latest run matter most.
    let (mut bytes, mut left_out) = (parts.iter().map(String::len).sum::<usize>(), 0);
    while bytes > MOST_BYTES && left_out + 2 < parts.len() {
        left_out += 1;
        bytes -= parts[left_out].len();
    }
    if left_out > 0 {
        let notice = format!("Follow-ups that are left out here, for length: {left_out}.\n");
        parts.splice(1..=left_out, [notice]);
    }
    Ok(parts.join("\n---\n\n"))
}

/// Gives a command the summary of its own run.
pub(crate) struct OfCalls(pub(crate) Project);

#[gatefold::async_trait]
impl gatefold_adapters::Summariser for OfCalls {
    async fn summary(&self, run: &RunId) -> Result<String, gatefold::BoxError> {
        Ok(summary(&self.0, run).await.map_err(|error| error.cause)?)
    }
}

struct Writer<'a> {
    project: &'a Project,
    record: &'a Record,
    quoted: usize,
    listed: usize,
}

impl Writer<'_> {
    async fn whole(&self) -> Result<String> {
        let state = self.record.state();
        let run = &self.record.run;
        let config = RunConfig::of(self.project, run).await.ok();
        let secrets = config
            .as_ref()
            .map(|config| config.seen_secrets(self.project, &run.id))
            .unwrap_or_default();
        let goal = self.project.text(&run.id, state.goal).await?;
        let sections = [
            (
                if state.delivery.follows.is_some() {
                    "Follow-up"
                } else {
                    "Goal"
                },
                self.standing() + &block(&secrets.mask(&goal), self.quoted),
            ),
            (
                if self.lands_parts() { "Tasks" } else { "Candidates" },
                self.items().await?,
            ),
            ("Approach", self.approach().await?),
            ("Files", self.list(self.files(config, &secrets).await)),
            ("Reviews", self.reviews().await?),
            ("Checks", self.list(self.checks())),
            ("Approvals", self.list(self.approvals().await?)),
            ("Overrides", self.list(self.overrides().await?)),
            ("Time and cost", self.cost()),
        ];
        let written = sections.iter().filter(|(_, text)| !text.is_empty());
        let text =
            Vec::from_iter(written.map(|(heading, text)| format!("## {heading}\n\n{text}"))).join("\n");
        // A file may have got its password only after that was stored.
        Ok(secrets.mask(&text).into_owned())
    }

    fn lands_parts(&self) -> bool {
        self.record.state().worktrees.values().any(|part| part.lands)
    }

    async fn items(&self) -> Result<String> {
        let Self { project, record, .. } = self;
        let items = ItemView::all(project, &record.run, &WaitView::all(project, &record.run).await?).await?;
        Ok(ItemView::markdown(&items, self.listed * 3))
    }

    /// A warning, unless the work has passed.
    fn standing(&self) -> String {
        let state = self.record.state();
        let why = match (state.stage, state.outcome.as_deref()) {
            _ if state.delivery.is_overridden => "is done only because a person overrode a gate".to_owned(),
            _ if state.delivery.failed_alone().is_some() => {
                "has passed only among files that its commit would lack".to_owned()
            }
            (Stage::Ready | Stage::Ended(RunEnd::Completed), Some(outcome::DONE)) => {
                match (&state.delivery.passed, state.final_tree()) {
                    (Some(passed), Some(last)) if passed == last => return String::new(),
                    _ if !state.delivery.commits.is_empty() => return String::new(),
                    _ => "has ended on files that did not pass its gates".to_owned(),
                }
            }
            (Stage::Ended(RunEnd::Completed), Some(other)) => format!("has ended as {}", span(other)),
            (Stage::Ended(end), _) => format!(
                "has {}",
                if end == RunEnd::Cancelled {
                    "been cancelled"
                } else {
                    "failed"
                }
            ),
            _ if state
                .final_tree()
                .is_some_and(|last| state.delivery.has_committed(last)) =>
            {
                return String::new();
            }
            _ if self.lands_parts() => "has tasks that have not landed".to_owned(),
            _ => "has not passed its gates yet".to_owned(),
        };
        format!("**This run {why}.**\n\n")
    }

    /// The first builder's report, and the plan: the first reply that passed a gate before any work.
    async fn approach(&self) -> Result<String> {
        let mut results = self.record.results.iter();
        let mut text = String::new();
        if let Some(built) = results.clone().find(|result| {
            matches!(result.source, Source::Builder)
                && result
                    .worktree
                    .as_ref()
                    .is_none_or(|key| self.record.state().worktrees[key].is_taken)
        }) {
            text += &format!(
                "The report of {}:\n\n{}",
                span(&built.at.label()),
                block(&self.text(built).await?, self.quoted)
            );
        }
        if let Some(plan) = results.find(|result| {
            !result.is_about_work
                && result.outcome.passed
                && matches!(result.source, Source::Reader { has_gate: true })
        }) {
            text += &format!("\n{}", folded("The plan", &self.text(plan).await?, self.quoted));
        }
        Ok(text)
    }

    async fn files(&self, config: Option<RunConfig>, secrets: &Secrets) -> Vec<String> {
        let Record { run, .. } = self.record;
        if let Some(Err(error)) = config
            .as_ref()
            .map(|config| config.check_can_mask_files(self.project, &run.id))
        {
            return vec![format!("They are not listed, since {}.", span(&error.cause))];
        }
        let format = ["--numstat"];
        let listing = match (
            &run.state.delivery.branch_at_start,
            run.state.delivery.commits.last(),
        ) {
            (Some(start), Some(last)) => config
                .as_ref()
                .and_then(|config| config.checkout_workspace(self.project, &run.id).ok())
                .and_then(|workspace| workspace.diff(&start.tree, &last.tree, &format).ok()),
            _ if self.project.file.is_some() => None,
            _ => Diff::of(self.project, run, None, &format)
                .await
                .ok()
                .map(|diff| diff.bytes),
        };
        let Some(listing) = listing.filter(|_| config.is_some()) else {
            return vec!["The run's files are not here.".into()];
        };
        let file = |line: &str| match Vec::from_iter(line.splitn(3, '\t'))[..] {
            ["-", "-", path] => Some(format!("{} (binary)", span(path))),
            [added, removed, path] => Some(format!("{} (+{added} −{removed})", span(path))),
            _ => None,
        };

        let delivery = &run.state.delivery;
        let left_out = delivery
            .commits
            .last()
            .map(|last| &last.left_out)
            .or(delivery.check.as_ref().map(|check| &check.left_out));
        let left_out = left_out.into_iter().flatten();
        let left_out = left_out.map(|path| {
            format!(
                "{} (the gates saw it, and it is left out)",
                span(&secrets.mask(path))
            )
        });
        secrets
            .mask(&String::from_utf8_lossy(&listing))
            .lines()
            .filter_map(file)
            .chain(left_out)
            .collect()
    }

    async fn reviews(&self) -> Result<String> {
        let results = &self.record.results;
        let is_review = |result: &Reached| {
            result.is_about_work && matches!(result.source, Source::Reader { has_gate: true })
        };
        let reviews = Vec::from_iter(results.iter().enumerate().filter(|(_, result)| is_review(result)));
        let left_out = reviews.len().saturating_sub(self.listed);
        let mut parts = Vec::from_iter(
            (left_out > 0).then(|| format!("{} left out.\n", counted(left_out as u64, "earlier review"))),
        );
        for (position, review) in &reviews[left_out..] {
            let later = &results[position + 1..];
            let next = later.iter().find(|next| {
                next.at.label() == review.at.label()
                    && (is_review(next) || next.outcome.cause == Cause::Override)
            });
            let answer = later
                .iter()
                .take_while(|other| next.is_none_or(|next| other.seq < next.seq))
                .find(|other| matches!(other.source, Source::Builder) && other.worktree == review.worktree);
            let fate = match next {
                None if review.outcome.passed && self.is_about_earlier_files(review) => {
                    " The files have changed since.".to_owned()
                }
                _ if review.outcome.passed => String::new(),
                Some(next) if next.outcome.cause == Cause::Override => {
                    " **A person overrode it.**".to_owned()
                }
                Some(next) => format!(" The next review gave {}.", span(&next.outcome.name)),
                None => " **No later review has cleared it.**".to_owned(),
            };
            let mut part = format!(
                "{} gave {}.{fate}\n\n",
                span(&review.at.label()),
                span(&review.outcome.name)
            );
            part += &folded("What it found", &self.text(review).await?, self.quoted);
            if let Some(answer) = answer.filter(|_| !review.outcome.passed) {
                part += &folded("What the builder did", &self.text(answer).await?, self.quoted);
            }
            parts.push(part);
        }
        Ok(parts.join("\n"))
    }

    fn is_about_earlier_files(&self, result: &Reached) -> bool {
        let passed = self.record.state().delivery.passed.as_deref();
        result.worktree.is_none() && passed.is_some_and(|tree| result.outcome.git_tree() != Some(tree))
    }

    /// Each check's last result.
    fn checks(&self) -> Vec<String> {
        let results = &self.record.results;
        let mut runs = std::collections::BTreeMap::<_, Vec<&Reached>>::new();
        for result in results {
            if let Source::Check { command, .. } = &result.source {
                runs.entry((result.is_about_work, result.at.label(), command))
                    .or_default()
                    .push(result);
            }
        }
        let line = |((is_about_work, label, command), runs): ((bool, String, &String), Vec<&Reached>)| {
            let last = runs[runs.len() - 1];
            let failures = runs[..runs.len() - 1]
                .iter()
                .filter(|run| !run.outcome.passed)
                .count() as u64;
            let after = match failures {
                _ if !is_about_work => " before the change".to_owned(),
                _ if self.is_about_earlier_files(last) => ", but not on the final files".to_owned(),
                0 => String::new(),
                _ => format!(", after {}", counted(failures, "failure")),
            };
            format!(
                "{} {} in {}{after}",
                span(command),
                if last.outcome.passed {
                    "passed"
                } else {
                    "**failed**"
                },
                span(&label)
            )
        };
        let check = self.record.state().delivery.check.iter();
        let alone = check.flat_map(|check| {
            check.repeated.iter().map(|at| {
                let has_failed = check.failure.is_some() && check.repeated.last() == Some(at);
                format!(
                    "{} {} on the commit's files alone",
                    span(&at.label()),
                    if has_failed { "**failed**" } else { "passed" }
                )
            })
        });
        runs.into_iter().map(line).chain(alone).collect()
    }

    async fn approvals(&self) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        for result in &self.record.results {
            if let Source::Person { by, signature, .. } = &result.source
                && result.outcome.judges_files()
                && !result.outcome.overridden
            {
                let remark = Some(self.text(result).await?).filter(|remark| !remark.is_empty());
                lines.push(format!(
                    "{} gave {} in {}{}{}",
                    span(by),
                    span(&result.outcome.name),
                    span(&result.at.label()),
                    if signature.is_some() {
                        ", with a signature"
                    } else {
                        ""
                    },
                    remark
                        .map(|remark| format!(": {}", span(&remark)))
                        .unwrap_or_default()
                ));
            }
        }
        Ok(lines)
    }

    /// Whatever a person did that the mode did not ask for.
    async fn overrides(&self) -> Result<Vec<String>> {
        let mut state = gatefold_core::State::default();
        let mut lines = Vec::new();
        for entry in &self.record.history {
            if let Fact::Observed(observation) = &entry.event.fact
                && let Some((by, what, text)) = intervention(&state, observation)
            {
                let quote = match text {
                    Some(text) => format!(": {}", span(&self.project.text(&self.record.run.id, text).await?)),
                    None => String::new(),
                };
                lines.push(format!("{} {what}{quote}", span(by)));
            }
            state.evolve(&entry.event);
        }
        let sandbox = ConfinementView::of(&state.sandbox);
        if sandbox.has_unconfined_calls() {
            lines.extend(sandbox.summary().map(|summary| format!("Sandbox: {summary}")));
        }
        lines.extend(
            state
                .sandbox
                .inspection
                .weakened_tests
                .iter()
                .map(|line| format!("Tests: {}", span(line))),
        );
        Ok(lines)
    }

    fn cost(&self) -> String {
        let state = self.record.state();
        let mut total = state.usage;
        for (_, report) in calls_under_way(self.project, &self.record.run) {
            add_so_far(&mut total, &report);
        }
        let usage = Usage::of(total);
        let took = format_duration(state.last_worked.since(state.started));
        format!(
            "Run {} of {} took {took}, with {} in calls: {}.\n",
            span(self.record.run.id.as_str()),
            span(&state.mode),
            usage.time(),
            usage.to_text()
        )
    }

    fn list(&self, lines: Vec<String>) -> String {
        let more = lines.len().saturating_sub(self.listed);
        let shown = lines
            .into_iter()
            .take(self.listed)
            .chain((more > 0).then(|| format!("and {more} more")));
        shown.map(|line| format!("- {line}\n")).collect()
    }

    async fn text(&self, result: &Reached) -> Result<String> {
        self.record.text_of(self.project, result).await
    }
}

/// Who did what, and the text that they gave.
fn intervention<'o>(
    state: &gatefold_core::State,
    observation: &'o Observation,
) -> Option<(&'o str, String, Option<gatefold_core::Hash>)> {
    Some(match observation {
        Observation::Told { by, text } => (by, "told the agents".into(), Some(*text)),
        Observation::ItemAdded { by, key, .. } => (by, format!("added the task {}", span(key)), None),
        Observation::ItemsDropped { by, keys, .. } => {
            (by, format!("dropped {}", span(&keys.join(", "))), None)
        }
        Observation::ArtifactEdited { by, name, .. } => (by, format!("edited {}", span(name)), None),
        Observation::ModeReplaced { by, changes, .. } => (
            by,
            format!(
                "edited the mode: {}",
                Vec::from_iter(mode_changes::lines(changes).iter().map(|line| span(line))).join(", ")
            ),
            None,
        ),
        Observation::RunForked { by, parent, .. } => (
            by,
            format!("forked this run from {}", span(parent.as_str())),
            None,
        ),
        Observation::PersonResponded {
            wait,
            by,
            response,
            text,
            ..
        } => {
            let wait = state.waits.get(wait)?;
            let phase = span(&wait.at.label());
            let what = match response {
                Response::Settle { outcome } => format!("settled {phase} as {}", span(outcome)),
                Response::Extend { rounds } => format!("gave {phase} {} more", counted(*rounds, "round")),
                Response::Decide { .. } if wait.kind == WaitKind::Protected => {
                    let (_, files) = state.visits.get(&wait.at)?.held.as_ref()?;
                    format!(
                        "approved changes to the protected files {}",
                        span(&Vec::from_iter(files.keys().cloned()).join(", "))
                    )
                }
                _ => return None,
            };
            (by, what, *text)
        }
        _ => return None,
    })
}
