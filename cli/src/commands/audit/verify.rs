use std::path::PathBuf;

use gatefold::{Audit, Flaw};
use gatefold_core::Hash;
use gatefold_project::Error;
use gatefold_project::context::source;
use gatefold_project::text::counted;
use gatefold_project::views::confinement::ConfinementView;
use gatefold_project::views::proof::{ProofRequest, prove};
use gatefold_project::views::signatures::{Signatures, allowed_signers};
use serde_json::json;

use crate::commands::args::Options;
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A run, or an exported file
    #[arg(value_name = "RUN|FILE", required_unless_present = "commit")]
    run: Option<String>,
    /// Instead, find the run that this commit's very files have passed, and check that
    #[arg(long, value_name = "REV", conflicts_with_all = ["run", "head"])]
    commit: Option<String>,
    /// The branch that the commit is for. Its policy applies, and every change since it must have passed [default: the
    /// remote's default branch, if that has a policy]
    #[arg(long, value_name = "REV", requires = "commit")]
    base: Option<String>,
    /// The git remote that shared records are fetched from [default: origin]
    #[arg(long, requires = "commit")]
    remote: Option<String>,
    /// Require that somebody in this file has signed the head [default: git's gpg.ssh.allowedSignersFile, without requiring it]
    #[arg(long, value_name = "FILE")]
    allowed_signers: Option<PathBuf>,
    /// The expected hash of the last event, as `export` printed it. Get it from a source that you trust, to
    /// detect a truncated or rewritten log
    #[arg(long, value_name = "HASH")]
    head: Option<Hash>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(arguments: Arguments, options: &Options) -> CommandResult {
    match (&arguments.run, &arguments.commit) {
        (Some(run), _) => verify_run(run, &arguments, options).await,
        (None, revision) => verify_commit(revision.clone().unwrap_or_default(), &arguments, options).await,
    }
}

async fn verify_commit(revision: String, arguments: &Arguments, options: &Options) -> CommandResult {
    let request = ProofRequest {
        revision,
        base: arguments.base.clone(),
        remote: arguments.remote.clone().unwrap_or("origin".into()),
        allowed_signers: arguments.allowed_signers.clone(),
    };
    let proof = prove(&options.open().await?, &request).await;
    match &proof {
        Ok(proof) if arguments.json => output::json(&json!({ "passed": true, "proof": proof }))?,
        Ok(proof) => output::result(&proof.to_text())?,
        Err(error) if arguments.json => output::json(&json!({ "passed": false, "problem": error.cause }))?,
        Err(_) => {}
    }
    proof.map(|_| Exit::Done)
}

async fn verify_run(given: &str, arguments: &Arguments, options: &Options) -> CommandResult {
    // A file that exists but cannot be parsed fails verification (status 1); it is not a usage error.
    let is_there = given == "-" || std::path::Path::new(given).is_file();
    let opened = source::open_unverified(&options.open().await?, given).await;
    let (project, id) = opened.map_err(|error| if is_there { error.into_refusal() } else { error })?;
    let audit = project.engine.verify(&id).await?;
    let has_head = arguments
        .head
        .map(|head| head == audit.head.hash && audit.broken_chain.is_none());
    let allowed = allowed_signers(&project, arguments.allowed_signers.as_deref())?;
    let signatures = match audit.corruption().is_some() || audit.not_replayed.is_some() {
        true => Signatures::default(),
        false => Signatures::of(&project, &id, &allowed).await?,
    };
    let is_signed = !signatures.signed_by.is_empty();
    let lacks_signature = arguments.allowed_signers.is_some() && !is_signed;
    let is_authentic = if lacks_signature {
        Some(false)
    } else {
        has_head.or(is_signed.then_some(true))
    };
    let verdict = match (audit.corruption(), is_authentic) {
        (Some(_), _) => "does not verify",
        _ if !audit.rule_differences.is_empty() => "has a whole chain, but today's rules decide otherwise",
        _ if audit.not_replayed.is_some() => "has a whole chain, but is not replayed",
        _ if lacks_signature => "is consistent, but no allowed signer vouches for it",
        (None, Some(false)) => "is consistent, but has another head",
        (None, Some(true)) => "is authentic",
        (None, None) => "is consistent",
    };
    let sandbox = project
        .engine
        .load(&id)
        .await
        .ok()
        .map(|run| ConfinementView::of(&run.state.sandbox));
    if arguments.json {
        output::json(&json!({
            "run": id,
            "consistent": Some(audit.flaw().is_none()).filter(|holds| *holds || audit.corruption().is_some()),
            "authentic": is_authentic.map(|is_authentic| is_authentic && audit.corruption().is_none()),
            "signed_by": signatures.signed_by,
            "signed_responses": signatures.signed_responses,
            "events": audit.head.seq,
            "decisions": audit.decisions,
            "head": audit.head.hash,
            "sandbox": sandbox,
            "flaw": audit.flaw(),
            "broken_chain": audit.broken_chain,
            "wrong_decision": audit.wrong_decision,
            "rule_differences": audit.rule_differences,
            "not_replayed": audit.not_replayed,
        }))?;
    } else {
        let summary = sandbox.and_then(|sandbox| sandbox.summary());
        let sandbox = summary
            .map(|summary| format!("\n  sandbox    {summary}"))
            .unwrap_or_default();
        output::result(&format!(
            "Run {id} {verdict}.\n{}{sandbox}{}",
            details(&audit).trim_end(),
            signatures.to_text()
        ))?;
    }
    let log = project.command(&format!("log {}", project.name_of(&id)));
    if let Some(flaw) = audit.flaw() {
        let cause = format!("run {id} does not verify at event {}: {}", flaw.seq, flaw.problem);
        let next = match audit.corruption() {
            Some(_) => format!("trust it only up to there, as `{log}` tells it"),
            None if audit.rule_differences.is_empty() => {
                "verify it with the version of Gatefold that wrote it".into()
            }
            None => format!(
                "judge that event yourself, from `{log}`; the version that wrote the run can show that it is no forgery"
            ),
        };
        return Err(Error::refused(cause, next));
    }
    if lacks_signature {
        return Err(Error::refused(
            format!("no allowed signer has signed the head of run {id}"),
            "ask its author for `gatefold export RUN --sign`",
        ));
    }
    let (Some(given), Some(false)) = (arguments.head, has_head) else {
        return Ok(Exit::Done);
    };
    Err(
        match project
            .engine
            .history(&id)
            .await?
            .iter()
            .find(|entry| entry.head.hash == given)
        {
            Some(entry) => Error::refused(
                format!(
                    "the given hash is that of event {}, so it does not cover the later events",
                    entry.head.seq
                ),
                format!("see what came later with `{log}`"),
            ),
            None => Error::refused(
                format!("no event of run {id} has the given head, so the log was cut short or rewritten"),
                "get the record again from whoever gave you the hash",
            ),
        },
    )
}

fn details(audit: &Audit) -> String {
    let at = |flaw: &Flaw| format!("at event {}: {}", flaw.seq, flaw.problem);
    let chain = match &audit.broken_chain {
        Some(flaw) => format!("broken {}", at(flaw)),
        None => format!("{}, head {}", counted(audit.head.seq, "event"), audit.head.hash),
    };
    let decisions = match (&audit.wrong_decision, &audit.not_replayed) {
        (Some(flaw), _) => format!("wrong {}", at(flaw)),
        (None, Some(why)) => format!("not replayed: {why}"),
        _ if !audit.rule_differences.is_empty() => {
            format!("{} derived again match, and others do not", audit.decisions)
        }
        _ if audit.broken_chain.is_some() => format!("the {} before that match", audit.decisions),
        _ => format!(
            "{} derived again from the replies, and all match",
            audit.decisions
        ),
    };
    let differences: String = audit
        .rule_differences
        .iter()
        .map(|flaw| format!("\n  differs    {}", at(flaw)))
        .collect();
    format!("  chain      {chain}\n  decisions  {decisions}{differences}")
}
