use std::collections::BTreeMap;

use gatefold_adapters::hosts::{Host, Plugin};
use gatefold_modes::{load_from, mode_names};
use gatefold_project::context::UnopenedProject;
use gatefold_project::hosting::{VERBS, tool_definitions};
use gatefold_project::text::SLASH_COMMAND;
use gatefold_project::views::phase::is_nested_in;
use gatefold_project::{Error, Result};

use crate::commands::args::{Options, host_parser};
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The host to set up
    #[arg(value_parser = host_parser())]
    host: Host,
    /// Remove what was installed
    #[arg(long)]
    undo: bool,
}

pub(crate) fn run(Arguments { host, undo }: Arguments, options: &Options) -> CommandResult {
    let home = host
        .home()
        .ok_or_else(|| Error::refused("your home folder is unknown", "set HOME"))?;
    let folder = home.join(host.plugin_folder());
    if undo {
        let done = if host.uninstall(&home)? {
            "Removed Gatefold from"
        } else {
            "Gatefold is not installed in"
        };
        output::result(&format!("{done} {}.", home.display()))?;
        return Ok(Exit::Done);
    }
    let plugin = plugin(&options.locate()?)?;
    host.install(&home, &plugin)?;
    let commands: Vec<_> = plugin.commands.keys().map(|name| format!("/{name}")).collect();
    let needs = if host == Host::Pi {
        "It needs pi-subagents: pi install npm:pi-subagents\n"
    } else {
        ""
    };
    output::result(&format!(
        "Installed in {}.\n{needs}Restart {}, and type /{SLASH_COMMAND}-MODE GOAL. The commands: {}\n\
         Install again after adding a mode or moving {}.",
        folder.display(),
        host.name(),
        commands.join(" "),
        plugin.program
    ))?;
    Ok(Exit::Done)
}

/// A command for each mode that can be seen from here, and a subagent for each of their roles.
fn plugin(project: &UnopenedProject) -> Result<Plugin> {
    let folders = project.settings()?.mode_folders;
    let mut commands = BTreeMap::from([(
        SLASH_COMMAND.to_owned(),
        format!("Steer this conversation's run: {VERBS}"),
    )]);
    let mut roles = BTreeMap::new();
    let names = mode_names(&folders);
    let workflows = names
        .iter()
        .map(|name| load_from(&folders, name, &project.limits))
        .collect::<Result<Vec<_>, _>>()?;
    for (name, workflow) in names.iter().zip(&workflows) {
        if !is_nested_in(workflow.root(), &workflows) && !workflow.needs_branch() {
            commands.insert(
                format!("{SLASH_COMMAND}-{name}"),
                format!("{} GOAL, or resume [RUN]", workflow.root().description),
            );
        }
        for role in workflow.roles() {
            *roles.entry(role.to_owned()).or_default() |= workflow.role_writes(role);
        }
    }
    let program = gatefold_adapters::program::path()?.into_os_string().into_string();
    let program = program.map_err(|_| Error::refused("this program's path is not UTF-8", "move it"))?;
    Ok(Plugin {
        program,
        commands,
        roles,
        tools: tool_definitions(),
    })
}
