//! A project to run the binary in, with nothing of the caller's environment but the PATH.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
use serde_json::Value;

pub(crate) const GATEFOLD: &str = env!("CARGO_BIN_EXE_gatefold");
pub(crate) const AGENT: &str = r#"--agent-cmd=sh "$NOTES/agent.sh""#;
/// Puts logins with `madeup` into git's settings, and a user name that is none.
pub(crate) const GIT_LOGINS: &str = "git remote add a https://me:madeup0001@host.invalid/a
    git remote add b https://madeup02madeup02madeup02madeup02:x-oauth-basic@host.invalid/b
    git remote add c https://some-company@host.invalid/c
    git config http.https://host.invalid/.extraheader 'AUTHORIZATION: basic madeup0003=='
    git config --file ~/.gitconfig url.https://ghp_madeup0004madeup0004@host.invalid/.insteadOf forge:";
/// Starts the run `r` with the scripted agent.
pub(crate) const TASK: [&str; 5] = ["run", "task", "add a flag", "--id=r", AGENT];

pub(crate) struct TestProject {
    _folder: tempfile::TempDir,
    pub(crate) root: PathBuf,
    /// Outside the project, and `$NOTES` to every process. It is also their home.
    pub(crate) notes: PathBuf,
    pub(crate) environment: BTreeMap<&'static str, String>,
}

pub(crate) struct Finished {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl From<Output> for Finished {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Finished {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.code,
            Some(code),
            "stdout:\n{}\nstderr:\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub(crate) fn says(self, words: &str) -> Self {
        let all = format!("{}{}", self.stdout, self.stderr);
        assert!(all.contains(words), "{words:?} is not in:\n{all}");
        self
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

/// A process that is killed if its test fails first.
pub(crate) struct Running(Option<Child>);

impl Running {
    pub(crate) fn start(command: &mut Command) -> Self {
        Self(Some(command.spawn().unwrap()))
    }

    pub(crate) fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    pub(crate) fn signal(&mut self, signal: Signal) {
        send(self.child().id(), signal);
    }

    pub(crate) fn finish(mut self) -> Finished {
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }

    pub(crate) fn kill(self) {}
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

pub(crate) fn send(pid: u32, signal: Signal) {
    rustix::process::kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), signal).unwrap();
}

/// A zombie does not count: whether it is reaped is up to init.
pub(crate) fn is_alive(pid: u32) -> bool {
    if let Ok(stat) = fs::read_to_string(format!("/proc/{pid}/stat")) {
        return !stat.contains(") Z ");
    }
    rustix::process::test_kill_process(Pid::from_raw(pid.cast_signed()).unwrap()).is_ok()
}

#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// `cargo test` builds the examples, unless it is told to build only one test.
pub(crate) fn example(name: &str) -> String {
    let path = Path::new(GATEFOLD).with_file_name("examples").join(name);
    assert!(
        path.exists(),
        "build {} with `cargo build --examples`",
        path.display()
    );
    path.display().to_string()
}

/// What this many replies of a scripted model come to.
pub(crate) fn tokens_of(replies: usize) -> [usize; 3] {
    [100, 40, 10].map(|tokens| tokens * replies)
}

pub(crate) fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| {
            if path.is_dir() {
                files_under(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}

impl TestProject {
    /// A git repository with one commit.
    pub(crate) fn new() -> Self {
        Self::without_git("project").committed()
    }

    pub(crate) fn without_git(inner: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let (project, notes) = (root.join(inner), root.join("notes"));
        let home = notes.display().to_string();
        let environment = [
            ("PATH", std::env::var("PATH").unwrap()),
            ("HOME", home.clone()),
            ("NOTES", home),
            // These tests must pass on any machine, and their agents keep notes outside the project.
            ("GATEFOLD_SANDBOX", "off".into()),
        ]
        .into();
        let project = Self {
            _folder: folder,
            root: project,
            notes,
            environment,
        };
        project.write("README", "A sample.\n");
        project.put_note("agent.sh", include_str!("agent.sh"));
        project.put_note(
            ".gitconfig",
            "[user]\nname = tester\nemail = tester@example.invalid\n",
        );
        project
    }

    pub(crate) fn committed(self) -> Self {
        self.shell("git init -q && git add . && git commit -qm first");
        self
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        write(&self.root.join(name), text);
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.root.join(name)).unwrap()
    }

    pub(crate) fn put_note(&self, name: &str, text: &str) {
        write(&self.notes.join(name), text);
    }

    /// Writes the user's own `gatefold.toml`.
    pub(crate) fn settings(&self, text: &str) {
        self.put_note(".config/gatefold/gatefold.toml", text);
    }

    /// The input, cached and output tokens of the run `r`.
    pub(crate) fn tokens(&self) -> [usize; 3] {
        let usage = &self.status()["usage"];
        ["input_tokens", "cached_tokens", "output_tokens"].map(|kind| usage[kind].as_u64().unwrap() as usize)
    }

    /// Empty if there is none.
    pub(crate) fn note(&self, name: &str) -> String {
        fs::read_to_string(self.notes.join(name)).unwrap_or_default()
    }

    /// Shell code that the scripted agent runs first in every call.
    pub(crate) fn hook(self, code: &str) -> Self {
        self.put_note("hook.sh", code);
        self
    }

    /// Has the agent wait in this phase and round until it is released.
    pub(crate) fn holding(self, phase_and_round: &str) -> Self {
        self.hook(&format!(
            r#"[ "$GATEFOLD_PHASE $GATEFOLD_ROUND" != "{phase_and_round}" ] || hold"#
        ))
    }

    /// The pid of the agent, once it is being held.
    pub(crate) fn held(&self) -> u32 {
        eventually("the agent is held", || !self.note("held").is_empty());
        self.note("held").trim().parse().unwrap()
    }

    pub(crate) fn release(&self) {
        self.put_note("release", "");
    }

    /// The key of each call that the agent was started for.
    pub(crate) fn calls(&self) -> Vec<String> {
        self.note("calls").lines().map(str::to_owned).collect()
    }

    /// Checks the prompt that the agent kept under this name.
    #[track_caller]
    pub(crate) fn was_shown(&self, name: &str, shown: &[&str], hidden: &[&str]) {
        let prompt = self.note(&format!("prompt-{name}"));
        let wrong = shown
            .iter()
            .find(|text| !prompt.contains(**text))
            .or(hidden.iter().find(|text| prompt.contains(**text)));
        assert!(wrong.is_none(), "{wrong:?} in {name}:\n{prompt}");
    }

    /// Writes a mode with these inline tables as its phases, and returns its path.
    pub(crate) fn mode(&self, phases: &str) -> String {
        self.put_note("m.toml", &format!("format = 1\nname = 'm'\nphase = [{phases}]"));
        self.notes.join("m.toml").display().to_string()
    }

    pub(crate) fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.root)
            .env_clear()
            .envs(&self.environment);
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    #[track_caller]
    pub(crate) fn shell(&self, code: &str) -> String {
        Finished::from(
            self.program("sh")
                .args(["-c", code])
                .env("GATEFOLD", GATEFOLD)
                .output()
                .unwrap(),
        )
        .exits(0)
        .stdout
    }

    pub(crate) fn start(&self, arguments: &[&str]) -> Running {
        Running::start(self.program(GATEFOLD).args(arguments))
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Finished {
        self.start(arguments).finish()
    }

    pub(crate) fn feed(&self, program: &str, arguments: &[&str], stdin: impl AsRef<[u8]>) -> Running {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(stdin.as_ref())
            .and_then(|()| file.rewind())
            .unwrap();
        Running::start(self.program(program).args(arguments).stdin(file))
    }

    /// A command whose arguments have no spaces in them.
    pub(crate) fn gatefold(&self, line: &str) -> Finished {
        self.run(&line.split(' ').collect::<Vec<_>>())
    }

    /// Starts the run `r` of a mode with these phases.
    pub(crate) fn start_mode(&self, phases: &str) -> Running {
        self.start(&["run", &self.mode(phases), "the goal", "--id=r", AGENT])
    }

    pub(crate) fn run_mode(&self, phases: &str) -> Finished {
        self.start_mode(phases).finish()
    }

    #[track_caller]
    pub(crate) fn status(&self) -> Value {
        self.gatefold("status r --json").exits(0).json()
    }

    /// The events of the run `r` that have this type.
    pub(crate) fn events(&self, kind: &str) -> Vec<Value> {
        let log = self.gatefold("log r --json").exits(0).stdout;
        log.lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|event| event["type"] == kind)
            .collect()
    }

    /// The artifact files of the run `r`.
    pub(crate) fn artifacts(&self) -> BTreeMap<String, String> {
        let named = |path: PathBuf| {
            (
                path.file_name().unwrap().to_str().unwrap().to_owned(),
                fs::read_to_string(path).unwrap(),
            )
        };
        let files = files_under(&self.root.join(".gatefold/runs/r"))
            .into_iter()
            .map(named);
        files.filter(|(name, _)| !name.starts_with('.')).collect()
    }

    pub(crate) fn store(&self) -> PathBuf {
        self.root.join(".git/gatefold")
    }
}

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// How often a test with random kills is to kill Gatefold.
pub(crate) fn wanted_kills() -> usize {
    std::env::var("KILLS").map_or(40, |kills| kills.parse().unwrap())
}
