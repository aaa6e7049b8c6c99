//! What the commands take and print, and the examples in the manual.

mod authoring;
mod checking;
mod commands;
mod modes;
mod output;
mod recipes;
mod schedules;
mod settings;
mod terminal;
