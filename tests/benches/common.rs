//! What the benchmarks share.

#![allow(dead_code, reason = "each uses only some of it")]

use std::process::Command;

pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub(crate) fn peak_kib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
}

/// Starts this program again, and reads the two numbers that it prints.
pub(crate) fn figures_of_child(arguments: &[&str]) -> [f64; 2] {
    let output = Command::new(std::env::current_exe().unwrap()).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let printed = String::from_utf8(output.stdout).unwrap();
    Vec::from_iter(printed.split_whitespace().map(|figure| figure.parse().unwrap())).try_into().unwrap()
}
