use gatefold_project::config::Switch;
use gatefold_project::context::Person;
use gatefold_project::ops::doctor::{Finding, Verdict, examine};
use gatefold_project::ops::draft::StartRequest;
use gatefold_project::ops::start::DrivenRequest;

use crate::commands::args::{AgentFlags, Options, pair};
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The mode that you mean to run, by name or file
    #[arg(default_value = "task")]
    mode: String,
    /// A value for one of the mode's inputs; may be repeated. The input `check` is run
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    input: Vec<(String, String)>,
    #[command(flatten)]
    agents: AgentFlags,
    /// Try it all in a worktree, as `run --worktree` would
    #[arg(long)]
    worktree: bool,
    /// Whether agents and commands are confined [default: on] [env: GATEFOLD_SANDBOX]
    #[arg(long, value_name = "on|off")]
    sandbox: Option<Switch>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(arguments: Arguments, options: &Options) -> CommandResult {
    let request = StartRequest {
        mode: arguments.mode,
        goal: Some("a trial".into()),
        inputs: arguments.input,
        ..StartRequest::default()
    };
    let driven = DrivenRequest {
        agents: arguments.agents.choice(),
        worktree: arguments.worktree,
        sandbox: arguments.sandbox,
        ..DrivenRequest::default()
    };
    let mut findings = Vec::new();
    let mut report = |finding: Finding| {
        let mark = match finding.verdict {
            Verdict::Ok => "ok",
            Verdict::Warning => "warning",
            Verdict::Failed => "FAILED",
        };
        if !arguments.json {
            let detail = finding.detail.replace('\n', "\n         ");
            let _ = output::result(&format!("{mark:<9}{}: {detail}", finding.subject));
        }
        findings.push(finding);
    };
    examine(
        options.locate()?,
        &Person::identify(None)?,
        &request,
        &driven,
        &mut report,
    )
    .await?;
    if arguments.json {
        output::json(&findings)?;
    }
    let has_failed = findings.iter().any(|finding| finding.verdict == Verdict::Failed);
    Ok(if has_failed { Exit::Failed } else { Exit::Done })
}
