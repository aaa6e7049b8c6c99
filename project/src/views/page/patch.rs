//! A change as git prints it, cut into files and into pages of numbered lines.

use gatefold_core::RunId;
use serde::Serialize;

use super::highlight::{self, Highlighter};
use super::markup::Piece;
use super::{Content, Reader, Trees, View};
use crate::config::RunConfig;
use crate::context::Project;
use crate::text::is_unsafe_on_terminal;
use crate::{Error, Result};

const PAGE_LINES: usize = 500;

pub struct Patch(Vec<File>);

#[derive(Serialize)]
struct File {
    path: String,
    /// What has happened to it, other than to its lines.
    notes: Vec<String>,
    added: usize,
    removed: usize,
    pages: usize,
    #[serde(skip)]
    lines: Vec<String>,
}

#[derive(Serialize)]
pub struct Line {
    kind: &'static str,
    old: Option<u64>,
    new: Option<u64>,
    pieces: Vec<Piece>,
}

impl Patch {
    /// Diffs are not in the log. They come from the run's snapshots, with its secrets masked.
    pub(super) async fn of(
        project: &Project,
        id: &RunId,
        (from, to): &Trees,
        reader: Reader,
    ) -> Result<Self> {
        let config = RunConfig::of(project, &project.engine.load(id).await?).await?;
        if reader == Reader::Anybody {
            config.check_can_mask_files(project, id)?;
        }
        let checkout = config
            .checkout(project)
            .unwrap_or_else(|_| project.checkout.clone());
        let workspace = project
            .workspace(checkout, id)
            .masking(config.secret_variables(&project.store));
        let printed = workspace.diff(from, to, &["--raw", "-z", "--patch"]);
        let printed = printed.map_err(|_| {
            Error::refused(
                "these files are not on this machine",
                "see the run where it was made",
            )
        })?;
        Ok(Self::read(
            &workspace.secrets().mask(&String::from_utf8_lossy(&printed)),
        ))
    }

    /// Git prints a record for each file, an empty field, and then the files' patches in the same order.
    pub fn read(printed: &str) -> Self {
        let (records, patches) = printed.split_once("\0\0").unwrap_or_default();
        let mut patches = patches.split("\ndiff --git ");
        let mut fields = records.split('\0');
        let mut files = Vec::new();
        while let Some(record) = fields.next()
            && let [old_mode, new_mode, _, _, status] =
                Vec::from_iter(record.trim_start_matches(':').split(' '))[..]
        {
            let renamed = status.starts_with('R').then(|| fields.next()).flatten();
            let path = visible(fields.next().unwrap_or_default());
            // A file that has become a link has one patch that deletes it, and one that adds it.
            let own = Vec::from_iter(patches.by_ref().take(if status == "T" { 2 } else { 1 }));
            let is_binary = own.iter().any(|patch| patch.contains("\nBinary files "));
            let notes = [
                (status == "A").then(|| "new".to_owned()),
                (status == "D").then(|| "deleted".to_owned()),
                renamed.map(|old| format!("renamed from {}", visible(old))),
                kind_of(new_mode)
                    .filter(|kind| old_mode != new_mode && (status != "A" || *kind != PLAIN))
                    .map(str::to_owned),
                is_binary.then(|| "binary".to_owned()),
            ];
            files.push(File::new(path, notes.into_iter().flatten().collect(), &own));
        }
        Self(files)
    }

    pub(super) fn files(&self, trees: &Trees) -> Content {
        let pages = |(position, file): (usize, &File)| {
            (0..file.pages).map(move |page| View::Lines(trees.clone(), position, page))
        };
        Content::new(&self.0, self.0.iter().enumerate().flat_map(pages))
    }

    pub fn lines(&self, file: usize, page: usize) -> Vec<Line> {
        self.0.get(file).map(|file| file.page(page)).unwrap_or_default()
    }
}

const PLAIN: &str = "not executable";

fn kind_of(mode: &str) -> Option<&'static str> {
    match mode {
        "100644" => Some(PLAIN),
        "100755" => Some("executable"),
        "120000" => Some("symbolic link"),
        "160000" => Some("submodule"),
        _ => None,
    }
}

impl File {
    fn new(path: String, notes: Vec<String>, patches: &[&str]) -> Self {
        let hunks = patches
            .iter()
            .flat_map(|patch| patch.split('\n').skip_while(|line| !line.starts_with("@@")));
        let lines = Vec::from_iter(hunks.filter(|line| !line.is_empty()).map(str::to_owned));
        let count = |sign| lines.iter().filter(|line| line.starts_with(sign)).count();
        Self {
            path,
            notes,
            added: count('+'),
            removed: count('-'),
            pages: lines.len().div_ceil(PAGE_LINES),
            lines,
        }
    }

    fn page(&self, page: usize) -> Vec<Line> {
        let first = page.saturating_mul(PAGE_LINES);
        let fresh = if self.lines.len() > highlight::MOST_LINES {
            Highlighter::default()
        } else {
            Highlighter::for_file(&self.path)
        };
        // The old and the new text are highlighted apart, since a string or a comment may be open in only one.
        let [mut old_side, mut new_side] = [fresh.clone(), fresh.clone()];
        let [mut old, mut new] = [0u64, 0];
        let mut lines = Vec::new();
        for (position, line) in self
            .lines
            .iter()
            .enumerate()
            .take(first.saturating_add(PAGE_LINES))
        {
            let (kind, is_old, is_new) = match line.as_bytes()[0] {
                b'+' => ("added", false, true),
                b'-' => ("removed", true, false),
                b' ' => ("context", true, true),
                _ => ("hunk", false, false),
            };
            if let Some(starts) = hunk_starts(line) {
                [old, new] = starts;
                [old_side, new_side] = [fresh.clone(), fresh.clone()];
            }
            if position >= first {
                let text = visible(if kind == "hunk" { line } else { &line[1..] }) + "\n";
                let [of_old, of_new] = [
                    is_old.then(|| old_side.line(&text)),
                    is_new.then(|| new_side.line(&text)),
                ];
                let pieces = of_new.or(of_old).unwrap_or_else(|| vec![Piece::Text(text)]);
                lines.push(Line {
                    kind,
                    old: is_old.then_some(old),
                    new: is_new.then_some(new),
                    pieces,
                });
            }
            old = old.saturating_add(is_old.into());
            new = new.saturating_add(is_new.into());
        }
        lines
    }
}

/// The first line numbers in `@@ -12,3 +14,5 @@`.
fn hunk_starts(line: &str) -> Option<[u64; 2]> {
    let mut ranges = line.strip_prefix("@@ ")?.split(' ');
    let mut start = || ranges.next()?.get(1..)?.split(',').next()?.parse().ok();
    Some([start()?, start()?])
}

/// Spells out the characters that would hide or reorder code.
fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\r' => shown.push('␍'),
            _ if is_unsafe_on_terminal(c) || matches!(c, '\n' | '\u{200b}' | '\u{feff}') => {
                shown += &format!("<U+{:04X}>", u32::from(c))
            }
            _ => shown.push(c),
        }
    }
    shown
}
