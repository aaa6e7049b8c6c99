//! Gates, evidence, budgets and the other rules of a run.

mod budgets;
mod evidence;
mod fan_out;
mod gates;
mod once;
mod reuse;
mod steering;
