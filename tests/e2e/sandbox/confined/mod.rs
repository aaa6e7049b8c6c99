//! Each guarantee, with namespaces and with Landlock alone.

mod build_output;
mod copies;
mod credentials;
mod files;
mod git_logins;
mod later_logins;
mod machines;
mod network;
mod outside_edits;
mod processes;
mod real_programs;
mod saves;
mod saves_in_worktrees;

use std::path::{Path, PathBuf};

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::test_project::{Finished, GATEFOLD, Running, TestProject};

#[derive(Clone, Copy, PartialEq)]
enum Machine {
    Namespaces,
    /// Namespaces are forbidden, as in Docker.
    Landlock,
    /// The same, with only what Ubuntu 24.04's kernel has.
    OldLandlock,
}

/// Makes a system call fail in this thread and in all that it starts, as a container's seccomp profile does.
fn forbid(call: i64, error: i32) {
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    let rules = [(call, Vec::new())].into();
    let filter = SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        SeccompAction::Errno(error as u32),
        architecture,
    );
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
}

impl Machine {
    /// Turns the project's sandbox on. It must be called in the thread that runs Gatefold.
    fn host(self, mut project: TestProject) -> TestProject {
        project.environment.remove("GATEFOLD_SANDBOX");
        let binary_folder = Path::new(GATEFOLD).parent().unwrap().display();
        project.environment.extend([
            ("PATH", format!("{binary_folder}:{}", project.environment["PATH"])),
            ("CHECKOUT", project.root.display().to_string()),
        ]);
        if self != Self::Namespaces {
            forbid(libc::SYS_unshare, libc::EPERM);
        }
        if self == Self::OldLandlock {
            project.environment.insert("GATEFOLD_LANDLOCK_ABI", "4".into());
        }
        project
    }

    fn project(self) -> TestProject {
        self.host(TestProject::new())
    }
}

impl TestProject {
    fn worktree(&self) -> PathBuf {
        self.root.join(".gatefold/worktrees/r")
    }

    /// Starts the run `r` in a worktree. Every agent is the shell code `agent`.
    fn start_confined(&self, phases: &str, agent: &str) -> Running {
        self.start(&[
            "run",
            &self.mode(phases),
            "g",
            "--id=r",
            "--worktree",
            "--agent-cmd",
            agent,
        ])
    }

    /// Has one call try each command, and checks that those with a `+` in front succeed and those with a `-` fail.
    /// `keys` are the phase's, with `SCRIPT` for the command of a `run` phase.
    #[track_caller]
    fn tries(&self, keys: &str, flags: &[&str], commands: &[&str]) -> Finished {
        let mut script = "{ echo $$ >>README; } 2>/dev/null\n".to_owned();
        for (number, command) in commands.iter().enumerate() {
            script += &format!(
                "if ( {}\n) 2>&1; then echo; echo @+{number}@; else echo; echo @-{number}@; fi\n",
                &command[1..]
            );
        }
        self.put_note("tries.sh", &script);
        let command = r#"sh "$NOTES/tries.sh""#;
        let phase = format!(
            "{{ name = 'a', artifact = 'tried', {} }}",
            keys.replace("SCRIPT", &format!("'{command}'"))
        );
        let id = format!(
            "--id=r{}",
            self.gatefold("runs --json").json().as_array().unwrap().len()
        );
        let ran = self.run(
            &[
                &["run", &self.mode(&phase), "g", &id, "--agent-cmd", command],
                flags,
            ]
            .concat(),
        );
        let shown = self.run(&["show", &id[5..], "tried"]).stdout;
        for (number, command) in commands.iter().enumerate() {
            let mark = format!("@{}{number}@", &command[..1]);
            assert!(
                shown.contains(&mark),
                "{command}\n{shown}\n{}\n{}",
                ran.stdout,
                ran.stderr
            );
        }
        ran
    }
}

const AGENT: &str = "agent = 'x', prompt = 'p'";
const READER: &str = "agent = 'x', prompt = 'p', tools = 'read'";
const COMMAND: &str = "run = SCRIPT";
const ONCE: &str = "run = SCRIPT, once = true";
const WORKTREE: &[&str] = &["--worktree"];
