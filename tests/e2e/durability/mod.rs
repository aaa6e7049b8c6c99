//! Crashes, full disks, several processes, and what older releases stored.

pub(crate) mod crashes;
mod disk;
mod embedding;
mod forgetting;
mod older_rules;
mod poison;
pub(crate) mod saved;
mod sharing;
mod workers;
