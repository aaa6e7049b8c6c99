//! Setting up a project, a host or a shell.

pub(super) mod completions;
pub(super) mod doctor;
pub(super) mod init;
pub(super) mod install;
pub(super) mod trust;
