//! What a plain command can tell Gatefold besides its reply.

use std::fs::File;
use std::io::{BufReader, Read};
use std::time::Duration;

use gatefold::{Clock, SystemClock};
use gatefold_core::{Failure, Usage};
use serde::Deserialize;

/// The JSON object that a command may write to the file `$GATEFOLD_REPORT`, and update while it runs.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub(crate) struct OwnReport {
    input_tokens: u64,
    cached_tokens: u64,
    output_tokens: u64,
    cost_usd: Option<f64>,
    /// If set, a failure counts as a rate limit.
    retry_after_seconds: Option<u64>,
}

impl OwnReport {
    pub(crate) fn read(file: File) -> Option<Self> {
        serde_json::from_reader(BufReader::new(file.take(1 << 16))).ok()
    }

    pub(crate) fn usage(&self) -> Usage {
        let Self {
            input_tokens,
            cached_tokens,
            output_tokens,
            ..
        } = *self;
        Usage::tokens(input_tokens, cached_tokens, output_tokens).costing(
            self.cost_usd
                .filter(|cost| *cost >= 0.0)
                .map(crate::agents::micros),
        )
    }

    pub(crate) fn rate_limit(&self) -> Option<Failure> {
        let wait = Duration::from_secs(self.retry_after_seconds?);
        Some(Failure::RateLimited {
            until: Some(SystemClock.now().after(wait)),
        })
    }
}
