use std::io::Read;

use gatefold_adapters::hosts::Host;
use gatefold_core::Limit;
use gatefold_project::hosting::{CommandLine, answer_hook};
use gatefold_project::ops::draft::StartRequest;
use gatefold_project::{Error, Result};

use crate::commands::args::{Options, StartFlags, host_parser};
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The host that sends the event
    #[arg(value_parser = host_parser())]
    host: Host,
}

/// A bad payload exits with 1, not 2: Claude Code treats 2 as "block the call", even in a conversation
/// without a run.
pub(crate) async fn run(
    Arguments { host }: Arguments,
    options: &Options,
    program: fn() -> clap::Command,
) -> CommandResult {
    let unusable = |cause: &dyn std::fmt::Display| {
        let help = format!(
            "give it one JSON object on stdin, as `gatefold install {}` sets up",
            host.name()
        );
        Error::refused(format!("the hook's payload cannot be used: {cause}"), help)
    };
    let limits = options.limits();
    let mut bytes = Vec::new();
    std::io::stdin()
        .take(limits.get(Limit::HookPayload) + 1)
        .read_to_end(&mut bytes)?;
    limits
        .check(Limit::HookPayload, bytes.len(), "it")
        .map_err(|error| unusable(&error))?;
    let payload = gatefold_adapters::hosts::parse_payload(&bytes).map_err(|error| unusable(&error))?;
    let message = host.read(&payload).map_err(|lack| unusable(&lack))?;
    let answer = answer_hook(host, message, &options.project_options(), &Clap { program }).await;
    output::json(&host.phrase(&payload, answer))?;
    Ok(Exit::Done)
}

/// Our own command line, which is built only if a hook needs it.
struct Clap {
    program: fn() -> clap::Command,
}

impl CommandLine for Clap {
    fn command_names(&self) -> Vec<String> {
        (self.program)()
            .get_subcommands()
            .map(|command| command.get_name().to_owned())
            .collect()
    }

    fn run_options(&self) -> Vec<String> {
        let program = (self.program)();
        let arguments = program
            .find_subcommand("run")
            .into_iter()
            .flat_map(clap::Command::get_arguments);
        arguments
            .filter_map(clap::Arg::get_long)
            .map(str::to_owned)
            .collect()
    }

    fn parse_start(&self, arguments: Vec<String>) -> Result<StartRequest, String> {
        let flags = <StartFlags as clap::Parser>::try_parse_from(arguments);
        let first_line = |error: clap::Error| {
            error
                .to_string()
                .lines()
                .next()
                .unwrap_or_default()
                .replacen("error: ", "", 1)
        };
        flags.map(StartFlags::request).map_err(first_line)
    }
}
