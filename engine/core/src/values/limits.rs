//! Size and count limits on a run's input.

use std::collections::BTreeMap;
use std::str::FromStr;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

/// One of the [`Limits`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    /// Bytes in a goal, input, prompt, reply or artifact.
    Text,
    /// Bytes in a mode file or a prompt file.
    ModeFile,
    /// Modes nested in each other, the outermost included.
    Nesting,
    /// Bytes that a host passes to a hook.
    HookPayload,
    /// The parts of one fan-out, and the files of one `collect`.
    Items,
}

impl Limit {
    const ALL: [Self; 5] = [
        Self::Text,
        Self::ModeFile,
        Self::Nesting,
        Self::HookPayload,
        Self::Items,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::ModeFile => "mode-file",
            Self::Nesting => "nesting",
            Self::Items => "items",
            Self::HookPayload => "hook-payload",
        }
    }

    /// How far the limit can be raised. A few texts must fit in one commit, and nesting uses the stack.
    fn ceiling(self) -> u64 {
        match self {
            Self::Text | Self::ModeFile | Self::HookPayload => 256 << 20,
            Self::Nesting => 128,
            Self::Items => 1_000_000,
        }
    }

    fn show(self, amount: u64) -> String {
        if matches!(self, Self::Nesting | Self::Items) {
            amount.to_string()
        } else {
            ByteSize(amount).to_string()
        }
    }
}

/// The value of each [`Limit`]. Parses from a list such as `text=128MiB,nesting=32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits([u64; 5]);

/// Serialised by name, so that stored limits stay readable when a limit is added.
impl Serialize for Limits {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(Limit::ALL.map(|limit| (limit.name(), self.get(limit))))
    }
}

impl<'de> Deserialize<'de> for Limits {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let given = BTreeMap::<String, u64>::deserialize(from)?;
        Ok(Self(Limit::ALL.map(|limit| {
            given
                .get(limit.name())
                .copied()
                .map_or(Self::default().get(limit), |value| {
                    value.clamp(1, limit.ceiling())
                })
        })))
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self([64 << 20, 1 << 20, 16, 64 << 20, 10_000])
    }
}

impl Limits {
    /// In bytes, or as a count.
    pub fn get(&self, limit: Limit) -> u64 {
        self.0[limit as usize]
    }

    /// Refuses an `amount` that is past the limit, naming `what` it measures.
    pub fn check(&self, limit: Limit, amount: usize, what: &str) -> Result<(), LimitExceeded> {
        if amount as u64 <= self.get(limit) {
            Ok(())
        } else {
            Err(self.exceeded(limit, what))
        }
    }

    /// Every limit at its ceiling.
    #[doc(hidden)]
    pub fn highest() -> Self {
        Self(Limit::ALL.map(Limit::ceiling))
    }

    /// These limits, with the one that a [`LimitExceeded`] in `message` names set to about the value in the
    /// message.
    #[doc(hidden)]
    pub fn as_named_in(self, message: &str) -> Option<Self> {
        let (name, most) = message
            .rsplit_once(" is past the `")?
            .1
            .split_once("` limit of ")?;
        let mut limits = self.with(&format!("{name}={most}")).ok()?;
        // The message rounds sizes, so lower the text limit by 5%.
        let text = &mut limits.0[Limit::Text as usize];
        *text -= if name == Limit::Text.name() && *text > 1024 {
            *text / 20
        } else {
            0
        };
        Some(limits)
    }

    /// The error for something known to exceed the limit.
    #[doc(hidden)]
    pub fn exceeded(&self, limit: Limit, what: &str) -> LimitExceeded {
        LimitExceeded {
            what: what.to_owned(),
            name: limit.name(),
            most: limit.show(self.get(limit)),
        }
    }
}

impl FromStr for Limits {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        Self::default().with(list)
    }
}

impl Limits {
    /// Overrides the limits that `list` names, and keeps the rest.
    pub fn with(self, list: &str) -> Result<Self, String> {
        let mut limits = self;
        for setting in list
            .split(',')
            .map(str::trim)
            .filter(|setting| !setting.is_empty())
        {
            let (name, value) = setting.split_once('=').unwrap_or((setting, ""));
            let Some(limit) = Limit::ALL.into_iter().find(|limit| limit.name() == name.trim()) else {
                let help = crate::suggest(name, Limit::ALL.map(Limit::name));
                return Err(format!("there is no limit {name:?}; {help}"));
            };
            let allowed = |size: &ByteSize| (1..=limit.ceiling()).contains(&size.0);
            let Some(size) = value.trim().parse().ok().filter(allowed) else {
                return Err(format!(
                    "give {name} a value from 1 to {}",
                    limit.show(limit.ceiling())
                ));
            };
            limits.0[limit as usize] = size.0;
        }
        Ok(limits)
    }
}

/// Something was refused for its size.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{what} is past the `{name}` limit of {most}")]
pub struct LimitExceeded {
    what: String,
    name: &'static str,
    most: String,
}
