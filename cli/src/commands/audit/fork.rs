use std::collections::{BTreeMap, BTreeSet};

use gatefold::internal::Fork;
use gatefold_core::{Address, RunId, WaitKind};
use gatefold_project::context::source;
use gatefold_project::ops::copy::plan_fork;
use gatefold_project::ops::draft::random_id;
use gatefold_project::text::{counted, truncate};
use serde_json::json;

use crate::commands::args::{Options, PersonFlag, VariationFlags};
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A run, or an exported file
    #[arg(value_name = "RUN|FILE")]
    run: String,
    /// The number of the last event to keep, from `log`
    #[arg(long, value_name = "N")]
    at: u64,
    #[command(flatten)]
    variation: VariationFlags,
    /// Give the fork its own git worktree, with the files as they were at that event
    #[arg(long)]
    worktree: bool,
    /// A name for the fork [default: a random one]
    #[arg(long)]
    id: Option<RunId>,
    /// Only show what the fork would keep and what would run again
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    person: PersonFlag,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(arguments: Arguments, options: &Options) -> CommandResult {
    let person = arguments.person.identify()?;
    let project = options.open().await?;
    let (source, parent) = source::open(&project, &arguments.run).await?;
    let variation = arguments.variation.load(&project)?;
    let plan = plan_fork(&source, &parent, arguments.at, &variation, arguments.worktree).await?;
    let fork = &plan.fork;
    let id = arguments.id.unwrap_or_else(random_id);
    let mut report = json!({
        "run": (!arguments.dry_run).then_some(&id),
        "parent": parent,
        "at": fork.at.seq,
        "tree": fork.tree,
        "kept": labels(&fork.kept),
        "dropped": labels(&fork.dropped),
        "next": labels(fork.state.visits.keys().filter(|at| is_innermost(fork, at))),
        "once": fork.workflow.once_phases(),
        "worktree": null,
    });
    let mut text = in_words(fork, &parent);
    if !arguments.dry_run {
        let next = project.command(&format!("resume {id}"));
        let forked = plan.record(project, &person, &id).await?;
        if let Some(worktree) = forked.worktree {
            report["worktree"] = json!(worktree.to_string_lossy());
        }
        if forked.files_differ {
            text += "\n  files    yours are not as they were then, so evidence for those will not count; --worktree has them";
        }
        if forked.is_inert {
            text += "\n\nIt runs the commands and agents that the export names, so resume it only if you trust that.";
        }
        text = format!("Run {id}: {text}\n\nNext: {next}");
    }
    if arguments.json {
        output::json(&report)?;
    } else {
        output::result(&text)?;
    }
    Ok(Exit::Done)
}

fn is_innermost(fork: &Fork, at: &Address) -> bool {
    fork.state
        .visits
        .range(at..)
        .nth(1)
        .is_none_or(|(next, _)| !at.contains(next))
}

fn labels<'a>(visits: impl IntoIterator<Item = &'a Address>) -> Vec<String> {
    visits.into_iter().map(Address::label).collect()
}

fn in_words(fork: &Fork, parent: &RunId) -> String {
    let listed = |visits: &[Address]| {
        format!(
            "{}: {}",
            counted(visits.len() as u64, "result"),
            truncate(&labels(visits).join(", "), 300)
        )
    };
    // The fork asks a question again, but keeps any other wait.
    let paused = fork
        .state
        .waits
        .values()
        .filter(|wait| wait.tree.is_none())
        .map(|wait| (wait.at.clone(), wait.kind));
    let is_once = |at: &Address| {
        fork.workflow
            .phase(&fork.state, at)
            .is_some_and(|phase| phase.once)
    };
    let in_doubt = fork
        .state
        .calls()
        .map(|call| call.at)
        .filter(is_once)
        .map(|at| (at, WaitKind::InDoubt));
    let waiting: BTreeMap<_, _> = paused.chain(in_doubt).collect();
    let waits = Vec::from_iter(
        waiting
            .iter()
            .map(|(at, kind)| format!("{} ({kind})", at.label())),
    );
    let next = labels(
        fork.state
            .visits
            .keys()
            .filter(|at| is_innermost(fork, at) && !waiting.contains_key(at)),
    );
    let once = Vec::from_iter(BTreeSet::from_iter(
        fork.inherited.iter().map(|call| call.phase.as_str()),
    ));
    let rows = [
        (
            "keeps",
            if fork.kept.is_empty() {
                "no result".to_owned()
            } else {
                listed(&fork.kept)
            },
        ),
        (
            "drops",
            if fork.dropped.is_empty() {
                String::new()
            } else {
                format!("{}, which no longer hold", listed(&fork.dropped))
            },
        ),
        ("waits", truncate(&waits.join(", "), 300)),
        (
            "runs",
            match (next.is_empty(), waits.is_empty()) {
                (true, true) => "only its end".to_owned(),
                (true, false) => String::new(),
                _ => format!("{}, and all after it", truncate(&next.join(", "), 300)),
            },
        ),
        (
            "once",
            if once.is_empty() {
                String::new()
            } else {
                format!(
                    "{} ran in the parent after that event, and will wait for your word here",
                    once.join(", ")
                )
            },
        ),
    ];
    let rows = rows.iter().filter(|(_, value)| !value.is_empty());
    rows.fold(
        format!("a fork of run {parent} after event {}", fork.at.seq),
        |text, (name, value)| format!("{text}\n  {name:<9}{value}"),
    )
}
