use gatefold_project::context::Person;

use crate::commands::args::Options;
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

pub(crate) fn run(options: &Options) -> CommandResult {
    options.locate()?.trust_settings(&Person::identify(None)?)?;
    output::result("This project's settings are trusted.")?;
    Ok(Exit::Done)
}
