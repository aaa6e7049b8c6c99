//! The environment variables by which a call finds its run.

/// Set inside every call.
pub const RUN_VARIABLE: &str = "GATEFOLD_RUN";
/// The token that authenticates an agent's workflow tool calls.
pub const PASS_VARIABLE: &str = "GATEFOLD_PASS";
/// The run's store, for workflow tools. `GATEFOLD_STORE` would also redirect runs that the agent starts
/// itself.
pub const STORE_VARIABLE: &str = "GATEFOLD_CALL_STORE";
/// Set inside a confined call that has a pass, in place of the store: the address that serves its workflow tools.
pub const CHANNEL_VARIABLE: &str = "GATEFOLD_CHANNEL";
/// The file in which a plain command can report its usage.
pub const REPORT_VARIABLE: &str = "GATEFOLD_REPORT";
