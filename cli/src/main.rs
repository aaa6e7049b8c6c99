//! The `gatefold` command. It parses arguments and prints; what the commands do is in `gatefold-project`.

mod commands;
mod mcp;
mod terminal;
mod web;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use commands::Cli;
use gatefold_project::config::{STORE_FROM_PARENT, StoreLocation};
use gatefold_project::{Error, ErrorKind};

use crate::terminal::exit::Exit;
use crate::terminal::output;

fn main() -> ExitCode {
    if let Some(helped) = gatefold_adapters::program::act_as_helper() {
        let exit = helped.map_or_else(
            |error| {
                output::remark(&error.to_string());
                Exit::Failed
            },
            |()| Exit::Done,
        );
        return ExitCode::from(exit as u8);
    }
    let Cli { command, mut options } = Cli::from_arguments();
    if options.store.as_deref() == Some(STORE_FROM_PARENT.as_ref()) {
        options.store = std::env::var_os(gatefold_adapters::variables::STORE_VARIABLE).map(PathBuf::from);
    }
    options.store.take_if(|store| store.as_os_str().is_empty());
    if let Some(level) = options.trace {
        tracing_subscriber::fmt()
            .with_max_level(level)
            .with_writer(std::io::stderr)
            .init();
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.map_err(Error::from).and_then(|runtime| {
        let result = runtime.block_on(command.run(&options));
        runtime.shutdown_background();
        result
    });
    let exit = result.unwrap_or_else(|error| report(error, options.store.as_deref()));
    ExitCode::from(exit as u8)
}

/// `store` is the value of `--store`.
fn report(error: Error, store: Option<&Path>) -> Exit {
    let flag = store.and_then(|store| StoreLocation::parse(store).ok()?.flag);
    let error = error.with_store_flag(flag.as_deref());
    if error.kind != ErrorKind::ClosedPipe {
        output::remark(&format!("error: {}", error.describe()));
    }
    error.kind.into()
}
