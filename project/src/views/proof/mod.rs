//! Whether a commit's very files have passed a run's gates.
//!
//! A run is found by the commit's tree, never by its message. A run's reviewers see only its own change, so against a base
//! branch each run must have begun from that branch, or from a tree that is proved in the same way.

mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use gatefold_core::{Delivery, Hash, RunId, outcome};
use serde::Serialize;

use super::confinement::ConfinementView;
use super::record::{Reached, Record, Source};
use super::signatures::{Signatures, allowed_signers};
use crate::config::Policy;
use crate::context::{Project, source};
use crate::text::truncate;
use crate::{Error, Result};

pub struct ProofRequest {
    pub revision: String,
    /// The branch that the commit is meant for.
    pub base: Option<String>,
    /// Where records are fetched from.
    pub remote: String,
    /// With this, each record must be signed by somebody in it.
    pub allowed_signers: Option<PathBuf>,
}

#[derive(Serialize)]
pub struct Proof {
    commit: String,
    tree: String,
    /// Whether an allowed signer vouches for every record.
    authentic: bool,
    /// The branch from which the runs account for every change.
    base: Option<String>,
    has_policy: bool,
    /// The latest first.
    runs: Vec<RunProof>,
}

#[derive(Serialize)]
struct RunProof {
    run: RunId,
    mode: String,
    head: Hash,
    evidence: Vec<Evidence>,
    /// The last verdicts of the phases that judged only earlier files.
    earlier: Vec<Evidence>,
    /// The phases that objected in a run that it follows up on, and that have given no verdict in this one.
    unanswered: BTreeSet<String>,
    /// The files that the gates saw otherwise than the commit has them.
    left_out: Vec<String>,
    /// The checks have passed on what a fresh clone would have.
    checked_alone: bool,
    /// The tree from which the run's change begins.
    from: String,
    overrides: usize,
    sandbox: ConfinementView,
    #[serde(flatten)]
    signatures: Signatures,
    /// The trees of the run's own commits.
    #[serde(skip)]
    own_trees: Vec<String>,
}

#[derive(Serialize)]
struct Evidence {
    seq: u64,
    phase: String,
    outcome: String,
    command: Option<String>,
    by: Option<String>,
}

struct Prover<'a> {
    project: &'a Project,
    remote: &'a str,
    policy: Option<Policy>,
    allowed: String,
    /// The allowed-signers files of the policy and of the request. Each must know a signer of the head.
    required_signers: Vec<String>,
    /// Those of the stored runs that have been loaded.
    deliveries: BTreeMap<RunId, Arc<Delivery>>,
    /// The proofs that have been given, each by its tree and its run's head.
    used: BTreeSet<(String, Hash)>,
}

pub async fn prove(project: &Project, request: &ProofRequest) -> Result<Proof> {
    let repository = project.repository()?;
    let commit = repository.commit_of(&request.revision)?;
    let tree = repository.tree_of(&commit)?;
    let base_name = request
        .base
        .clone()
        .or_else(|| repository.default_base(&request.remote));
    let base = base_name
        .as_deref()
        .map(|name| repository.commit_of(name))
        .transpose()?;
    let policy = match base.as_ref().zip(base_name.as_ref()) {
        Some((base, name)) => Policy::at(repository, base, name, project.engine.limits())?,
        None => None,
    };
    let of_policy = policy.as_ref().and_then(|policy| policy.allowed_signers.clone());
    let given = allowed_signers(project, request.allowed_signers.as_deref())?;
    let required_signers = Vec::from_iter(
        of_policy
            .clone()
            .into_iter()
            .chain(request.allowed_signers.is_some().then(|| given.clone())),
    );
    let allowed = of_policy.unwrap_or(given);
    let has_policy = policy.is_some();
    let mut prover = Prover {
        project,
        remote: &request.remote,
        policy,
        allowed,
        required_signers,
        deliveries: BTreeMap::new(),
        used: BTreeSet::new(),
    };
    let base = base
        .zip(base_name)
        .filter(|(base, _)| (has_policy || request.base.is_some()) && !repository.is_ancestor(&commit, base));
    let what = format!("the files of {commit:.12}");
    let runs = match &base {
        Some((base, name)) => {
            let unrelated = || {
                Error::refused(
                    format!("{commit:.12} and {name} have no common ancestor here"),
                    "fetch their history, as with `git fetch --unshallow`",
                )
            };
            let fork_point =
                repository.tree_of(&repository.merge_base(&commit, base).ok_or_else(unrelated)?)?;
            prover.chain((&tree, &what), (&fork_point, name)).await?
        }
        None => vec![prover.run_for(&tree, &what).await?],
    };
    let authentic = runs.iter().all(|run| !run.signatures.signed_by.is_empty());
    Ok(Proof {
        commit,
        tree,
        authentic,
        base: base.map(|(_, name)| name),
        has_policy,
        runs,
    })
}

fn unproved(what: &str, why: &str) -> Error {
    Error::refused(
        format!("nothing proves {what}: {why}"),
        "have a run pass these very files, as with `gatefold continue`; for another clone, its author must then `gatefold share` it",
    )
}

impl Prover<'_> {
    /// Runs that account for every change from the fork point to `tree`, the latest first. The search goes back from a run that
    /// leads nowhere, such as one that changed nothing or reverted another.
    async fn chain(
        &mut self,
        (tree, what): (&str, &str),
        (fork_point, base): (&str, &str),
    ) -> Result<Vec<RunProof>> {
        let began_from = |proof: &RunProof| {
            format!(
                "the files that run {} began from, which are not those of {base}",
                proof.run
            )
        };
        let (mut runs, mut seen, mut first_error) =
            (Vec::<RunProof>::new(), BTreeSet::from([tree.to_owned()]), None);
        loop {
            let found = match runs.last() {
                Some(last) => self.run_for(&last.from, &began_from(last)).await,
                None => self.run_for(tree, what).await,
            };
            match found {
                Ok(proof)
                    if proof.from == fork_point || proof.own_trees.iter().any(|own| own == fork_point) =>
                {
                    runs.push(proof);
                    return Ok(runs);
                }
                Ok(proof) if seen.insert(proof.from.clone()) => runs.push(proof),
                Ok(proof) => {
                    first_error.get_or_insert(unproved(
                        &began_from(&proof),
                        "no run has passed the change that led to them",
                    ));
                }
                Err(error) if runs.pop().is_some() => _ = first_error.get_or_insert(error),
                Err(error) => return Err(first_error.unwrap_or(error)),
            }
        }
    }

    /// A run that proves the tree, and that has not been given for it before.
    async fn run_for(&mut self, tree: &str, what: &str) -> Result<RunProof> {
        let proof = self.search(tree, what).await?;
        self.used.insert((tree.to_owned(), proof.head));
        Ok(proof)
    }

    /// Looks in the store, among the fetched records, and on the remote. A pass among other files, such as a fork's, does not
    /// outweigh a check that has failed on the tree alone.
    async fn search(&mut self, tree: &str, what: &str) -> Result<RunProof> {
        let (project, repository) = (self.project, self.project.repository()?);
        let (mut problems, mut among_others, mut has_failed_alone) = (Vec::new(), None, false);
        for id in project.engine.runs().await?.into_iter().rev() {
            if !self.deliveries.contains_key(&id) {
                let run = project.engine.load(&id).await;
                self.deliveries
                    .insert(id.clone(), run.map(|run| run.state.delivery).unwrap_or_default());
            }
            if self.deliveries[&id].has_handed_on(tree) {
                match self.judge(project, &id, tree, &mut has_failed_alone).await {
                    Ok(proof) if self.used.contains(&(tree.to_owned(), proof.head)) => {}
                    Ok(proof) if proof.checked_alone => return Ok(proof),
                    Ok(proof) => _ = among_others.get_or_insert(proof),
                    Err(error) => problems.push(error.cause),
                }
            }
        }
        let mut tried = BTreeSet::new();
        for fetches in [false, true] {
            if let Some(proof) = among_others.take_if(|_| !has_failed_alone) {
                return Ok(proof);
            }
            let is_known = self.remote.contains(['/', ':']) || repository.has_remote(self.remote);
            if fetches
                && is_known
                && let Err(error) = repository.fetch_records(self.remote, tree)
            {
                problems.push(error.to_string());
            }
            for name in repository
                .records_of(tree)?
                .into_iter()
                .filter(|name| tried.insert(name.clone()))
            {
                match self.judge_shared(&name, tree, &mut has_failed_alone).await {
                    Ok(proof) if self.used.contains(&(tree.to_owned(), proof.head)) => {}
                    Ok(proof) if proof.checked_alone => return Ok(proof),
                    Ok(proof) => _ = among_others.get_or_insert(proof),
                    Err(error) => problems.push(error.cause),
                }
            }
        }
        if let Some(proof) = among_others.filter(|_| !has_failed_alone) {
            return Ok(proof);
        }
        problems.dedup();
        if problems.is_empty() {
            problems.push(format!("no run has passed the tree {tree:.12}"));
        }
        Err(unproved(what, &truncate(&problems.join("; "), 1000)))
    }

    async fn judge_shared(&self, name: &str, tree: &str, has_failed_alone: &mut bool) -> Result<RunProof> {
        let mut file = tempfile::tempfile()?;
        file.write_all(&self.project.repository()?.read_record(name)?)?;
        let (export, id) = source::of_export(file, name, self.project.unopened())?;
        self.judge(&export, &id, tree, has_failed_alone).await
    }

    async fn judge(
        &self,
        source: &Project,
        id: &RunId,
        tree: &str,
        has_failed_alone: &mut bool,
    ) -> Result<RunProof> {
        let refusal = |why: String| Error::refused(format!("run {id} {why}"), "");
        if let Some(flaw) = source.engine.verify(id).await?.flaw() {
            return Err(refusal(format!(
                "does not verify at event {}: {}",
                flaw.seq, flaw.problem
            )));
        }
        let record = Record::of(source, id).await?;
        let passed_alone = record.state().delivery.has_passed_alone(tree);
        if passed_alone == Some(false) {
            *has_failed_alone = true;
            return Err(refusal(
                "has passed only among other files, and a check has failed on these alone".into(),
            ));
        }
        let (passed, left_out, commit) =
            snapshot_behind(&record, tree).ok_or_else(|| refusal("is about other files".into()))?;
        let evidence = record.evidence_for(&passed, commit);
        // The commit may leave out just what has been added since a phase objected.
        let judged_since = BTreeSet::from_iter(evidence.iter().map(|result| result.at.label()));
        let on_commit = record
            .evidence_for(tree, commit)
            .into_iter()
            .filter(|result| !judged_since.contains(&result.at.label()));
        if let Some(objection) = evidence
            .iter()
            .copied()
            .chain(on_commit)
            .find(|result| !result.outcome.passed)
        {
            return Err(refusal(format!(
                "has `{}` from {} on these files",
                objection.outcome.name,
                objection.at.label()
            )));
        }
        if evidence.is_empty() {
            return Err(refusal(
                "has no verdict of a gate, a check or a person on these files".into(),
            ));
        }
        let signatures = Signatures::of(source, id, &self.allowed).await?;
        for allowed in &self.required_signers {
            if Signatures::of(source, id, allowed).await?.signed_by.is_empty() {
                return Err(refusal(
                    "has no record that an allowed signer has signed, as `share --sign` does".into(),
                ));
            }
        }
        if let Some(unmet) = self
            .policy
            .as_ref()
            .and_then(|policy| unmet(policy, &record, &evidence, &signatures))
        {
            return Err(refusal(unmet));
        }
        let state = record.state();
        let delivery = &state.delivery;
        let on_branch = delivery
            .branch_at_start
            .as_ref()
            .filter(|_| delivery.commits.iter().any(|commit| commit.tree == tree));
        Ok(RunProof {
            run: id.clone(),
            mode: state.mode.clone(),
            head: record.run.head.hash,
            earlier: record
                .evidence_on_earlier_files(&evidence)
                .into_iter()
                .map(Evidence::of)
                .collect(),
            unanswered: record.unanswered_objections(),
            evidence: evidence.into_iter().map(Evidence::of).collect(),
            left_out,
            checked_alone: commit.is_some() || (passed_alone == Some(true) && delivery.branch.is_some()),
            from: on_branch
                .map(|branch| branch.tree.clone())
                .or(state.base_tree.clone())
                .unwrap_or_default(),
            overrides: record
                .results
                .iter()
                .filter(|result| result.outcome.overridden)
                .count()
                + record.workflows.len()
                - 1,
            sandbox: ConfinementView::of(&state.sandbox),
            signatures,
            own_trees: delivery
                .commits
                .iter()
                .map(|commit| commit.tree.clone())
                .collect(),
        })
    }
}

/// The snapshot that the run has passed for a commit with this tree, the files in which the two differ, and its own commit.
fn snapshot_behind<'r>(record: &'r Record, tree: &str) -> Option<(String, Vec<String>, Option<&'r String>)> {
    let delivery = &record.state().delivery;
    // A part that has changed nothing names the commit before it again.
    let last = delivery.commits.iter().rfind(|commit| commit.tree == tree);
    let first = || {
        delivery
            .commits
            .iter()
            .find(|commit| Some(&commit.commit) == last.map(|last| &last.commit))
    };
    match if record.state().worktrees.values().any(|part| part.lands) {
        first()
    } else {
        last
    } {
        Some(commit) => Some((
            commit.passed.clone(),
            commit.left_out.clone(),
            Some(&commit.commit),
        )),
        None if let Some((passed, left_out)) = delivery.snapshot_of(tree) => {
            Some((passed.clone(), left_out.clone(), None))
        }
        None => delivery
            .has_handed_on(tree)
            .then(|| (tree.to_owned(), Vec::new(), None)),
    }
}

/// The first requirement that the run does not meet.
fn unmet(policy: &Policy, record: &Record, evidence: &[&Reached], signatures: &Signatures) -> Option<String> {
    if let Some(mode) = &policy.mode
        && record.workflows.keys().any(|used| *used != mode.pinned().hash())
    {
        return Some(format!(
            "has followed another mode than `{}`, as the base branch and this version of Gatefold have it",
            mode.root().key
        ));
    }
    let is_check = |result: &&Reached| matches!(&result.source, Source::Check { command, is_projects: true, .. } if Some(command.trim()) == policy.check.as_deref().map(str::trim));
    if let Some(check) = policy.check.as_ref().filter(|_| !evidence.iter().any(is_check)) {
        return Some(format!("has no pass of the check `{check}` on these files"));
    }
    let is_approval = |seq: u64| {
        evidence
            .iter()
            .any(|result| result.seq == seq && result.outcome.name == outcome::APPROVED)
    };
    let mut approvers = signatures
        .signed_responses
        .iter()
        .filter(|signed| is_approval(signed.seq))
        .flat_map(|signed| &signed.signed_by);
    let is_approved = policy.approvers.is_empty() || approvers.any(|name| policy.approvers.contains(name));
    (!is_approved).then(|| {
        format!(
            "has no approval of these files that {} has signed",
            policy.approvers.join(" or ")
        )
    })
}

impl Evidence {
    fn of(result: &Reached) -> Self {
        let (command, by) = match &result.source {
            Source::Check { command, .. } => (Some(command.clone()), None),
            Source::Person { by, .. } => (None, Some(by.clone())),
            _ => (None, None),
        };
        Self {
            seq: result.seq,
            phase: result.at.label(),
            outcome: result.outcome.name.clone(),
            command,
            by,
        }
    }
}
