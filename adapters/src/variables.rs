//! The environment variables by which a call finds its run.

/// Set inside every call.
pub const RUN_VARIABLE: &str = "GATEFOLD_RUN";
/// Set inside the call of an agent that has a role.
pub const PASS_VARIABLE: &str = "GATEFOLD_PASS";
/// Beside the pass. It is not `GATEFOLD_STORE`, which would take in the runs that the agent starts itself.
pub const STORE_VARIABLE: &str = "GATEFOLD_CALL_STORE";
