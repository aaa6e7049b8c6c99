//! The machine's rules, through its public functions.

mod calls;
mod context;
mod evidence;
mod fans;
mod json_gates;
mod leads;
mod people;
mod properties;
mod routes;
mod scenario;
mod steering;
mod team;
