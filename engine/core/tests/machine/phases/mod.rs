//! The rules of one phase.

mod calls;
mod commands;
mod context;
mod json_gates;
mod objections;
mod once;
mod people;
mod routes;
