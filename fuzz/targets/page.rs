//! Any text as an agent's Markdown, and as a file's patch, for the web page.

#![no_main]

use gatefold_project::text::is_unsafe_on_terminal;
use gatefold_project::views::page::markup::{Piece, of_markdown};
use gatefold_project::views::page::patch::Patch;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut depth = 0u32;
    for piece in of_markdown(text) {
        match piece {
            Piece::Text(text) => assert!(!text.contains(is_unsafe_on_terminal)),
            Piece::Open { .. } => depth += 1,
            Piece::Close => depth = depth.checked_sub(1).unwrap(),
        }
    }
    for printed in [
        text,
        &format!(":100644 100644 a b M\0a.py\0\0diff --git a b\n@@ {text}"),
    ] {
        Patch::read(printed).lines(0, 0);
    }
});
