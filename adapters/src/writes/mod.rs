//! Telling a call's writes in its workspace from everybody else's.
//!
//! A file does not say who wrote it. So the sandbox stops each system call that could change a file, until the supervisor has
//! noted its path in the call's [`WriteLog`]. Any change that the log does not explain is an outside edit.

mod authors;
#[cfg(target_os = "linux")]
mod changed_files;
#[cfg(target_os = "linux")]
mod concurrent;
#[cfg(target_os = "linux")]
mod copy_on_write;
#[cfg(target_os = "linux")]
mod file_locks;

mod fingerprints;
#[cfg(target_os = "linux")]
mod generated;
#[cfg(target_os = "linux")]
mod hand_edits;
#[cfg(target_os = "linux")]
mod inotify;
#[cfg(target_os = "linux")]
mod links;
mod log;
#[cfg(target_os = "linux")]
mod log_writer;
#[cfg(target_os = "linux")]
mod pending_write;
#[cfg(target_os = "linux")]
mod permissions;
#[cfg(target_os = "linux")]
mod recorder;
#[cfg(target_os = "linux")]
mod saves;
#[cfg(target_os = "linux")]
mod system_calls;
#[cfg(target_os = "linux")]
mod tracer;
#[cfg(target_os = "linux")]
mod versions;
#[cfg(target_os = "linux")]
mod watches;

pub(crate) use authors::Authors;
pub(crate) use fingerprints::{Fingerprint, Stamp, hash_of};
pub(crate) use log::{History, Move, Version, WriteLog, Writes};
#[cfg(target_os = "linux")]
pub(crate) use permissions::guard_permissions;
#[cfg(target_os = "linux")]
pub(crate) use system_calls::install_filter;
#[cfg(target_os = "linux")]
pub(crate) use tracer::Tracer;
