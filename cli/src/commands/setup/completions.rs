use clap_complete::Shell;

use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
#[command(
    after_help = "Add `source <(gatefold completions bash)` to ~/.bashrc, or the same with zsh to ~/.zshrc.\n\
    For fish: gatefold completions fish > ~/.config/fish/completions/gatefold.fish"
)]
pub(crate) struct Arguments {
    /// The shell to print the script for
    shell: Shell,
}

pub(crate) fn run(Arguments { shell }: Arguments, all: &clap::Command) -> CommandResult {
    let mut script = Vec::new();
    // The generator would offer the hidden commands too.
    let shown = all
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
        .cloned();
    let mut offered = clap::Command::new("gatefold")
        .args(all.get_arguments().cloned())
        .subcommands(shown);
    clap_complete::generate(shell, &mut offered, "gatefold", &mut script);
    output::exact(&script)?;
    Ok(Exit::Done)
}
