//! The engine on real stores, with a scripted executor and a clock that jumps.

mod audit;
mod exports;
mod resuming;
mod rig;
