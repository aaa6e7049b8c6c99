use std::io::IsTerminal;

use gatefold_core::WorkflowTool;
use gatefold_project::context::read_file_or_stdin;
use gatefold_project::hosting::Caller;
use serde_json::{Value, json};

use crate::commands::args::Options;
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The tool's name, such as agent_spawn [default: describe the tools]
    name: Option<String>,
    /// The tool's input [default: stdin; empty input means {}]
    #[arg(value_name = "JSON")]
    input: Option<String>,
}

pub(crate) async fn run(Arguments { name, input }: Arguments) -> CommandResult {
    let options = Options::default().project_options();
    let Some(name) = name else {
        let all = || Value::from_iter(WorkflowTool::ALL.map(WorkflowTool::definition));
        output::json(&if Caller::is_present() {
            Caller::find(&options).await?.definitions().await?
        } else {
            all()
        })?;
        return Ok(Exit::Done);
    };
    let caller = Caller::find(&options).await?;
    let input = match input {
        None if !std::io::stdin().is_terminal() => read_file_or_stdin("-".as_ref(), &caller.limits())?,
        given => given.unwrap_or_default(),
    };
    // Pass invalid JSON on as a string, so that it is denied and logged like any other bad input.
    let input = if input.trim().is_empty() {
        json!({})
    } else {
        serde_json::from_str(&input).unwrap_or(input.into())
    };
    let answer = caller.use_tool(&name, input).await?;
    output::json(&answer)?;
    Ok(if answer["ok"] == true {
        Exit::Done
    } else {
        Exit::Failed
    })
}
