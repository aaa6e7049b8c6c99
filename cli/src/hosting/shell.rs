//! Spotting our own commands in what an agent gives a shell. It is a guard rail: a script can hide them.

use clap::CommandFactory;
use gatefold::machine::Tool;

const READING: [&str; 9] = ["runs", "status", "watch", "log", "show", "diff", "modes", "verify", "help"];
const TRANSITIONS: [&str; 2] = ["write", "end"];

/// What the command line amounts to, if it does more with a run than read it.
pub(super) fn tool_in(line: &str) -> Option<Tool> {
    if !line.contains("gatefold") {
        return None;
    }
    let (cli, plain) = (crate::Cli::command(), line.replace(['\'', '"', '\\'], ""));
    let mut verbs = Vec::new();
    for simple in plain.split([';', '&', '|', '(', ')', '`', '\n']) {
        let mut words = simple.split_whitespace();
        while words.any(|word| word.rsplit('/').next() == Some("gatefold")) {
            // Every option that can come before the verb takes a value.
            let mut word = words.next();
            while let Some(option) = word.filter(|word| word.starts_with("--")) {
                word = words.nth(usize::from(!option.contains('=')));
            }
            verbs.extend(word.filter(|verb| cli.find_subcommand(verb).is_some() && !READING.contains(verb)));
        }
    }
    let is_transition = verbs.iter().all(|verb| TRANSITIONS.contains(verb));
    (!verbs.is_empty()).then_some(if is_transition { Tool::Transition } else { Tool::PersonsCommand })
}
