//! The `gatefold` command.

mod announce;
mod caller;
mod change;
mod commands;
mod config;
mod delegation;
mod detach;
mod edits;
mod environment;
mod explanation;
mod failure;
mod foreground;
mod hosting;
mod interview;
mod location;
mod machine;
mod notify;
mod output;
mod overview;
mod progress;
mod record;
mod session;
mod setup;
mod spending;
mod starting;
mod story;
mod summary;
mod tree;
mod variation;
mod waiting;
mod web;
mod worktree;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::TypedValueParser;
use clap::{CommandFactory, Parser};
use gatefold_core::Limits;
use tracing::level_filters::LevelFilter;

use failure::Failure;

/// Runs gated agent workflows that survive any crash.
#[derive(Parser)]
#[command(name = "gatefold", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    options: Options,
}

const AFTER_HELP: &str = "`gatefold COMMAND --help` has each one's flags. RUN is a run's id, or the start of one.\n\
    Exit status: 0 done; 1 failed or refused; 2 wrong usage or an invalid file; 3 waiting for a person.";

#[derive(Default, clap::Args)]
#[command(next_help_heading = "Options for every command")]
struct Options {
    /// The store's folder, or a postgres:// URL [default: inside the git directory, or else .gatefold/store]
    #[arg(long, global = true, env = location::STORE_VARIABLE, hide_env_values = true, value_name = "PATH|URL", value_parser = clap::builder::OsStringValueParser::new().map(PathBuf::from))]
    store: Option<PathBuf>,
    /// Other limits than text=64MiB, mode-file=1MiB, nesting=16, items=10000, hook-payload=64MiB
    #[arg(long, global = true, env = "GATEFOLD_LIMITS", hide_env_values = true, value_name = "NAME=VALUE,…", value_parser = checked_limits)]
    limits: Option<String>,
    /// Print the engine's own trace to stderr: info, debug or trace
    #[arg(long, global = true, env = "GATEFOLD_TRACE", hide_env_values = true, value_name = "LEVEL")]
    trace: Option<LevelFilter>,
}

fn checked_limits(list: &str) -> Result<String, String> {
    list.parse::<Limits>().map(|_| list.to_owned())
}

impl Options {
    fn limits(&self) -> Limits {
        self.limits_over(Limits::default())
    }

    fn limits_over(&self, others: Limits) -> Limits {
        others.with(self.limits.as_deref().unwrap_or_default()).unwrap_or(others)
    }
}

fn main() -> ExitCode {
    // Hooks are in a hurry, so the help is put together only once it is needed.
    let Cli { command, mut options } = Cli::try_parse().unwrap_or_else(|error| {
        overview::grouped(Cli::command()).try_get_matches().err().unwrap_or(error).exit()
    });
    if options.store.as_deref() == Some(location::HANDED_ON.as_ref()) {
        options.store = std::env::var_os(gatefold_adapters::tools::STORE_VARIABLE).map(PathBuf::from);
    }
    options.store.take_if(|store| store.as_os_str().is_empty());
    if let Some(level) = options.trace {
        tracing_subscriber::fmt().with_max_level(level).with_writer(std::io::stderr).init();
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let ran = runtime.map_err(Failure::from).and_then(|runtime| {
        let ran = runtime.block_on(command.run(&options));
        runtime.shutdown_background();
        ran
    });
    let exit = ran.unwrap_or_else(|failure: Failure| failure.report());
    ExitCode::from(exit as u8)
}
