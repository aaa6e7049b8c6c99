//! The demo does what a user would: it types real commands, and sends a real SIGKILL.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use gatefold_adapters::sandbox::{Needs, Sandbox};
use gatefold_project::text::shell_word;
use gatefold_project::{Error, Result};
use include_dir::{Dir, include_dir};

use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

/// The sample project, the scripted agent, and the arguments of `run`.
static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/demo");
const RUN: &str = "demo";

pub(crate) fn run() -> CommandResult {
    let folder = tempfile::Builder::new()
        .prefix("gatefold-demo-")
        .tempdir()?
        .keep();
    FILES.extract(&folder)?;
    let demo = Demo {
        project: folder.join("project"),
        program: std::env::current_exe()?,
    };
    demo.commit_sample()?;
    write_settings(&folder)?;
    output::result(&format!(
        "This demo uses a scripted agent, not a model. The edits, the check and the kill are real.\n\
         The sample project is in {}",
        demo.project.display()
    ))?;

    let arguments = fs::read_to_string(folder.join("arguments"))?;
    let words: Vec<&str> = ["run"]
        .into_iter()
        .chain(arguments.lines())
        .chain(["--id", RUN])
        .collect();
    let mut engine = demo.announce(&words)?.spawn()?;
    while !folder.join("kill-now").exists() {
        if engine.try_wait()?.is_some() {
            return Err(went_wrong("the run ended before it could be killed"));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    engine.kill()?;
    let status = engine.wait()?;
    fs::write(folder.join("killed"), "")?;
    output::result(&format!(
        "\n*** The engine, process {}, is killed in round 2 ({status}). Its agent works on. ***",
        engine.id()
    ))?;

    for words in [&["status"][..], &["resume"], &["verify", RUN]] {
        if !demo.announce(words)?.status()?.success() {
            return Err(went_wrong(&format!("`{}` failed", words[0])));
        }
    }
    let calls = fs::read_to_string(folder.join("calls"))?;
    let made = calls.lines().count();
    let distinct = calls.lines().collect::<BTreeSet<_>>().len();
    output::result(&format!(
        "\nThe agent was started {made} times for {distinct} calls. To look around:\n  cd {}\n  git diff\n  {} log {RUN}",
        shell_word(&demo.project),
        shell_word(&demo.program),
    ))?;
    if made == distinct {
        Ok(Exit::Done)
    } else {
        Err(went_wrong("a call ran twice"))
    }
}

/// The scripted agent keeps notes beside the project. It is our own script, so it may run on a machine that cannot
/// confine it.
fn write_settings(folder: &Path) -> Result<()> {
    let needs = Needs {
        writes_in_place: true,
        ..Needs::default()
    };
    let settings = match Sandbox::find(needs).and_then(|sandbox| sandbox.check_git_logins(&[])) {
        Ok(()) => "allow.write = ['..']\n",
        Err(error) => {
            output::result(&format!(
                "The demo's own script runs without a sandbox, since {error}."
            ))?;
            "sandbox = 'off'\n"
        }
    };
    fs::create_dir(folder.join("gatefold"))?;
    Ok(fs::write(folder.join("gatefold/gatefold.toml"), settings)?)
}

fn went_wrong(what: &str) -> Error {
    Error::refused(
        format!("the demo went wrong: {what}"),
        "it needs git and sh; the output above has the cause",
    )
}

struct Demo {
    project: PathBuf,
    program: PathBuf,
}

impl Demo {
    /// Nothing in the caller's environment may lead the demo to their own store, settings or repository.
    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            if ["GATEFOLD_", "GIT_"]
                .iter()
                .any(|prefix| name.to_string_lossy().starts_with(prefix))
            {
                command.env_remove(name);
            }
        }
        command
            .current_dir(&self.project)
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("XDG_CONFIG_HOME", self.project.with_file_name(""))
            .stdin(Stdio::null());
        command
    }

    fn commit_sample(&self) -> Result<()> {
        let commit = "-c user.name=demo -c user.email=demo@example.invalid commit --quiet --message=Sample";
        for words in ["-c init.defaultBranch=main init --quiet", "add --all", commit] {
            if !self
                .command(Path::new("git"))
                .args(words.split(' '))
                .status()
                .is_ok_and(|status| status.success())
            {
                return Err(went_wrong("git could not set up the sample project"));
            }
        }
        Ok(())
    }

    fn announce(&self, words: &[&str]) -> Result<Command> {
        output::result(&format!(
            "\n$ gatefold {}",
            shlex::try_join(words.iter().copied()).unwrap_or_default()
        ))?;
        let mut command = self.command(&self.program);
        command.args(words);
        Ok(command)
    }
}
