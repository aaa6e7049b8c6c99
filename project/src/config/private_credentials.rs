//! A token, or a password from one of the user's private files, in a text that a run must store as it is.

use std::path::PathBuf;

use gatefold::internal::is_token;
use gatefold_adapters::PrivateCredentials;

use crate::{Error, Result};

/// `files` are those that the `text` has been read from.
pub(crate) fn refuse_private_credential(
    private: &PrivateCredentials,
    what: &str,
    text: &str,
    files: &[PathBuf],
) -> Result<()> {
    match private.found_in(text, files) {
        Some(place) => Err(Error::refused(
            format!("{what} has a secret that is {place}, and would be stored with it"),
            "have it read from that file, or from a variable",
        )),
        None => Ok(()),
    }
}

/// The run stores its commands, so an export has them.
pub(crate) fn refuse_secret_in_command(
    private: &PrivateCredentials,
    what: &str,
    command: &str,
) -> Result<()> {
    if has_token(command) {
        return Err(Error::usage(
            format!("{what} has a token in it, and the command is stored"),
            "export that as a variable, and name the variable in the command",
        ));
    }
    refuse_private_credential(private, what, command, &[])
}

/// A name such as `npm_modules_cache` begins as a token does, but is shorter or has no digits.
fn has_token(command: &str) -> bool {
    let mut words = command.split([' ', '=', '"', '\'']);
    words.any(|word| is_token(word) && word.len() >= 20 && word.matches(char::is_numeric).count() >= 2)
}
