//! The engine on real stores, with a scripted executor and a clock that jumps.

mod audit;
mod resuming;
mod rig;
