//! The slash commands. What follows a verb is taken as it was typed, with no quoting.

use gatefold_core::{Budget, Response, outcome};

use crate::ops::draft::StartRequest;
use crate::text::SLASH_COMMAND;
use crate::{Error, Result};

pub const VERBS: &str = "status, approve, reject WHY, answer TEXT, extend ROUNDS, retry, settle OUTCOME WHY, \
    tell TEXT, cancel, leave, resume [RUN] or start MODE GOAL";

/// What hooks need to know about the `gatefold` command line.
pub trait CommandLine: Sync {
    fn command_names(&self) -> Vec<String>;

    /// The long options of `gatefold run`, without their dashes.
    fn run_options(&self) -> Vec<String>;

    /// Parses the arguments that start a run. The first is the program's name.
    fn parse_start(&self, arguments: Vec<String>) -> Result<StartRequest, String>;
}

pub(super) enum Slash {
    Start(Box<StartRequest>),
    /// The run, or else the latest unfinished one, of this mode if one is given.
    Resume {
        run: Option<String>,
        mode: Option<String>,
    },
    Leave,
    Steer(Steering),
}

/// A command that acts on the conversation's current run.
pub(super) enum Steering {
    Status,
    Respond(Response, Option<String>),
    RaiseBudget(Budget),
    Tell(String),
    Cancel,
}

/// The mode that the command is named after, if any, and the words after it. None if it is not one of ours.
pub(super) fn split(typed: &str) -> Option<(Option<&str>, &str)> {
    let (name, words) = first_word(typed);
    match name.strip_prefix('/')?.strip_prefix(SLASH_COMMAND)? {
        "" => Some((None, words)),
        rest => Some((Some(rest.strip_prefix('-')?), words)),
    }
}

pub(super) fn parse(cli: &dyn CommandLine, mode: Option<&str>, words: &str, has_run: bool) -> Result<Slash> {
    let (verb, rest) = first_word(words);
    let Some(mode) = mode else {
        return parse_verb(cli, verb, rest);
    };
    // A goal may start with a verb, so treat it as a command only if its arguments fit.
    let is_verb = match verb.to_lowercase().as_str() {
        "resume" => first_word(rest).1.is_empty(),
        "extend" => rest.is_empty() || rest.trim_start_matches("--rounds ").parse::<u32>().is_ok(),
        "approve" | "status" | "retry" | "cancel" | "leave" => rest.is_empty(),
        _ => false,
    };
    match is_verb.then(|| parse_verb(cli, verb, rest)).transpose()? {
        Some(Slash::Resume { run, .. }) => Ok(Slash::Resume {
            run,
            mode: Some(mode.to_owned()),
        }),
        Some(other) => Ok(other),
        None if has_run
            && VERBS
                .split(", ")
                .any(|known| first_word(known).0.eq_ignore_ascii_case(verb)) =>
        {
            Err(Error::usage(
                format!("this conversation has a run, so `{verb}` may be a command or the start of a goal"),
                format!("type /{SLASH_COMMAND} {verb} …, or /{SLASH_COMMAND} start {mode} {verb} …"),
            ))
        }
        None => start(cli, mode, words),
    }
}

fn parse_verb(cli: &dyn CommandLine, verb: &str, rest: &str) -> Result<Slash> {
    let text = |words: &str| Some(words.to_owned()).filter(|words| !words.is_empty());
    let decide = |outcome: &str| {
        Steering::Respond(
            Response::Decide {
                outcome: outcome.to_owned(),
            },
            text(rest),
        )
    };
    let (first, more) = first_word(rest);
    let steering = match (verb.to_lowercase().as_str(), !rest.is_empty()) {
        ("start", true) => return start(cli, first, more),
        ("resume", _) if more.is_empty() => {
            return Ok(Slash::Resume {
                run: text(rest),
                mode: None,
            });
        }
        ("leave", false) => return Ok(Slash::Leave),
        ("status" | "", false) => Steering::Status,
        ("approve", true) if first == "--choice" => Steering::Respond(
            Response::Decide {
                outcome: more.to_owned(),
            },
            None,
        ),
        ("approve", _) => decide(outcome::APPROVED),
        ("reject", true) => decide(outcome::REJECTED),
        ("answer", true) => Steering::Respond(Response::Answer, text(rest)),
        ("extend", _) => extend(if first.starts_with("--") { more } else { rest })?,
        ("retry", false) => Steering::Respond(Response::Retry, None),
        ("settle", true) => Steering::Respond(
            Response::Settle {
                outcome: first.to_owned(),
            },
            text(more),
        ),
        ("tell", true) => Steering::Tell(rest.to_owned()),
        ("cancel", false) => Steering::Cancel,
        _ => {
            return Err(Error::usage(
                format!("/{SLASH_COMMAND} {verb} is not complete, or not a command"),
                format!("after /{SLASH_COMMAND}, type {VERBS}"),
            ));
        }
    };
    Ok(Slash::Steer(steering))
}

fn extend(amount: &str) -> Result<Steering> {
    let help = "give a number of rounds, or more budget such as usd=5";
    if amount.contains('=') {
        return amount
            .parse()
            .map(Steering::RaiseBudget)
            .map_err(|error| Error::usage(error, help));
    }
    let rounds = if amount.is_empty() { Ok(1) } else { amount.parse() };
    let rounds = rounds.map_err(|_| Error::usage(format!("{amount:?} is not an amount"), help))?;
    Ok(Steering::Respond(Response::Extend { rounds }, None))
}

/// The options come first, quoted as for a shell. All the rest is the goal.
fn start(cli: &dyn CommandLine, mode: &str, mut words: &str) -> Result<Slash> {
    let options = cli.run_options();
    let mut arguments = vec![format!("/{SLASH_COMMAND}-{mode}")];
    loop {
        let name = first_word(words).0;
        let (option, has_value) = name
            .split_once('=')
            .map_or((name, false), |(option, _)| (option, true));
        // Match all options of `gatefold run`, so that unsupported ones are refused and not taken for the
        // goal.
        if !options.iter().any(|long| option.strip_prefix("--") == Some(long)) {
            break;
        }
        for _ in 0..2 - usize::from(has_value) {
            let unclosed = || Error::usage(format!("the value of {option} has an open quote"), "close it");
            let (argument, rest) = first_shell_word(words).ok_or_else(unclosed)?;
            arguments.push(argument);
            words = rest;
        }
    }
    let help = format!("type /{SLASH_COMMAND}-{mode} [--input NAME=VALUE] GOAL");
    if ["--help", "-h", "-?", "help", "?"]
        .iter()
        .any(|word| words.trim().eq_ignore_ascii_case(word))
    {
        let about = format!(
            "/{SLASH_COMMAND}-{mode} starts a run of `{mode}`; `gatefold modes {mode}` lists its inputs"
        );
        return Err(Error::usage(
            about,
            format!("{help}, or /{SLASH_COMMAND} with {VERBS}"),
        ));
    }
    arguments.extend(["--", mode, words].map(str::to_owned));
    cli.parse_start(arguments)
        .map(|request| Slash::Start(request.into()))
        .map_err(|cause| Error::usage(cause, help))
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    text.split_once(char::is_whitespace)
        .map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

/// The first word without its quotes, and what follows it.
fn first_shell_word(text: &str) -> Option<(String, &str)> {
    const MOST_SPACES: usize = 1000;
    let mut ends = text
        .match_indices(char::is_whitespace)
        .map(|(end, _)| end)
        .take(MOST_SPACES)
        .chain([text.len()]);
    ends.find_map(|end| Some((shlex::split(&text[..end])?.concat(), text[end..].trim_start())))
}
