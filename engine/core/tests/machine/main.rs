//! The machine's rules, through its public functions.

mod children;
mod evidence;
mod hosted;
mod phases;
mod properties;
mod protected;
mod scenario;
mod steering;
