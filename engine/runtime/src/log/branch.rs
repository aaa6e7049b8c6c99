//! What a commit on a run's branch is made from.

use gatefold_core::{
    Address, Baseline, Branch, Decision, Fact, Hash, QuestionKey, Refusal, StalePass, Tree, Workflow,
};

use crate::{Engine, Result, Run};

const SUBJECT_CHARS: usize = 72;

/// A request to put a snapshot's change on a branch.
#[derive(Clone, Debug)]
pub struct BranchRequest {
    /// Tells whether a person has answered the last question.
    pub key: QuestionKey,
    /// Where the commit goes.
    pub branch: Branch,
    /// What tells the run's change from the rest.
    pub baseline: Baseline,
    /// The snapshot that has passed.
    pub tree: String,
    /// The files as a release command has left them since. They may be there in that snapshot's place.
    pub published: Option<String>,
    /// The snapshots that an objection stands against, each after its phase. The commit must differ from theirs.
    pub rejected: Vec<(String, String)>,
    /// The phases whose last verdict was an objection to an earlier run's change.
    pub still_objecting: Vec<String>,
    /// A person decides if a commit of one of their snapshots would differ from this one.
    pub stale_passes: Vec<StalePass>,
    /// The message, without the trailer that names the run.
    pub message: String,
}

#[doc(hidden)]
impl Engine {
    /// For the visit `at`, or for the root after the run's end. `subject` is the text that the message begins with.
    pub async fn branch_request(
        &self,
        (run, workflow): (&Run, &Workflow),
        at: &Address,
        key: QuestionKey,
        branch: Branch,
        tree: &str,
        subject: Hash,
    ) -> Result<BranchRequest> {
        let explanation = self.explain(&run.id, run.head.seq).await?;
        let evidence = explanation.reasons.iter().rev();
        let evidence =
            evidence.filter(|reason| reason.is_evidence && reason.tree == Some(Tree::Git(tree.to_owned())));
        let mut passed = Vec::from_iter(evidence.filter_map(|reason| match &reason.entry.event.fact {
            Fact::Decided(Decision::OutcomeReached { at, outcome }) if outcome.passed => {
                Some(format!("{} ({})", at.path(), outcome.name))
            }
            _ => None,
        }));
        passed.dedup();
        let message = as_message(self.text(&run.id, subject).await?.as_str()) + &verdicts(&passed);

        let baseline = run
            .state
            .baseline()
            .ok_or(Refusal::Incomplete("the run has recorded no files"))?;
        // A mode that has `commit` says itself what is committed.
        let delivery = &run.state.delivery;
        let is_last = delivery.ending.is_some() || delivery.passed.is_some();
        Ok(BranchRequest {
            key,
            branch,
            baseline,
            tree: tree.to_owned(),
            published: delivery.published.clone().filter(|_| is_last),
            rejected: if is_last {
                run.state.rejected_trees()
            } else {
                Vec::new()
            },
            still_objecting: run.state.still_objecting_to_commit(tree),
            stale_passes: run.state.stale_passes(workflow, at, tree),
            message,
        })
    }

    /// The same for a visit in a part's worktree. It reads no history, since a run may land many parts.
    pub(crate) async fn branch_request_of_part(
        &self,
        (run, workflow): (&Run, &Workflow),
        at: &Address,
        key: QuestionKey,
        branch: Branch,
        tree: &str,
        subject: Hash,
    ) -> Result<BranchRequest> {
        let state = &run.state;
        let baseline = state
            .baseline_at(at)
            .ok_or(Refusal::Incomplete("the part has recorded no files"))?;
        let judged = Tree::Git(tree.to_owned());
        let passed = state
            .scopes
            .get(&at.scope())
            .into_iter()
            .flat_map(|scope| scope.passes_on(&judged));
        let passed = Vec::from_iter(passed.map(|(phase, outcome)| format!("{phase} ({})", outcome.name)));
        Ok(BranchRequest {
            key,
            branch,
            baseline,
            tree: tree.to_owned(),
            published: None,
            rejected: Vec::new(),
            still_objecting: Vec::new(),
            stale_passes: state.stale_passes(workflow, at, tree),
            message: as_message(self.text(&run.id, subject).await?.as_str()) + &verdicts(&passed),
        })
    }
}

fn verdicts(passed: &[String]) -> String {
    if passed.is_empty() {
        String::new()
    } else {
        format!("\n\nPassed {}.", passed.join(", "))
    }
}

/// A short first line, then a blank one. A first line that had to be shortened is repeated in full.
fn as_message(text: &str) -> String {
    let text = text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "");
    let text = text.trim();
    let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
    let first = first.trim();
    let Some((cut, _)) = first.char_indices().nth(SUBJECT_CHARS) else {
        return format!("{first}\n\n{}", rest.trim_start_matches('\n'))
            .trim_end()
            .to_owned();
    };
    let start = &first[..first.floor_char_boundary(cut - 1)];
    let subject = match start.split_once(". ") {
        Some((sentence, _)) => sentence.to_owned(),
        None => format!("{}…", start.rsplit_once(' ').map_or(start, |(words, _)| words)),
    };
    format!("{subject}\n\n{text}")
}
