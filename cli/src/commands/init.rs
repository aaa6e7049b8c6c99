use std::fs;
use std::io::{ErrorKind, Write};
use std::path::Path;

use gatefold_adapters::Project;

use crate::failure::{Exit, Failure, Ran};
use crate::{config, output};

const EXAMPLE: &str = include_str!("../../gatefold.example.toml");

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Write your own settings, for all projects, rather than this project's
    #[arg(long)]
    user: bool,
}

pub(super) fn run(arguments: Arguments) -> Ran {
    let path = match arguments.user {
        true => config::user_file().ok_or_else(|| Failure::refused("there is no home folder", "set HOME"))?,
        false => Project::discover(Path::new("."))?.root().join(config::FILE_NAME),
    };
    let created = fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::File::create_new(&path));
    created.and_then(|mut file| file.write_all(EXAMPLE.as_bytes())).map_err(|error| {
        let next = if error.kind() == ErrorKind::AlreadyExists {
            "edit that one"
        } else {
            "make its folder writable"
        };
        Failure::refused(format!("cannot write {}: {error}", path.display()), next)
    })?;
    output::result(&format!(
        "Wrote {}. All of it is commented out: take the # off what you want.",
        path.display()
    ))?;
    Ok(Exit::Done)
}
