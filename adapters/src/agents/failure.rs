//! Classifying an agent's failure by what would help, for all programs alike.

use gatefold::{Clock, SystemClock};
use gatefold_core::{Failure, Time};
use jiff::civil::DateTime;
use jiff::{SignedDuration, ZonedDateTime};

/// What a program has said about a failure.
#[derive(Clone, Debug, Default)]
pub(super) struct Symptoms {
    pub(super) http_status: Option<u64>,
    /// The program's or the provider's names for the error.
    pub(super) kinds: Vec<String>,
    pub(super) message: String,
    /// The message is whatever the program left on stderr, and may have any words.
    pub(super) is_crash: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Outage,
    RateLimit,
    Login,
    /// Only a person can help.
    Unusable,
    ContextFull,
    /// The reply was cut off.
    Unfinished,
    OverBudget,
    Unknown,
}

/// The kind that a dialect gives to a reply which was cut off.
pub(super) const CUT_OFF: &str = "max_tokens";

/// These say more than a status does: `insufficient_quota` comes as a 429 that no wait cures.
const DECISIVE_KINDS: [(Class, &[&str]); 5] = [
    (Class::OverBudget, &["error_max_budget_usd"]),
    (Class::Unfinished, &[CUT_OFF, "max_turn_requests"]),
    (
        Class::ContextFull,
        &[
            "prompt_too_long",
            "context_length_exceeded",
            "ContextOverflowError",
        ],
    ),
    (
        Class::Login,
        &[
            "no_credential",
            "token_revoked",
            "authentication_failed",
            "authentication_error",
            "invalid_api_key",
            "auth_required",
            "ProviderAuthError",
        ],
    ),
    (
        Class::Unusable,
        &[
            "billing_error",
            "insufficient_quota",
            "long_context_credits_required",
            "model_not_found",
            "refusal",
        ],
    ),
];

/// These come with a status, or with other words, that would have the run wait in vain. All phrases of one entry must match.
const DECISIVE_WORDING: [(Class, &[&str]); 4] = [
    (Class::Unfinished, &["incomplete response", "max_output_tokens"]),
    (Class::Unusable, &["incomplete response", "content_filter"]),
    (Class::ContextFull, &["request too large", "tokens per min"]),
    // Google begins a passing limit with the same sentence.
    (Class::Unusable, &["exceeded your current quota", "openai.com"]),
];

/// For a failure that has no status.
const OTHER_KINDS: [(Class, &[&str]); 2] = [
    (
        Class::RateLimit,
        &[
            "rate_limit",
            "rate_limit_error",
            "usage_limit_reached",
            "RESOURCE_EXHAUSTED",
        ],
    ),
    (
        Class::Outage,
        &[
            "server_error",
            "overloaded_error",
            "ECONNREFUSED",
            "ECONNRESET",
            "ENOTFOUND",
            "EAI_AGAIN",
            "ETIMEDOUT",
            "ENETUNREACH",
        ],
    ),
];

/// The last resort, in lower case. The first match counts.
const WORDING: [(Class, &[&str]); 5] = [
    (
        Class::ContextFull,
        &[
            "prompt is too long",
            "context window",
            "context length",
            "exceeds the maximum number of tokens",
        ],
    ),
    (
        Class::RateLimit,
        &[
            "usage limit",
            "rate limit",
            "too many requests",
            "daily quota",
            "resource has been exhausted",
            "retry in ",
            "try again in ",
        ],
    ),
    (
        Class::Unusable,
        &[
            "quota exceeded",
            "exceeded your current quota",
            "credit balance",
            "account has been terminated",
            "access was terminated",
            "out of credits",
            "credit limit",
            "spend cap",
            "insufficient balance",
            "model identifier is invalid",
            "model is not supported",
            "model not found",
            "usage policy",
        ],
    ),
    (
        Class::Login,
        &[
            "missing environment variable",
            "no api key",
            "api key not valid",
            "invalid api key",
            "api key expired",
            "incorrect api key",
            "invalid x-api-key",
            "unauthorized",
            "authentication",
            "log in",
            "sign in",
        ],
    ),
    (
        Class::Outage,
        &[
            "overloaded",
            "at capacity",
            "high demand",
            "service unavailable",
            "bad gateway",
            "gateway timeout",
            "internal server error",
            "server had an error",
            "provider returned error",
            "connection reset",
            "connection was closed",
            "operation timed out",
            "connection error",
            "connection failed",
            "connection refused",
            "unable to connect",
            "cannot connect",
            "could not connect",
            "fetch failed",
            "error sending request",
            "stream disconnected",
            "stream ended",
            "request timed out",
            "capacity unavailable",
            "terminated",
            "websocket closed",
            "websocket error",
            "socket hang up",
            "other side closed",
            "network error",
        ],
    ),
];

/// What the programs print when they refuse to start without a login.
const NO_LOGIN: [&str; 4] = [
    "no api key",
    "missing environment variable",
    "api key not valid",
    "not logged in",
];

impl Symptoms {
    pub(super) fn of_crash(stderr: String) -> Self {
        let lowered = stderr.to_lowercase();
        let lacks_login = NO_LOGIN.iter().any(|phrase| lowered.contains(phrase));
        Self {
            http_status: None,
            kinds: Vec::from_iter(lacks_login.then(|| "no_credential".to_owned())),
            message: stderr,
            is_crash: true,
        }
    }

    pub(super) fn of_kind(kind: &str, message: &str) -> Self {
        Self {
            http_status: None,
            kinds: vec![kind.to_owned()],
            message: message.to_owned(),
            is_crash: false,
        }
    }

    /// For a program that gives only a message, which often quotes the provider's status and JSON.
    pub(super) fn of_message(message: &str) -> Self {
        let words = Vec::from_iter(
            message
                .split(|c: char| !c.is_alphanumeric() && c != '_')
                .filter(|word| !word.is_empty()),
        );
        // A status is the first word or follows one of these. Other numbers may be ports or counts.
        let is_label = |word: &str| {
            ["status", "code", "error", "http"]
                .iter()
                .any(|label| word.eq_ignore_ascii_case(label))
        };
        let labelled = words
            .windows(2)
            .filter(|pair| is_label(pair[0]))
            .map(|pair| &pair[1]);
        let mut numbers = words
            .first()
            .into_iter()
            .chain(labelled)
            .filter_map(|word| word.parse().ok());
        // An ordinary word is no kind.
        let kinds = words
            .iter()
            .filter(|word| word.contains('_') || word.chars().skip(1).any(char::is_uppercase));
        Self {
            http_status: numbers.find(|number| (400..600).contains(number)),
            kinds: kinds.map(|kind| (*kind).to_owned()).collect(),
            message: message.to_owned(),
            is_crash: false,
        }
    }

    pub(super) fn classify(&self) -> Class {
        let by_kind = |table: &[(Class, &[&str])]| {
            let has = |kind: &&str| self.kinds.iter().any(|own| own == kind);
            table
                .iter()
                .find(|(_, kinds)| kinds.iter().any(has))
                .map(|(class, _)| *class)
        };
        let by_status = match self.http_status {
            Some(401 | 403) => Some(Class::Login),
            Some(402 | 404) => Some(Class::Unusable),
            Some(413) => Some(Class::ContextFull),
            Some(429) => Some(Class::RateLimit),
            Some(408 | 499..600) => Some(Class::Outage),
            _ => None,
        };
        let message = self.message.to_lowercase();
        let by_wording = WORDING
            .iter()
            .find(|(_, phrases)| phrases.iter().any(|phrase| message.contains(phrase)));
        let by_wording = by_wording.filter(|_| !self.is_crash).map(|(class, _)| *class);
        let decisive = DECISIVE_WORDING
            .iter()
            .find(|(_, phrases)| phrases.iter().all(|phrase| message.contains(phrase)));
        let class = by_kind(&DECISIVE_KINDS)
            .or(decisive.map(|(class, _)| *class))
            .or(by_status)
            .or(by_kind(&OTHER_KINDS));
        class.or(by_wording).unwrap_or(Class::Unknown)
    }

    /// A limit with the time that the message gives, as in "try again in 11.054s" or "try again at Jan 2nd, 2027 3:15 PM".
    pub(super) fn rate_limit(&self) -> Failure {
        let message = self.message.to_lowercase();
        let after = |phrases: &[&str]| {
            phrases
                .iter()
                .find_map(|phrase| message.split_once(phrase)?.1.lines().next())
        };
        let by_duration = after(&["try again in ", "retry in ", "retry after ", "reset after "])
            .and_then(duration_at_start);
        let by_time = || after(&["try again at ", "retry at "]).and_then(local_time_at_start);
        Failure::RateLimited {
            until: by_duration
                .map(|wait| SystemClock.now().after(wait))
                .or_else(by_time),
        }
    }
}

/// The longest run of words at the start that is a duration.
fn duration_at_start(text: &str) -> Option<std::time::Duration> {
    let words = Vec::from_iter(text.split_whitespace().take(6));
    (1..=words.len()).rev().find_map(|count| {
        let span: jiff::Span = words[..count]
            .join(" ")
            .trim_matches(|c: char| !c.is_alphanumeric())
            .parse()
            .ok()?;
        let duration = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?;
        duration.try_into().ok()
    })
}

fn local_time_at_start(text: &str) -> Option<Time> {
    let mut text = text.split('.').next()?.to_owned();
    for ordinal in ["st,", "nd,", "rd,", "th,"] {
        text = text.replace(ordinal, ",");
    }
    let now = ZonedDateTime::now();
    let time = match DateTime::strptime("%b %d, %Y %I:%M %p", &text) {
        Ok(time) => time,
        Err(_) => now
            .date()
            .to_datetime(jiff::civil::Time::strptime("%I:%M %p", &text).ok()?),
    };
    // The message leaves out the seconds.
    let time =
        time.to_zoned_datetime(now.time_zone().clone()).ok()?.timestamp() + SignedDuration::from_mins(1);
    Some(Time(time.as_millisecond().try_into().ok()?))
}
