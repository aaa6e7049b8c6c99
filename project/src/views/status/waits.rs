//! What a run waits for, and how a person resolves it.

use gatefold::Stall;
use gatefold::internal::Run;
use gatefold_core::{Cause, Kind, Tree, Wait, WaitId, WaitKind, Work, Workflow};
use serde::Serialize;

use crate::Result;
use crate::config::RunConfig;
use crate::context::Project;
use crate::text::{SLASH_COMMAND, counted, shell_word};
use crate::views::{spending, timeline};

/// A long text is cut to this many lines on the screen. JSON has all of it.
const SHOWN_LINES: usize = 60;

#[derive(Serialize)]
pub struct WaitView {
    pub id: WaitId,
    pub kind: WaitKind,
    phase: String,
    item: Option<String>,
    #[serde(skip)]
    label: String,
    pub(crate) reason: String,
    text: Option<String>,
    deadline: Option<String>,
    /// What a person can decide besides approving and rejecting.
    pub choices: Vec<String>,
    pub next: Vec<String>,
    /// The first word of each step.
    #[serde(skip)]
    pub(crate) verbs: Vec<String>,
    /// The same steps, as slash commands.
    #[serde(skip)]
    next_in_host: Vec<String>,
}

impl WaitView {
    pub async fn all(project: &Project, run: &Run) -> Result<Vec<Self>> {
        let asks_approval = run
            .state
            .waits
            .values()
            .any(|wait| wait.kind == WaitKind::Approval);
        let workflow = if asks_approval {
            project.engine.workflow(run).await.ok()
        } else {
            None
        };
        let mut views = Vec::new();
        for (id, wait) in &run.state.waits {
            views.push(Self::of(project, run, workflow.as_ref(), *id, wait).await?);
        }
        Ok(views)
    }

    /// Describes one wait. Without `workflow`, `choices` is empty.
    pub async fn of(
        project: &Project,
        run: &Run,
        workflow: Option<&Workflow>,
        id: WaitId,
        wait: &Wait,
    ) -> Result<Self> {
        let child = match run
            .state
            .visits
            .get(&wait.at)
            .and_then(|visit| visit.task.as_ref())
            .map(|task| &task.work)
        {
            Some(Work::Child { run, .. }) => run.as_str(),
            _ => "",
        };
        let (reason, mut next) = explain(run, wait, child);
        let task = run
            .state
            .worktrees_around(&wait.at)
            .find(|(_, task)| task.lands)
            .map(|(at, _)| run.state.with_dependents(at));
        if task.is_some() {
            // An override would not let it land.
            next.retain(|words| !words.starts_with("settle"));
            next.push("drop RUN TASKS".into());
        }
        let latest = run
            .state
            .progress(&wait.at)
            .and_then(|progress| progress.outcome.as_ref()?.text);
        let text = match wait.text.or(latest.filter(|_| wait.kind == WaitKind::Exhausted)) {
            Some(hash) if wait.kind == WaitKind::Stalled => {
                serde_json::from_str(&project.text(&run.id, hash).await?)
                    .ok()
                    .map(|stall: Stall| stall.to_string())
            }
            Some(hash) => Some(project.text(&run.id, hash).await?),
            None if wait.kind == WaitKind::Protected => {
                let held = run
                    .state
                    .visits
                    .get(&wait.at)
                    .and_then(|visit| visit.held.as_ref());
                held.map(|(_, files)| files.keys().map(|path| format!("{path:?}\n")).collect())
            }
            None => changed_files(project, run, wait).await,
        };
        let fill = |word| match word {
            "RUN" => run.id.to_string(),
            "ID" => id.to_string(),
            "CHILD" => child.to_owned(),
            "TASKS" => Vec::from_iter(task.iter().flatten().map(|key| shell_word(key.as_ref()))).join(" "),
            "NAME" => shell_word(wait.at.task().unwrap_or_default().as_ref()),
            word => word.to_owned(),
        };
        let in_host = |words: &String| {
            let words = words
                .split(' ')
                .filter(|word| !["RUN", "ID"].contains(word) && !word.starts_with("--"));
            format!("/{SLASH_COMMAND} {}", words.collect::<Vec<_>>().join(" "))
        };
        let verbs = next
            .iter()
            .filter_map(|words| words.split(' ').next())
            .map(str::to_owned)
            .collect();
        let next_in_host = next.iter().map(in_host).collect();
        let next = next
            .iter()
            .map(|words| project.command(&words.split(' ').map(fill).collect::<Vec<_>>().join(" ")))
            .collect();
        Ok(Self {
            id,
            kind: wait.kind,
            phase: wait.at.path(),
            item: wait.at.item().map(str::to_owned),
            label: wait.at.label(),
            reason,
            text,
            deadline: wait.deadline.map(|due| due.to_string()),
            choices: choices(workflow, run, wait),
            next,
            verbs,
            next_in_host,
        })
    }

    /// The text for a host. The commands come first, since the rest may be truncated.
    pub(crate) fn to_hosted_text(&self) -> String {
        format!(
            "The user can type: {}\n{}",
            self.next_in_host.join(", or "),
            self.to_text()
        )
    }

    pub fn to_text(&self) -> String {
        let mut told = format!("{}: {} {}", self.id, self.label, self.reason);
        if let Some(deadline) = &self.deadline {
            let lead_in = if self.kind == WaitKind::Sleep {
                " until"
            } else {
                ", by"
            };
            told += &format!("{lead_in} {deadline}");
        }
        // Never truncate a text that a person must approve or answer.
        let most = if matches!(
            self.kind,
            WaitKind::Approval | WaitKind::Question | WaitKind::Protected
        ) {
            usize::MAX
        } else {
            SHOWN_LINES
        };
        let mut lines = self.text.iter().flat_map(|text| text.trim().lines());
        told.extend(lines.by_ref().take(most).map(|line| format!("\n  | {line}")));
        if lines.next().is_some() {
            told += "\n  | … (`status --json` has the rest)";
        }
        told + "\n"
    }
}

fn choices(workflow: Option<&Workflow>, run: &Run, wait: &Wait) -> Vec<String> {
    match workflow
        .and_then(|workflow| workflow.phase(&run.state, &wait.at))
        .map(|phase| &phase.kind)
    {
        Some(Kind::Approve { choices, .. }) if wait.kind == WaitKind::Approval => choices.clone(),
        _ => Vec::new(),
    }
}

/// The files that changed during a call, if that is why the run waits.
async fn changed_files(project: &Project, run: &Run, wait: &Wait) -> Option<String> {
    let during_review = || {
        let visit = run.state.visits.get(&wait.at)?;
        let outcome = visit
            .outcome
            .as_ref()
            .filter(|outcome| outcome.cause == Cause::ForbiddenWrite)?;
        match (visit.first_tree.as_ref()?, outcome.tree.as_ref()?) {
            (Tree::Git(before), Tree::Git(after)) => Some((before.as_str(), after.as_str())),
            _ => None,
        }
    };
    let during_command = match wait.kind {
        WaitKind::Stale => run.state.changed_during_command(&wait.at),
        _ => None,
    };
    let (before, after) = during_command.or_else(during_review)?;
    let files = RunConfig::of(project, run)
        .await
        .ok()?
        .checkout_workspace(project, &run.id)
        .ok()?
        .diff(before, after, &["--name-status"])
        .ok()?;
    let visit = run.state.visits.get(&wait.at)?;
    let rewritten = String::from_iter(
        visit
            .rewritten
            .iter()
            .map(|path| format!("changed and put back\t{path}\n")),
    );
    let edited = String::from_iter(
        visit
            .edited_from_outside
            .iter()
            .map(|path| format!("edited by somebody else\t{path}\n")),
    );
    let advice = if rewritten.is_empty() || visit.prompt.is_some() {
        "A retry takes the files as they are then, so undo what you do not want."
    } else {
        "Retry only if the command itself changes these files and puts them back. It may do so from then on."
    };
    Some(format!(
        "{advice}\n{}{rewritten}{edited}",
        String::from_utf8_lossy(&files)
    ))
}

/// Why the run waits, and the commands that resolve the wait, with `RUN` and `ID` still to be filled in.
fn explain(run: &Run, wait: &Wait, child: &str) -> (String, Vec<String>) {
    let progress = run.state.progress(&wait.at);
    let own = run
        .state
        .visits
        .get(&wait.at)
        .and_then(|visit| visit.outcome.as_ref());
    let latest = own.or(progress.and_then(|progress| progress.outcome.as_ref()));
    let outcome = latest.map_or("", |outcome| &outcome.name);
    let has_repeated = run.state.changed_during_command(&wait.at).is_some();
    let is_agent = run
        .state
        .visits
        .get(&wait.at)
        .is_some_and(|visit| visit.prompt.is_some());
    let retry = "retry RUN ID";
    let settle = "settle RUN ID --outcome OUTCOME --reason WHY";
    let id = if wait.kind == WaitKind::ItemBudget {
        " ID"
    } else {
        ""
    };
    let extend = format!(
        "extend RUN{id} --budget {}",
        spending::suggested_budget(&run.state, wait)
    );
    let (reason, next): (String, &[&str]) = match wait.kind {
            WaitKind::Approval => {
                ("asks for approval".into(), &["approve RUN ID", "reject RUN ID --reason WHY"])
            }
            WaitKind::Question => ("asks".into(), &["answer RUN ID TEXT"]),
            WaitKind::Exhausted => {
                let used = counted(
                    own.and_then(|own| own.round).or(progress.map(|progress| progress.rounds)).unwrap_or(0),
                    "round",
                );
                (format!("has used its {used}"), &["extend RUN ID --rounds 1"])
            }
            WaitKind::Budget => ("has reached the budget; raise it with `extend` to continue".into(), &[&extend]),
            WaitKind::ItemBudget => ("has reached the budget of its item".into(), &[&extend]),
            WaitKind::Worktree => ("cannot get its files ready".into(), &[retry]),
            WaitKind::Crashed => ("was under way each time that its process crashed, so it may be the cause".into(), &[retry, settle]),
            WaitKind::InDoubt => {
                ("may or may not have had its effect; find out which".into(), &[retry, settle])
            }
            WaitKind::Login if run.state.visits.get(&wait.at).and_then(|visit| visit.revision()).is_some_and(|own| own.is_script()) => {
                ("needs a credential".into(), &[retry])
            }
            WaitKind::Login => (
                "needs its agent to be logged in or set up; a new setting in a variable needs `resume --current-env`".into(),
                &[retry],
            ),
            WaitKind::Stale if has_repeated && is_agent => (
                "has no valid verdict, since the files changed during each of three reviews".into(),
                &[retry],
            ),
            WaitKind::Stale if has_repeated && run.state.visits.get(&wait.at).is_some_and(|visit| !visit.edited_from_outside.is_empty()) => (
                "has no valid verdict, since you or another program edited files each time that it ran; stop that, or have git \
                 ignore those files"
                    .into(),
                &[retry],
            ),
            WaitKind::Stale if has_repeated && run.state.visits.get(&wait.at).is_some_and(|visit| !visit.rewritten.is_empty()) => (
                "has no valid verdict, since files were changed and put back each time that it ran".into(),
                &[retry],
            ),
            WaitKind::Stale if has_repeated => (
                "has no valid verdict, since the files change each time it runs; have git ignore what it \
                 writes, or give the phase `tools = \"write\"`"
                    .into(),
                &[retry],
            ),
            WaitKind::Once => (
                "has run before, here or in a fork or parent, and runs only once; `retry` runs it again".into(),
                &[retry, settle],
            ),
            WaitKind::Leftovers => (
                "would commit the changes of an earlier part that did not pass; remove those from the files, \
                 since `retry` takes the files as they are"
                    .into(),
                &[retry],
            ),
            WaitKind::Stale => {
                ("lacks a passing verdict for the current files".into(), &[retry])
            }
            WaitKind::NoProgress if run.state.leads.contains_key(&wait.at) => {
                ("keeps repeating its tool calls without progress".into(), &["tell RUN ADVICE", retry])
            }
            WaitKind::NoProgress => (
                "has changed nothing, or only undone its last change, twice in a row, and these findings are still open".into(),
                &["tell RUN ADVICE", retry, settle],
            ),
            WaitKind::Protected => (
                "cannot go on until you approve the run's changes to these protected files, which `diff` shows; \
                 if you undo them instead, `retry` does the phase again"
                    .into(),
                &["approve RUN ID", retry],
            ),
            WaitKind::Error if own.is_none() && !is_agent => ("cannot go on without you".into(), &[retry]),
            WaitKind::Error if own.is_none() => (
                "cannot go on, and waiting would not help; mend the cause, or take another agent with `resume --agent`".into(),
                &[retry, settle],
            ),
            WaitKind::Checkpoint => {
                (format!("gave `{outcome}`, and you asked for a pause after it"), &["approve RUN ID", retry])
            }
            WaitKind::Stalled => {
                ("has stalled; a worker with code that fits goes on when it starts".into(), &[retry])
            }
            WaitKind::Sleep => ("sleeps".into(), &[]),
            WaitKind::Signal => ("waits for a signal".into(), &["signal RUN NAME JSON"]),
            WaitKind::Child => (format!("waits for the run {child}"), &["status CHILD"]),
            WaitKind::Commit if run.state.delivery.branch.is_some() => {
                ("has ended, but the files could not be committed".into(), &[retry, "cancel RUN"])
            }
            WaitKind::Commit => ("passed, but could not be committed".into(), &[retry, settle]),
            _ if latest.is_some_and(|outcome| outcome.cause == Cause::Template) => (
                "could not be prepared; a retry does not redo earlier phases, so if one of their replies is at fault, `fork` \
                 the run from before that; if a limit is, raise it with `resume --limits`".into(),
                &[retry, settle],
            ),
            _ => {
                let because =
                    latest.and_then(|outcome| timeline::cause(outcome.cause)).map(|cause| format!(" ({cause})"));
                (format!("gave `{outcome}`{}", because.unwrap_or_default()), &[retry, settle])
            }
        };
    (reason, next.iter().map(ToString::to_string).collect())
}
