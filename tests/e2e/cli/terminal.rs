//! The commands at a terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::test_project::*;

struct Terminal {
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
    seen: usize,
}

impl Terminal {
    fn run(project: &TestProject, arguments: &[&str]) -> (Self, Running) {
        Self::with_columns(0, project, arguments)
    }

    fn with_columns(ws_col: u16, project: &TestProject, arguments: &[&str]) -> (Self, Running) {
        let ours = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        tcsetwinsize(
            &ours,
            Winsize {
                ws_col,
                ws_row: ws_col,
                ws_xpixel: 0,
                ws_ypixel: 0,
            },
        )
        .unwrap();
        grantpt(&ours).and_then(|()| unlockpt(&ours)).unwrap();
        let name = ptsname(&ours, Vec::new()).unwrap().into_string().unwrap();
        let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
        let theirs = || rustix::fs::open(&name, flags, rustix::fs::Mode::empty()).unwrap();
        let mut command = project.program(GATEFOLD);
        let running = Running::start(
            command
                .args(arguments)
                .env("TERM", "xterm")
                .stdin(theirs())
                .stdout(theirs())
                .stderr(theirs()),
        );
        let terminal = Self {
            keyboard: ours.into(),
            screen: Arc::default(),
            seen: 0,
        };
        let (mut output, screen) = (terminal.keyboard.try_clone().unwrap(), terminal.screen.clone());
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut bytes) {
                screen.lock().unwrap().extend(&bytes[..count]);
            }
        });
        (terminal, running)
    }

    #[track_caller]
    fn shows(&mut self, words: &str) -> &mut Self {
        eventually(&format!("the screen shows {words:?}"), || {
            let found = self.screen.lock().unwrap()[self.seen..]
                .windows(words.len())
                .position(|there| there == words.as_bytes());
            found.map(|at| self.seen += at + words.len()).is_some()
        });
        self
    }

    fn types(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }
}

#[test]
fn progress_shows_the_phase_and_round_and_more_rounds_are_asked_for_on_the_spot() {
    let project = TestProject::new().holding("loop/build 2");
    let (mut terminal, engine) = Terminal::run(&project, &[&TASK[..], &["--input=rounds=1"]].concat());
    terminal
        .shows("How many more rounds?")
        .types("1\n")
        .shows("loop/build · round 2 · 0.")
        .shows("in all");
    project.release();
    terminal.shows("completed");
    engine.finish().exits(0);
}

#[test]
fn questions_are_asked_on_the_spot_and_can_be_answered_from_elsewhere() {
    let project = TestProject::new().holding("work 1");
    let mode = project.mode(
        "{ name = 'which', ask = 'Which one?', artifact = 'answer' }, { name = 'work', agent = 'x', prompt = 'p' }, \
         { name = 'first', approve = 'First?' }, { name = 'second', approve = 'Second?' }, { name = 'third', approve = 'Third?' }",
    );
    let (mut terminal, engine) = Terminal::run(&project, &["run", &mode, "g", "--id=r", AGENT]);
    terminal
        .shows("Which one?")
        .shows("> ")
        // The second line is mended with the Home key.
        .types("this\nthat\x1b[Hand \x1b[F\n\n");
    project.held();
    // Typed before the question was shown, so it must not count.
    terminal.types("yes\n").shows("yes");
    project.release();
    terminal.shows("First?").shows("Approve?");
    project
        .gatefold("approve r w2 --as elsewhere")
        .exits(0)
        .says("Recorded");
    terminal
        .shows("Second?")
        .shows("Approve?")
        .types("maybe\n")
        .shows("Approve?")
        .types("y\n");
    terminal
        .shows("Third?")
        .shows("Approve?")
        .types("\n")
        .shows("gatefold approve r w4");
    engine.finish().exits(3);
    assert_eq!(project.artifacts()["answer"], "this\nand that");
}

#[test]
fn a_fan_out_shows_a_progress_bar() {
    let project = TestProject::new().hook(r#"[ "$GATEFOLD_ITEM" != 3 ] || hold"#);
    let mode =
        project.mode("{ name = 'each', for_each = 'range(4)', agent = 'x', tools = 'read', prompt = 'p' }");
    let (mut terminal, running) = Terminal::run(&project, &["run", &mode, "g", AGENT]);
    terminal.shows("each ▕███████████████░░░░░▏ 3/4 · 1 at work");
    project.release();
    running.finish().exits(0);
}

#[test]
fn help_and_tables_fit_a_narrow_terminal_and_have_no_colour_if_told_so() {
    let mut project = TestProject::new();
    project.environment.insert("NO_COLOR", "1".into());
    for (command, last_words) in [("--help", "person."), ("modes", "from.")] {
        let (mut terminal, _running) = Terminal::with_columns(50, &project, &[command]);
        let screen = String::from_utf8(terminal.shows(last_words).screen.lock().unwrap().clone()).unwrap();
        // The terminal itself breaks a sentence that stands alone.
        let mut in_columns = screen.lines().filter(|line| line.contains("  "));
        assert!(
            in_columns.all(|line| line.chars().count() <= 50) && !screen.contains('\x1b'),
            "{screen}"
        );
    }
}

#[test]
fn an_item_that_has_spent_its_budget_is_not_asked_about() {
    let project = TestProject::new().hook("hold");
    let mode = project.mode(
        "{ name = 'each', for_each = '[1]', agent = 'x', prompt = 'p', worktree = true, item_budget = 'time=1s' }",
    );
    let (mut terminal, running) = Terminal::run(&project, &["run", &mode, "g", "--id=r", AGENT]);
    terminal.shows("gatefold extend r");
    running.finish().exits(3);
}
