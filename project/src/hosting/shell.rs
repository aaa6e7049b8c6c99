//! Detects `gatefold` commands in an agent's shell command. This only guards against mistakes: a script can
//! hide them.

use gatefold_core::Tool;

use super::slash::CommandLine;

const READING: [&str; 11] = [
    "runs", "status", "watch", "log", "show", "diff", "modes", "check", "graph", "verify", "help",
];
const TRANSITIONS: [&str; 2] = ["write", "end"];
/// Words after which a command begins.
const LEADERS: [&str; 14] = [
    "env", "sudo", "exec", "eval", "command", "time", "timeout", "nohup", "sh", "bash", "if", "then", "else",
    "do",
];

/// Classifies a command line that changes a run. `None` if it only reads, or does not run `gatefold`.
pub(super) fn tool_in(cli: &dyn CommandLine, line: &str) -> Option<Tool> {
    if !line.contains("gatefold") {
        return None;
    }
    // The rest may be a here-document, which is only text.
    let end = line
        .find("<<")
        .and_then(|start| Some(start + line[start..].find('\n')?))
        .unwrap_or(line.len());
    let commands = cli.command_names();
    let plain = line[..end].replace(['\'', '"', '\\'], "");
    let verbs = plain
        .split([';', '&', '|', '(', ')', '{', '`', '\n'])
        .filter_map(verb);
    let verbs: Vec<_> = verbs
        .filter(|verb| commands.iter().any(|command| command == verb) && !READING.contains(verb))
        .collect();
    let is_transition = verbs.iter().all(|verb| TRANSITIONS.contains(verb));
    (!verbs.is_empty()).then_some(if is_transition {
        Tool::Transition
    } else {
        Tool::PersonsCommand
    })
}

fn verb(command: &str) -> Option<&str> {
    let leads = |word: &&str| {
        LEADERS.contains(word)
            || word.contains('=')
            || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
    };
    let mut words = command.split_whitespace().skip_while(leads);
    words
        .next()
        .filter(|program| program.rsplit('/').next() == Some("gatefold") && !command.contains(" --help"))?;
    // Every option that can come before the verb takes a value.
    let mut word = words.next()?;
    while word.starts_with("--") {
        word = words.nth(usize::from(!word.contains('=')))?;
    }
    Some(word)
}
