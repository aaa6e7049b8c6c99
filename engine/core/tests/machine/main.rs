//! The machine's rules, through its public functions.

mod calls;
mod evidence;
mod people;
mod properties;
mod routes;
mod scenario;
mod steering;
