//! A password from one of the user's private files, in a text that a run must store as it is.

use std::path::Path;

use gatefold::internal::Secrets;

use crate::{Error, Result};

/// `private` is what the checkout's files have. If the `text` has been read from a `file`, that file's own values are no reason.
pub(crate) fn refuse_private_credential(
    private: &Secrets,
    what: &str,
    text: &str,
    file: Option<&Path>,
) -> Result<()> {
    let own_name = file.and_then(|file| file.file_name()?.to_str());
    match private.found_in(text) {
        Some(place) if own_name.is_none_or(|name| !place.ends_with(name)) => Err(Error::refused(
            format!("{what} has a secret that is {place}, and would be stored with it"),
            "have it read from that file, or from a variable",
        )),
        _ => Ok(()),
    }
}
