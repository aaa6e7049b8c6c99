//! The names of runs, attempts and waits.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Address, Hash, Time};

const REGISTRY: &str = "gatefold:registry";

/// Text that cannot be an id.
#[derive(Debug, thiserror::Error)]
#[error("{given:?} is not {expected}")]
pub struct InvalidId {
    given: String,
    expected: &'static str,
}

/// A run's name. It is safe as a file name and as a shell word.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct RunId(String);

impl RunId {
    /// The name under which a store keeps the registry's log.
    #[doc(hidden)]
    pub fn of_registry() -> Self {
        Self(REGISTRY.to_owned())
    }

    #[doc(hidden)]
    pub fn is_registry(&self) -> bool {
        self.0 == REGISTRY
    }

    /// The id as a string.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether it is also safe in a git ref and in a list of paths, as the id of a run that has files must be.
    #[doc(hidden)]
    pub fn is_plain(&self) -> bool {
        self.0.len() <= 64 && self.0.split('.').all(is_name)
    }
}

impl TryFrom<String> for RunId {
    type Error = InvalidId;

    fn try_from(id: String) -> Result<Self, InvalidId> {
        let is_part = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_:+@=".contains(c))
        };
        if id.len() <= 128 && id.split('.').all(is_part) && !id.ends_with(".lock") {
            return Ok(Self(id));
        }
        let expected =
            "a run id: use up to 128 letters, digits, inner dots and the signs -_:+@=, such as fix-42";
        Err(InvalidId { given: id, expected })
    }
}

impl FromStr for RunId {
    type Err = InvalidId;

    fn from_str(id: &str) -> Result<Self, InvalidId> {
        id.to_owned().try_into()
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Whether `name` is safe in a path and on a command line.
pub(crate) fn is_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
}

/// One try at a call. The call is `at` and `turn`: asking again for a readable verdict is a new turn, and
/// trying again after a failure is a new attempt. Both count from 1.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AttemptId {
    pub at: Address,
    pub turn: u32,
    pub attempt: u32,
}

impl AttemptId {
    /// A key for the call that is never reused in a store. `started` distinguishes its run from a deleted run
    /// with the same id.
    #[doc(hidden)]
    pub fn idempotency_key(&self, run: &RunId, started: Time) -> String {
        format!(
            "{:.32}",
            Hash::of(format!("{} {}", started.0, self.call_key(run)).as_bytes())
        )
    }

    /// Names the call: the same for all its attempts, and unique among all runs of a store.
    #[doc(hidden)]
    pub fn call_key(&self, run: &RunId) -> String {
        format!("{run}/{}/{}", self.at, self.turn)
    }
}

/// One request to a person, written `w1`, `w2` and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WaitId(pub(crate) u32);

impl fmt::Display for WaitId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "w{}", self.0)
    }
}

impl FromStr for WaitId {
    type Err = InvalidId;

    fn from_str(id: &str) -> Result<Self, InvalidId> {
        let number = id.strip_prefix(['w', 'W']).and_then(|digits| digits.parse().ok());
        number.map(Self).ok_or_else(|| InvalidId {
            given: id.into(),
            expected: "a wait's id, such as w1",
        })
    }
}

impl<'de> Deserialize<'de> for WaitId {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if from.is_human_readable() {
            String::deserialize(from)?
                .parse()
                .map_err(serde::de::Error::custom)
        } else {
            u32::deserialize(from).map(Self)
        }
    }
}

impl Serialize for WaitId {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() {
            to.collect_str(self)
        } else {
            self.0.serialize(to)
        }
    }
}

/// A pattern is a name, or a prefix followed by `*`.
pub(crate) fn fits_pattern(name: &str, pattern: &str) -> bool {
    pattern
        .strip_suffix('*')
        .map_or(name == pattern, |prefix| name.starts_with(prefix))
}
