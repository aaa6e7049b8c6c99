//! Fan-outs and leads.

mod fans;
mod leads;
mod leftovers;
