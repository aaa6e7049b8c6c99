use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use gatefold_adapters::analysis::{Analysis, Analyzer, Spent, Status};
use gatefold_project::context::{Project, source};
use gatefold_project::text::{format_duration, truncate};
use gatefold_project::views::spending;
use gatefold_project::{Error, Result};

use crate::commands::args::Options;
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

const SHOWN_ROWS: usize = 15;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Runs, exported files, scout-ai .chat files, transcripts of Claude Code, Codex or pi, or folders of such files
    /// [default: the run that was active last]
    #[arg(value_name = "RUN|PATH")]
    sources: Vec<String>,
    /// A folder with the jobs that chats refer to, such as ~/.scout/var/jobs; may be repeated
    #[arg(long, value_name = "FOLDER")]
    jobs: Vec<std::path::PathBuf>,
    /// Analyze every run in the store
    #[arg(long)]
    all: bool,
    /// Print JSON, including every tool call
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(arguments: Arguments, options: &Options) -> CommandResult {
    let project = options.open().await?;
    let mut analyzer = Analyzer::default();
    let mut runs = match (arguments.all, arguments.sources.is_empty()) {
        (true, _) => project.engine.runs().await?,
        (false, true) => vec![project.latest().await?],
        (false, false) => Vec::new(),
    };
    let folders = arguments
        .sources
        .iter()
        .map(Path::new)
        .filter(|given| given.is_dir());
    for folder in folders.chain(arguments.jobs.iter().map(AsRef::as_ref)) {
        let unreadable = |error| {
            Error::usage(
                format!("cannot read {}: {error}", folder.display()),
                "check the path",
            )
        };
        analyzer.allow_jobs_in(folder).map_err(unreadable)?;
    }
    for given in &arguments.sources {
        match project.find(given).await {
            Ok(id) if id.as_str() == given => runs.push(id),
            _ if Path::new(given).is_dir() => add_folder(&project, &mut analyzer, given).await?,
            _ if source::names_file(given) => add_file(&project, &mut analyzer, Path::new(given)).await?,
            found => runs.push(found?),
        }
    }
    for id in std::collections::BTreeSet::from_iter(runs) {
        analyzer.add_run(&id, &project.engine.history(&id).await?);
    }
    let analysis = analyzer.finish();
    if arguments.json {
        output::json(&analysis)?;
    } else {
        output::result(&to_text(&analysis))?;
    }
    Ok(Exit::Done)
}

async fn add_folder(project: &Project, analyzer: &mut Analyzer, folder: &str) -> Result<()> {
    let files = Analyzer::files_in(folder.as_ref());
    if files.is_empty() {
        return Err(Error::usage(
            format!("{folder} has no .chat or .jsonl file"),
            "name the files",
        ));
    }
    for file in files {
        if let Err(error) = add_file(project, analyzer, &file).await {
            output::remark(&format!("warning: {}", error.cause));
        }
    }
    Ok(())
}

async fn add_file(project: &Project, analyzer: &mut Analyzer, path: &Path) -> Result<()> {
    // A pipe can be read only once, so assume that it holds an export.
    match source::of_file(&path.to_string_lossy(), project.unopened()) {
        Ok((file, id)) => {
            source::check_file(&file, &id).await?;
            analyzer.add_run(&id, &file.engine.history(&id).await?)
        }
        Err(_) if !path.exists() && path != "-" => {
            return Err(Error::usage(
                format!("there is no file {}", path.display()),
                "check the path",
            ));
        }
        Err(error) if !path.is_file() => return Err(error),
        Err(_) => analyzer
            .add_file(path, project.engine.limits())
            .map_err(|error| {
                Error::usage(
                    error,
                    "give UTF-8 text in one of those formats, within the limit `text`",
                )
            })?,
    }
    Ok(())
}

fn to_text(analysis: &Analysis) -> String {
    let sources = analysis
        .sources
        .iter()
        .map(|source| vec![source.name.clone(), source.format.to_owned()]);
    let messages = analysis
        .messages
        .iter()
        .map(|(speaker, count)| vec![speaker.clone(), count.to_string()]);
    let mut tools = BTreeMap::<&str, [u64; 3]>::new();
    for call in &analysis.tool_calls {
        let counts = tools.entry(&call.tool).or_default();
        let [calls, failed, without_result] = counts;
        *calls += 1;
        *failed += u64::from(call.status == Status::Failed);
        *without_result += u64::from(call.status == Status::Unknown);
    }
    let tools = tools.iter().map(|(tool, counts)| {
        [(*tool).to_owned()]
            .into_iter()
            .chain(counts.map(|count| count.to_string()))
            .collect()
    });
    let failures = analysis
        .tool_calls
        .iter()
        .filter_map(|call| Some(vec![call.tool.clone(), call.id.clone(), call.failure.clone()?]));
    let delegations = analysis
        .delegations
        .iter()
        .map(|asked| vec![asked.from.clone(), asked.to.clone(), asked.calls.to_string()]);
    let origins = analysis
        .provenance
        .iter()
        .map(|origin| vec![origin.of.clone(), origin.from.clone()]);
    let spent_by = |what: &str, sums: &BTreeMap<String, Spent>| {
        section(
            &[
                what,
                "INFERENCES",
                "IN",
                "CACHED",
                "OUT",
                "TOKENS",
                "COST",
                "TIME",
            ],
            sums.iter().map(|(name, spent)| spent_row(name, spent)),
        )
    };
    let sections = [
        section(&["SOURCE", "FORMAT"], sources),
        section(&["MESSAGES BY", "COUNT"], messages),
        section(&["TOOL", "CALLS", "FAILED", "NO RESULT"], tools),
        section(&["FAILED TOOL", "CALL", "WITH"], failures),
        section(&["DELEGATED BY", "TO", "CALLS"], delegations),
        section(&["MADE", "FROM"], origins),
        spent_by("PHASE", &analysis.by_phase),
        spent_by("ROLE", &analysis.by_role),
        spent_by("MODEL", &analysis.by_model),
        spent_by("", &[("total".to_owned(), analysis.total)].into()),
        section(
            &["WARNING"],
            analysis.warnings.iter().map(|warning| vec![warning.clone()]),
        ),
    ];
    sections.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

fn spent_row(name: &str, spent: &Spent) -> Vec<String> {
    let counts = [
        spent.inferences,
        spent.input_tokens,
        spent.cached_tokens,
        spent.output_tokens,
        spent.total_tokens,
    ];
    let cost = match (spent.cost_usd, spending::dollars(spent.reported_cost_usd)) {
        (Some(_), dollars) => dollars,
        (None, dollars) if spent.reported_cost_usd > 0.0 => format!("over {dollars}"),
        (None, _) => "unknown".to_owned(),
    };
    let time = Duration::try_from_secs_f64(spent.seconds)
        .ok()
        .filter(|time| !time.is_zero())
        .map_or("-".to_owned(), format_duration);
    [name.to_owned()]
        .into_iter()
        .chain(counts.map(|count| count.to_string()))
        .chain([cost, time])
        .collect()
}

/// None if it has no rows.
fn section(titles: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Option<String> {
    let rows: Vec<_> = rows.collect();
    let width = if titles.len() == 1 { 400 } else { 100 };
    let shown = rows
        .iter()
        .take(SHOWN_ROWS)
        .map(|row| row.iter().map(|cell| truncate(cell, width)).collect());
    let table: Vec<Vec<_>> = [titles.iter().map(|title| (*title).to_owned()).collect()]
        .into_iter()
        .chain(shown)
        .collect();
    let more = rows
        .len()
        .checked_sub(SHOWN_ROWS + 1)
        .map(|more| format!("and {} more, which --json lists\n", more + 1));
    (!rows.is_empty()).then(|| output::table(&table) + &more.unwrap_or_default())
}
