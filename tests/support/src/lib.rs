//! What the tests, the benchmarks and the fuzz targets share.

pub mod measure;
pub mod postgres;
pub mod team;
