use std::fs;
use std::io::{ErrorKind, Write};
use std::path::Path;

use gatefold_adapters::Checkout;
use gatefold_project::Error;
use gatefold_project::config::{SETTINGS_FILE, propose_check, propose_set_up, user_settings_file};

use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

const EXAMPLE: &str = include_str!("../../../gatefold.example.toml");
const EXAMPLE_CHECK: &str = "#inputs.check = \"cargo test\"";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Write your own settings, for all projects, rather than this project's
    #[arg(long)]
    user: bool,
}

pub(crate) fn run(arguments: Arguments) -> CommandResult {
    let path = if arguments.user {
        user_settings_file().ok_or_else(|| Error::refused("there is no home folder", "set HOME"))?
    } else {
        Checkout::discover(Path::new("."))?.root().join(SETTINGS_FILE)
    };
    let check = propose_check(&path.with_file_name("")).filter(|_| !arguments.user);
    let mut text = check.map_or(EXAMPLE.to_owned(), |(check, _)| {
        EXAMPLE.replace(EXAMPLE_CHECK, &format!("inputs.check = {check:?}"))
    });
    let set_up = check.and_then(|(check, _)| propose_set_up(&path.with_file_name(""), check));
    if let Some((command, example)) =
        set_up.zip(EXAMPLE.lines().find(|line| line.starts_with("#worktree_setup")))
    {
        text = text.replace(example, &format!("worktree_setup = {command:?}"));
    }
    let in_worktrees = set_up
        .map(|command| format!(", and runs `{command}` in each worktree"))
        .unwrap_or_default();
    let created = fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::File::create_new(&path));
    created
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .map_err(|error| {
            let next = if error.kind() == ErrorKind::AlreadyExists {
                "edit that one"
            } else {
                "make its folder writable"
            };
            Error::refused(format!("cannot write {}: {error}", path.display()), next)
        })?;
    let set = match check {
        Some((check, file)) => format!(
            "Since the project has {file}, it makes `{check}` the check{in_worktrees}; change that if it is wrong. The rest"
        ),
        None => "All of it".to_owned(),
    };
    output::result(&format!(
        "Wrote {}. {set} is commented out: take the # off what you want.",
        path.display()
    ))?;
    Ok(Exit::Done)
}
