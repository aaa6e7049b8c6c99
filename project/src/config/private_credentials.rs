//! A password from one of the user's private files, in a text that a run must store as it is.

use std::path::PathBuf;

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
