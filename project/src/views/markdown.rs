//! Putting text that anybody may have written into Markdown.
//!
//! Only code keeps a forge from making a mention, a link, an image or a command such as `Closes #1` of it.

use crate::text::{printable, truncate};

/// Code does not wrap by itself.
const COLUMNS: usize = 110;

fn backticks_around(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

/// The start of the text, as code within a line.
pub(super) fn span(text: &str) -> String {
    let text = truncate(text, 200);
    let fence = backticks_around(&text, 1);
    let pad = if text.is_empty() || text.contains('`') {
        " "
    } else {
        ""
    };
    format!("{fence}{pad}{text}{pad}{fence}")
}

/// A code block with up to about `most` bytes of the text.
pub(super) fn block(text: &str, most: usize) -> String {
    let text = text.trim();
    let start = &text[..text.floor_char_boundary(most)];
    let mut wrapped = String::new();
    for line in printable(start).lines() {
        let mut width = 0;
        for word in line.split_inclusive(' ') {
            let length = word.chars().count();
            if width > 0 && width + length > COLUMNS {
                wrapped.push('\n');
                width = 0;
            }
            wrapped += word;
            width += length;
        }
        wrapped.push('\n');
    }
    if start.len() < text.len() {
        wrapped += "…\n";
    }
    let fence = backticks_around(&wrapped, 3);
    format!("{fence}text\n{wrapped}{fence}\n")
}

/// `title` must be Gatefold's own words.
pub(super) fn folded(title: &str, text: &str, most: usize) -> String {
    format!(
        "<details><summary>{title}</summary>\n\n{}\n</details>\n",
        block(text, most)
    )
}
