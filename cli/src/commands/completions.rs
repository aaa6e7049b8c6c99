use clap::CommandFactory;
use clap_complete::Shell;

use crate::failure::{Exit, Ran};
use crate::{Cli, output};

#[derive(clap::Args)]
#[command(
    after_help = "Add `source <(gatefold completions bash)` to ~/.bashrc, or the same with zsh to ~/.zshrc.\n\
    For fish: gatefold completions fish > ~/.config/fish/completions/gatefold.fish"
)]
pub(crate) struct Arguments {
    shell: Shell,
}

pub(super) fn run(Arguments { shell }: Arguments) -> Ran {
    let (all, mut script) = (Cli::command(), Vec::new());
    // The generator would offer the hidden commands too.
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut offered = clap::Command::new("gatefold").args(all.get_arguments().cloned()).subcommands(shown);
    clap_complete::generate(shell, &mut offered, "gatefold", &mut script);
    output::exact(&script).map(|()| Exit::Done)
}
