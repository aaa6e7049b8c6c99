//! How much a run may consume.

pub(crate) mod usage;

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Usage, suggest};

/// One thing that a [`Budget`] can limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Resource {
    /// In millionths of a US dollar.
    Usd,
    /// Input, cached and output tokens together.
    Tokens,
    /// Milliseconds spent in calls. Waiting for a person, a rate limit or a restart is free.
    Time,
}

impl Resource {
    #[doc(hidden)]
    pub const ALL: [Self; 3] = [Self::Usd, Self::Tokens, Self::Time];

    pub fn name(self) -> &'static str {
        match self {
            Self::Usd => "usd",
            Self::Tokens => "tokens",
            Self::Time => "time",
        }
    }

    /// An amount as it is written in a budget.
    #[doc(hidden)]
    pub fn write(self, amount: u64) -> String {
        match self {
            Self::Usd => (amount as f64 / 1e6).to_string(),
            Self::Tokens => amount.to_string(),
            Self::Time => humantime::format_duration(Duration::from_millis(amount))
                .to_string()
                .replace(' ', ""),
        }
    }

    fn read(self, written: &str) -> Option<u64> {
        let scaled = |digits: &str, scale: f64| {
            let amount = (digits.replace('_', "").parse::<f64>().ok()? * scale).round();
            (1.0..1e18).contains(&amount).then_some(amount as u64)
        };
        match (self, written.split_at_checked(written.len().saturating_sub(1))) {
            (Self::Usd, _) => scaled(written.trim_start_matches('$'), 1e6),
            (Self::Tokens, Some((digits, "k" | "K"))) => scaled(digits, 1e3),
            (Self::Tokens, Some((digits, "m" | "M"))) => scaled(digits, 1e6),
            (Self::Tokens, _) => scaled(written, 1.0),
            // Lower-case first: humantime reads `M` as months, but here it more likely means minutes.
            (Self::Time, _) => {
                let time = humantime::parse_duration(&written.to_lowercase()).ok()?;
                u64::try_from(time.as_millis()).ok().filter(|millis| *millis > 0)
            }
        }
    }
}

/// An amount of some of the [`Resource`]s. It parses from, and displays as, `usd=5,tokens=2M,time=8h`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Budget {
    pub(crate) usd_micros: Option<u64>,
    pub(crate) tokens: Option<u64>,
    pub(crate) time_millis: Option<u64>,
}

impl Budget {
    pub(crate) fn from_fn(amount: impl FnMut(Resource) -> Option<u64>) -> Self {
        let [usd_micros, tokens, time_millis] = Resource::ALL.map(amount);
        Self {
            usd_micros,
            tokens,
            time_millis,
        }
    }

    /// The budget that this usage and time consume. An unknown cost counts as zero.
    #[doc(hidden)]
    pub fn consumed(usage: Usage, millis: u64) -> Self {
        let tokens = usage
            .input_tokens
            .saturating_add(usage.cached_tokens)
            .saturating_add(usage.output_tokens);
        Self {
            usd_micros: Some(usage.cost_micros.unwrap_or(0)),
            tokens: Some(tokens),
            time_millis: Some(millis),
        }
    }

    /// Reads each resource's name and amount.
    pub(crate) fn from_entries<'a>(
        entries: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, String> {
        let mut budget = Self::default();
        for (name, written) in entries {
            let Some(resource) = Resource::ALL
                .into_iter()
                .find(|resource| resource.name() == name.trim())
            else {
                return Err(format!(
                    "a budget has no `{name}`; {}",
                    suggest(name, Resource::ALL.map(Resource::name))
                ));
            };
            let unreadable =
                || format!("`{written}` is no amount of {name}; write amounts as in usd=5,tokens=2M,time=8h");
            let amount = resource.read(written.trim()).ok_or_else(unreadable)?;
            budget = Self::from_fn(|other| {
                if other == resource {
                    Some(amount)
                } else {
                    budget.get(other)
                }
            });
        }
        Ok(budget)
    }

    pub fn get(&self, resource: Resource) -> Option<u64> {
        match resource {
            Resource::Usd => self.usd_micros,
            Resource::Tokens => self.tokens,
            Resource::Time => self.time_millis,
        }
    }

    /// Each resource that has an amount, with that amount.
    pub fn amounts(&self) -> impl Iterator<Item = (Resource, u64)> {
        Resource::ALL
            .into_iter()
            .filter_map(|resource| Some((resource, self.get(resource)?)))
    }

    /// Fills in missing amounts from `fallback`.
    #[must_use]
    #[doc(hidden)]
    pub fn or(self, fallback: Self) -> Self {
        Self::from_fn(|resource| self.get(resource).or(fallback.get(resource)))
    }

    #[must_use]
    #[doc(hidden)]
    pub fn minus(self, spent: Self) -> Self {
        Self::from_fn(|resource| {
            Some(
                self.get(resource)?
                    .saturating_sub(spent.get(resource).unwrap_or(0)),
            )
        })
    }

    /// The tighter of the two limits on each resource.
    #[must_use]
    #[doc(hidden)]
    pub fn at_most(self, other: Self) -> Self {
        Self::from_fn(|resource| self.get(resource).into_iter().chain(other.get(resource)).min())
    }

    pub(crate) fn plus(self, more: Self) -> Self {
        Self::from_fn(|resource| {
            Some(
                self.get(resource)?
                    .saturating_add(more.get(resource).unwrap_or(0)),
            )
        })
    }

    /// The resources of which nothing is left.
    #[doc(hidden)]
    pub fn used_up(&self) -> impl Iterator<Item = Resource> {
        self.amounts()
            .filter(|(_, amount)| *amount == 0)
            .map(|(resource, _)| resource)
    }
}

impl FromStr for Budget {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        Self::from_entries(
            list.split(',')
                .map(|entry| entry.split_once('=').unwrap_or((entry, ""))),
        )
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries = self
            .amounts()
            .map(|(resource, amount)| format!("{}={}", resource.name(), resource.write(amount)));
        f.write_str(&entries.collect::<Vec<_>>().join(","))
    }
}
