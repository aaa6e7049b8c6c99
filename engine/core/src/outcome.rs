//! The names of the built-in outcomes.

pub const DONE: &str = "done";
pub const PASS: &str = "pass";
pub const FAIL: &str = "fail";
pub const APPROVED: &str = "approved";
pub const REJECTED: &str = "rejected";
pub(crate) const ANSWERED: &str = "answered";
pub(crate) const VETOED: &str = "vetoed";
pub const FAILED: &str = "failed";
pub const ERROR: &str = "error";
pub const TIMEOUT: &str = "timeout";
pub const SKIPPED: &str = "skipped";
pub(crate) const EXHAUSTED: &str = "exhausted";
pub const CANCELLED: &str = "cancelled";
pub const CONFLICT: &str = "conflict";
pub(crate) const CLARIFICATION_NEEDED: &str = "clarification_needed";
pub(crate) const UNABLE_TO_EVALUATE: &str = "unable_to_evaluate";

/// Whether the outcome judges the work. Only a verdict uses a round.
pub(crate) fn is_verdict(outcome: &str) -> bool {
    ![ERROR, TIMEOUT, SKIPPED, EXHAUSTED].contains(&outcome)
}
