//! The steps that need texts. Their results enter the log as observations, so the machine itself never reads
//! a text, and an audit can take them again and compare.

pub(crate) mod artifact;
mod items;
mod place;
mod prepare;
mod prompt;
mod reply;

pub use items::{Item, item_of};
pub use place::texts_for;
pub(crate) use place::{Place, Stance};
pub use prepare::prepare;
pub use prompt::retell;
pub use reply::{read_replies, read_reply, read_wave};

use crate::{Hash, Text, Texts};

/// A text that is missing is the caller's mistake, and fails the step rather than passing for an empty one.
pub(crate) fn fetched(texts: &Texts, hash: Hash) -> Result<&Text, String> {
    texts.get(hash).ok_or_else(|| format!("the text {hash} is not at hand"))
}
