//! Runs that a host's parent agent leads.

mod claude;
mod faults;
mod handover;
mod install;
mod mcp;
mod parent;
mod real_hosts;
mod results;
mod rules;
mod user;
