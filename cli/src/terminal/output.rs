//! Printing. Results and remarks pass through here, so that no agent's text can control the terminal.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use comfy_table::{ColumnConstraint, ContentArrangement, Table, Width, presets};
use gatefold_core::RunId;
use gatefold_project::Result;
use gatefold_project::context::Project;
use gatefold_project::hosting::HostedRun;
use gatefold_project::text::{is_unsafe_on_terminal, printable};
use gatefold_project::views::status::StatusView;

use crate::terminal::exit::{CommandResult, Exit};

/// Below this, a table's last column is harder to read than a line that the terminal breaks.
const NARROWEST_COLUMN: u16 = 24;

static READER_HAS_LEFT: AtomicBool = AtomicBool::new(false);

/// A reader that leaves early, such as `head`, changes neither what a command does nor its exit status.
fn print(bytes: &[u8]) -> Result<()> {
    match io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            READER_HAS_LEFT.store(true, Ordering::Relaxed)
        }
        printed => printed?,
    }
    Ok(())
}

pub(crate) fn reader_has_left() -> bool {
    READER_HAS_LEFT.load(Ordering::Relaxed)
}

/// Prints a result, and a line break unless it ends in one.
pub(crate) fn result(text: &str) -> Result<()> {
    let text = printable(text);
    print(format!("{}\n", text.strip_suffix('\n').unwrap_or(&text)).as_bytes())
}

/// Prints a value as one line of JSON, which keeps every text exactly.
pub(crate) fn json(value: &impl serde::Serialize) -> Result<()> {
    let mut line = String::new();
    for c in serde_json::to_string(value).map_err(io::Error::other)?.chars() {
        // JSON escapes only the lowest control characters.
        if is_unsafe_on_terminal(c) {
            line += &format!("\\u{:04x}", u32::from(c))
        } else {
            line.push(c)
        }
    }
    print((line + "\n").as_bytes())
}

/// Prints a patch or a file byte for byte. Control characters are stripped only for a terminal.
pub(crate) fn exact(bytes: &[u8]) -> Result<()> {
    if io::stdout().is_terminal() {
        result(&String::from_utf8_lossy(bytes))
    } else {
        print(bytes)
    }
}

/// Prints progress or a remark to stderr. Errors are ignored, so that a closed stderr cannot stop a run.
pub(crate) fn remark(text: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(text));
}

/// Rows with their columns lined up. On a terminal, the last one wraps in the room that is left.
pub(crate) fn table(rows: &[Vec<String>]) -> String {
    let mut table = Table::new();
    table
        .load_preset(presets::NOTHING)
        .add_rows(rows.iter().map(|row| row.iter().map(|cell| printable(cell))));
    let last = table.column_count().saturating_sub(1);
    for column in table.column_iter_mut() {
        let wraps = ColumnConstraint::LowerBoundary(Width::Fixed(NARROWEST_COLUMN));
        column.set_padding((0, if column.index == last { 0 } else { 2 }));
        column.set_constraint(if column.index == last {
            wraps
        } else {
            ColumnConstraint::ContentWidth
        });
    }
    if let Some(size) = rustix::termios::tcgetwinsize(io::stdout())
        .ok()
        .filter(|size| size.ws_col > 0)
    {
        table
            .set_content_arrangement(ContentArrangement::Dynamic)
            .set_width(size.ws_col);
    }
    table
        .lines()
        .map(|line| format!("{}\n", line.trim_end()))
        .collect()
}

pub(crate) fn status(view: &StatusView, as_json: bool) -> Result<()> {
    if as_json {
        json(view)
    } else {
        result(&view.to_text())
    }
}

/// Prints the id of a run that goes on elsewhere, with a remark for people. As JSON it prints the run's status.
pub(crate) async fn run_id(project: &Project, id: &RunId, note: &str, as_json: bool) -> CommandResult {
    if as_json {
        json(&StatusView::load(project, id).await?)?;
    } else {
        remark(note);
        result(id.as_str())?;
    }
    Ok(Exit::Done)
}

/// Prints all that a hosted run's parent agent needs to know, or the status with that as `instructions`.
pub(crate) async fn briefing(hosted: &HostedRun, as_json: bool) -> CommandResult {
    let briefing = hosted.briefing().await?;
    if as_json {
        let mut view = StatusView::load(&hosted.project, &hosted.run().id).await?;
        view.instructions = Some(briefing);
        json(&view)?;
    } else {
        result(&briefing)?;
    }
    Ok(Exit::Done)
}
