//! Reading a line or a paragraph from the terminal, with editing.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rustyline::error::ReadlineError;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};

/// Says when the input is complete. While the flag is set, that takes an empty line.
pub(super) struct Ending(pub(super) Arc<AtomicBool>);

impl Ending {
    /// `typed` does not include the Enter that has just been pressed.
    fn has_come(&self, typed: &str) -> bool {
        !self.0.load(Relaxed)
            || typed
                .rsplit('\n')
                .next()
                .is_some_and(|last| last.trim().is_empty())
    }
}

impl Validator for Ending {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(if self.has_come(context.input()) {
            ValidationResult::Valid(None)
        } else {
            ValidationResult::Incomplete
        })
    }
}

impl rustyline::completion::Completer for Ending {
    type Candidate = String;
}

impl rustyline::hint::Hinter for Ending {
    type Hint = String;
}

impl rustyline::highlight::Highlighter for Ending {}
impl rustyline::Helper for Ending {}

/// None at the end of the input.
pub(super) fn read(prompt: &str, ending: Ending) -> Option<String> {
    // The editor draws on stdout, which may be a file that is to have only the result.
    if !io::stdout().is_terminal()
        || std::env::var("TERM").is_ok_and(|name| name == "dumb" || name == "emacs")
    {
        let _ = write!(io::stderr(), "{prompt}");
        let mut lines = io::stdin().lines().map_while(Result::ok);
        let mut typed = lines.next()?;
        while !ending.has_come(&typed) {
            typed = format!("{typed}\n{}", lines.next().unwrap_or_default());
        }
        return Some(typed);
    }
    let mut editor = rustyline::Editor::<_, rustyline::history::DefaultHistory>::new().ok()?;
    editor.set_helper(Some(ending));
    match editor.readline(prompt) {
        // In raw mode Ctrl-C is only a key. What has been typed so far must not be taken for the answer.
        Err(ReadlineError::Interrupted) => {
            let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::INT);
            loop {
                std::thread::park();
            }
        }
        typed => typed.ok(),
    }
}
