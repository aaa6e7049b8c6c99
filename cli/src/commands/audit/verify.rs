use gatefold::{Audit, Flaw};
use gatefold_core::Hash;
use gatefold_project::Error;
use gatefold_project::context::source;
use gatefold_project::text::counted;
use gatefold_project::views::confinement::ConfinementView;
use serde_json::json;

use crate::commands::args::Options;
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A run, or an exported file
    #[arg(value_name = "RUN|FILE")]
    run: String,
    /// The expected hash of the last event, as `export` printed it. Get it from a source that you trust, to
    /// detect a truncated or rewritten log
    #[arg(long, value_name = "HASH")]
    head: Option<Hash>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(arguments: Arguments, options: &Options) -> CommandResult {
    // A file that exists but cannot be parsed fails verification (status 1); it is not a usage error.
    let is_there = arguments.run == "-" || std::path::Path::new(&arguments.run).is_file();
    let opened = source::open_unverified(&options.open().await?, &arguments.run).await;
    let (project, id) = opened.map_err(|error| if is_there { error.into_refusal() } else { error })?;
    let audit = project.engine.verify(&id).await?;
    let has_head = arguments
        .head
        .map(|head| head == audit.head.hash && audit.broken_chain.is_none());
    let verdict = match (audit.corruption(), has_head) {
        (Some(_), _) => "does not verify",
        _ if !audit.rule_differences.is_empty() => "has a whole chain, but today's rules decide otherwise",
        _ if audit.not_replayed.is_some() => "has a whole chain, but is not replayed",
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
            "authentic": has_head.map(|has_head| has_head && audit.corruption().is_none()),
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
            "Run {id} {verdict}.\n{}{sandbox}",
            details(&audit).trim_end()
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
