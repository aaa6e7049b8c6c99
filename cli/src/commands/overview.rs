//! The help that lists all the commands, in groups.

use clap::Command;

/// Each heading, and the first command under it.
const GROUPS: [(&str, &str); 9] = [
    ("Running", "demo"),
    ("Looking", "runs"),
    ("Deciding and steering", "approve"),
    ("Afterwards", "apply"),
    ("Modes", "modes"),
    ("Installed agents", "agents"),
    ("Audit", "verify"),
    ("For hosts and agents", "start"),
    ("Setting up", "init"),
];

pub(crate) fn grouped(program: Command) -> Command {
    let commands = Vec::from_iter(program.get_subcommands());
    let heading_at = |command: &Command| GROUPS.iter().find(|(_, first)| *first == command.get_name());
    let groups = commands
        .chunk_by(|_, next| heading_at(next).is_none())
        .zip(GROUPS)
        .map(|(members, (heading, _))| {
            let members = members.iter().map(|command| (*command).clone());
            let list = Command::new("group")
                .subcommands(members)
                .disable_help_subcommand(true);
            format!(
                "{heading}:\n{}\n",
                list.help_template("{subcommands}").render_help()
            )
        });
    let groups: String = groups.collect();
    program.help_template(format!(
        "{{about}}\n\nUsage: {{usage}}\n\n{groups}Options:\n{{options}}{{after-help}}"
    ))
}
