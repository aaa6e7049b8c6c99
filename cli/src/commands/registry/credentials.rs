use std::io::{self, IsTerminal, Read, Write};

use gatefold_core::CredentialName;
use gatefold_project::Result;
use gatefold_project::context::Person;
use gatefold_project::ops::credentials::{MOST_BYTES, list, remove, set};
use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};

use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Store a credential. Type it unseen, or give it on stdin
    Set {
        #[arg(value_name = "SERVICE[/LABEL]")]
        name: CredentialName,
    },
    /// List the names of the stored credentials
    List,
    /// Erase a credential
    Remove {
        #[arg(value_name = "SERVICE[/LABEL]")]
        name: CredentialName,
    },
}

pub(crate) fn run(command: Command) -> CommandResult {
    match command {
        Command::Set { name } => {
            set(
                &Person::identify(None)?,
                &name,
                read_value(&name)?.trim_start_matches('\u{feff}'),
            )?;
            output::result(&format!(
                "{name} is stored. An installed script that declares it gets it as {}.",
                name.variable()
            ))?;
        }
        Command::List => list()
            .iter()
            .try_for_each(|name| output::result(&name.to_string()))?,
        Command::Remove { name } => {
            remove(&Person::identify(None)?, &name)?;
            output::result(&format!("{name} is erased."))?;
        }
    }
    Ok(Exit::Done)
}

fn read_value(name: &CredentialName) -> Result<String> {
    let stdin = io::stdin();
    if !stdin.is_terminal() {
        return Ok(io::read_to_string(stdin.take(MOST_BYTES as u64 * 2))?);
    }
    let usual = tcgetattr(&stdin).map_err(io::Error::from)?;
    let mut unseen = usual.clone();
    unseen.local_modes.remove(LocalModes::ECHO);
    unseen.local_modes.insert(LocalModes::ECHONL);
    tcsetattr(&stdin, OptionalActions::Now, &unseen).map_err(io::Error::from)?;
    let _ = write!(io::stderr(), "The value of {name} (not shown): ");
    let mut value = String::new();
    let read = stdin.read_line(&mut value);
    // Further lines of a paste must not reach the shell.
    tcsetattr(&stdin, OptionalActions::Flush, &usual).map_err(io::Error::from)?;
    Ok(read.map(|_| value)?)
}
