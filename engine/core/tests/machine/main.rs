//! The machine's rules, through its public functions.

mod calls;
mod commands;
mod context;
mod evidence;
mod fans;
mod hosted;
mod json_gates;
mod leads;
mod leftovers;
mod objections;
mod once;
mod people;
mod properties;
mod routes;
mod scenario;
mod steering;
