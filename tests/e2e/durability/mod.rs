//! Crashes, full disks, several processes, and what older releases stored.

mod crashes;
mod disk;
mod embedding;
mod forgetting;
mod older_rules;
mod poison;
mod saved;
mod sharing;
mod workers;
