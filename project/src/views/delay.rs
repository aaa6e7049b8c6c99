//! Why a run waits before its next attempt, in words.

use gatefold_core::Delay;

pub fn cause(delay: Delay) -> &'static str {
    match delay {
        Delay::BackOff => "a failed attempt",
        Delay::RateLimit => "a rate limit",
        Delay::Outage => "an outage",
        Delay::Poll => "it had no answer yet",
    }
}
