//! What the benchmarks share.

use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn peak_kib() -> u64 {
    peak_kib_in(&std::fs::read_to_string("/proc/self/status").unwrap())
}

pub fn peak_kib_in(status: &str) -> u64 {
    status
        .split("VmHWM:")
        .nth(1)
        .unwrap()
        .split_whitespace()
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

/// Starts this program again, and reads the two numbers that it prints.
pub fn figures_of_child(arguments: &[&str]) -> [f64; 2] {
    let output = Command::new(std::env::current_exe().unwrap())
        .args(arguments)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let printed = String::from_utf8(output.stdout).unwrap();
    Vec::from_iter(printed.split_whitespace().map(|figure| figure.parse().unwrap()))
        .try_into()
        .unwrap()
}

pub fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap()
}

/// Text that no compression could flatter.
pub fn random_kib() -> String {
    let mut bytes = vec![0; 1024];
    fastrand::fill(&mut bytes);
    bytes
        .iter_mut()
        .for_each(|byte| *byte = if *byte < 128 { b'A' } else { b'a' } + *byte % 26);
    String::from_utf8(bytes).unwrap()
}

/// The least that a synced step can cost: 1 KiB written over zeroes, then `fdatasync`.
pub fn disk_floor() -> Duration {
    const WRITES: u32 = 1000;
    let folder = scratch();
    let file = File::create(folder.path().join("floor")).unwrap();
    file.write_all_at(&vec![0; WRITES as usize * 1024], 0)
        .and_then(|()| file.sync_all())
        .unwrap();
    let began = Instant::now();
    for number in 0..u64::from(WRITES) {
        file.write_all_at(&[1; 1024], number * 1024)
            .and_then(|()| file.sync_data())
            .unwrap();
    }
    began.elapsed() / WRITES
}

/// The seconds from starting the program to its end, and what it printed.
pub fn timed(project: &Path, program: &str, arguments: &[&str], stdin: &str) -> (f64, String) {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(stdin.as_bytes())
        .and_then(|()| file.rewind())
        .unwrap();
    let began = Instant::now();
    // Some variables, such as NODE_EXTRA_CA_CERTS, make Node.js several times slower to start.
    let path = [("PATH", std::env::var_os("PATH").unwrap())];
    let output = Command::new(program)
        .args(arguments)
        .env_clear()
        .envs(path)
        .current_dir(project)
        .stdin(file)
        .output();
    let (took, output) = (
        began.elapsed(),
        output.unwrap_or_else(|error| panic!("{program}: {error}")),
    );
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    (took.as_secs_f64(), String::from_utf8(output.stdout).unwrap())
}

/// Builds the contender in `tests/benches/peers/NAME`, and returns its program. Each is built alone, with only the features
/// that it asks for.
pub fn rust_peer(name: &str) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let target = root.join("target/peers/rust");
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["build", "--quiet", "--release", "--locked", "--target-dir"])
        .arg(&target);
    assert!(
        cargo
            .current_dir(root.join("tests/benches/peers").join(name))
            .status()
            .unwrap()
            .success()
    );
    target.join(format!("release/bench-{name}"))
}

/// Runs the benchmark in a new process that has only loopback, so that no peer can check for updates, as Restate does.
pub fn offline(rust_peers: &[&str], benchmark: fn()) {
    if std::env::args().nth(1).as_deref() == Some("offline") {
        return benchmark();
    }
    // The peers' crates are fetched while there is still a network.
    for name in rust_peers {
        rust_peer(name);
    }
    // Only root can start loopback, and PostgreSQL refuses to run as root.
    let script = "ip link set lo up && exec unshare --map-user=1000 --map-group=1000 \"$0\" offline";
    let status = Command::new("unshare")
        .args(["--map-root-user", "--net", "sh", "-c", script])
        .arg(std::env::current_exe().unwrap())
        .status();
    assert!(status.unwrap().success());
}
