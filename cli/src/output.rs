//! Printing. Everything that reaches the terminal passes through here, so no agent's text can control it.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use gatefold::machine::Time;
use jiff::Timestamp;

use crate::failure::Failure;

/// Prints a result, and a line break unless it ends in one.
pub(crate) fn result(text: &str) -> Result<(), Failure> {
    let text = printable(text);
    Ok(writeln!(io::stdout(), "{}", text.strip_suffix('\n').unwrap_or(&text))?)
}

/// Prints a value as one line of JSON, which keeps every text exactly.
pub(crate) fn json(value: &impl serde::Serialize) -> Result<(), Failure> {
    let mut line = String::new();
    for c in serde_json::to_string(value).map_err(io::Error::other)?.chars() {
        // JSON escapes only the lowest control characters.
        if is_hazard(c) { line += &format!("\\u{:04x}", u32::from(c)) } else { line.push(c) }
    }
    Ok(writeln!(io::stdout(), "{line}")?)
}

/// Prints a patch or a file. It must be exact to be of use, so only a terminal gets it without controls.
pub(crate) fn exact(bytes: &[u8]) -> Result<(), Failure> {
    if io::stdout().is_terminal() {
        result(&String::from_utf8_lossy(bytes))
    } else {
        Ok(io::stdout().write_all(bytes)?)
    }
}

/// Prints progress or a remark. Nobody listening is no reason to stop a run.
pub(crate) fn remark(text: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(text));
}

/// Control characters, and those that reorder text on the screen.
fn is_hazard(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub(crate) fn printable(text: &str) -> String {
    // Piece by piece, since the stripper drops tabs, and an unclosed sequence would swallow all that follows.
    let pieces = text.split_inclusive(['\n', '\t']).map(|piece| match piece.trim_end_matches(['\n', '\t']) {
        words if words.contains('\x1b') => {
            (strip_ansi_escapes::strip_str(words) + &piece[words.len()..]).into()
        }
        _ => std::borrow::Cow::from(piece),
    });
    let mut text: String = pieces.collect();
    text.retain(|c| !is_hazard(c));
    text
}

/// The start of a text, on one line.
pub(crate) fn gist(text: &str, chars: usize) -> String {
    let start = printable(&text[..text.floor_char_boundary(chars * 16)]);
    let line = start.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(chars) {
        Some((cut, _)) => format!("{}…", &line[..cut]),
        None => line,
    }
}

pub(crate) fn counted(count: impl Into<u64>, noun: &str) -> String {
    match count.into() {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// Rows with their columns lined up.
pub(crate) fn table(rows: &[Vec<String>]) -> String {
    let width =
        |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max();
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let cells: String = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

fn timestamp(time: Time) -> Timestamp {
    i64::try_from(time.0)
        .ok()
        .and_then(|millis| Timestamp::from_millisecond(millis).ok())
        .unwrap_or(Timestamp::MAX)
}

pub(crate) fn local_time(time: Time, format: &str) -> String {
    timestamp(time).to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(format).to_string()
}

pub(crate) fn local_date_and_time(time: Time) -> String {
    local_time(time, "%F %T")
}

pub(crate) fn duration(duration: Duration) -> String {
    match duration.as_secs() {
        0..10 => format!("{:.1}s", duration.as_secs_f64()),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}
