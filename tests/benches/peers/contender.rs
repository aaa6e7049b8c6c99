//! Starting, measuring and killing one engine's processes.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

pub(crate) struct Contender {
    pub(crate) name: &'static str,
    command: [PathBuf; 2],
}

/// Where `install.sh` puts them.
fn installed() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/peers")
}

/// Gatefold comes first.
pub(crate) fn contenders() -> [Contender; 5] {
    let scripts = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/benches/peers");
    // Node.js looks for packages beside the script.
    let restate = installed().join("with_restate.mjs");
    fs::copy(scripts.join("with_restate.mjs"), &restate).expect("run tests/benches/peers/install.sh first");
    let (python, node) = (installed().join("bin/python"), installed().join("bin/node"));
    [
        Contender {
            name: "Gatefold",
            command: [crate::measure::rust_peer("gatefold"), "work".into()],
        },
        Contender {
            name: "durare",
            command: [crate::measure::rust_peer("durare"), "work".into()],
        },
        Contender {
            name: "LangGraph",
            command: [python.clone(), scripts.join("with_langgraph.py")],
        },
        Contender {
            name: "DBOS",
            command: [python, scripts.join("with_dbos.py")],
        },
        Contender {
            name: "Restate",
            command: [node, restate],
        },
    ]
}

/// A contender that has said its line. Dropping it kills all its processes.
pub(crate) struct Spoken {
    leader: Child,
    pub(crate) line: String,
    /// From its start.
    pub(crate) after: Duration,
}

impl Contender {
    pub(crate) fn until_it_speaks(
        &self,
        folder: &Path,
        [runs, steps, hang_at]: [u32; 3],
        when: &str,
    ) -> Spoken {
        let mut command = Command::new(&self.command[0]);
        command
            .arg(&self.command[1])
            .arg(folder)
            .args([runs, steps, hang_at].map(|number| number.to_string()));
        command
            .arg(when)
            .env_clear()
            .env("HOME", folder)
            .env("PATH", installed().join("bin"));
        command.env("PYTHONPYCACHEPREFIX", installed().join("cache"));
        let began = Instant::now();
        let mut leader = command.process_group(0).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(leader.stdout.as_mut().unwrap()).lines().next();
        Spoken {
            after: began.elapsed(),
            line: line.expect("it has failed").unwrap(),
            leader,
        }
    }
}

impl Spoken {
    /// The `status` of each of its processes that is alive.
    fn processes(&self) -> Vec<String> {
        let group = format!("\nNSpgid:\t{}\n", self.leader.id());
        let all = fs::read_dir("/proc").unwrap().flatten();
        let all = all.flat_map(|process| fs::read_to_string(process.path().join("status")));
        all.filter(|status| status.contains(&group) && status.contains("VmHWM"))
            .collect()
    }

    pub(crate) fn peak_mib(&self) -> f64 {
        self.processes()
            .iter()
            .map(|status| crate::measure::peak_kib_in(status))
            .sum::<u64>() as f64
            / 1024.0
    }
}

impl Drop for Spoken {
    fn drop(&mut self) {
        kill_process_group(Pid::from_child(&self.leader), Signal::KILL).unwrap();
        self.leader.wait().unwrap();
        while !self.processes().is_empty() {
            std::thread::sleep(Duration::from_millis(10));
        }
        // What the kernel still has to write for it must not slow the next one down.
        rustix::fs::sync();
    }
}
