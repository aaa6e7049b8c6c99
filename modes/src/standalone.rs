//! A mode as one file that can be saved anywhere and edited.

use std::path::PathBuf;

use gatefold_core::Limits;
use toml_edit::visit_mut::{VisitMut, visit_table_like_mut};
use toml_edit::{DocumentMut, Item, TableLike};

use crate::diagnostic::{Document, LoadError};
use crate::loader::{names_file, open};
use crate::source::Source;

/// The mode's own text, including comments, with its prompts and schemas inlined. A `skill` or an `agent_file`
/// stays a file, with an absolute path.
pub fn standalone(folders: &[PathBuf], reference: &str, limits: &Limits) -> Result<String, LoadError> {
    let mode = open(reference, folders, limits)?;
    let mut file: DocumentMut = mode
        .text
        .parse()
        .map_err(|error| LoadError::new(format!("{error}"), "fix the file"))?;
    let mut inliner = Inliner {
        mode: &mode,
        limits,
        error: None,
    };
    for list in ["phase", "role"] {
        if let Some(tables) = file.get_mut(list) {
            inliner.visit_item_mut(tables);
        }
    }
    match inliner.error {
        Some(error) => Err(error),
        None => Ok(file.to_string()),
    }
}

struct Inliner<'a> {
    mode: &'a Document,
    limits: &'a Limits,
    error: Option<LoadError>,
}

impl Inliner<'_> {
    fn read(&mut self, name: &str) -> Item {
        let read = Document::read(self.mode.source.beside(name), self.limits);
        toml_edit::value(
            read.map_err(|error| self.error = Some(error))
                .map(|file| file.text)
                .unwrap_or_default(),
        )
    }
}

impl VisitMut for Inliner<'_> {
    fn visit_table_like_mut(&mut self, table: &mut dyn TableLike) {
        if table.get("name").is_some_and(Item::is_str)
            && let Some(name) = table.remove("prompt_file")
        {
            table.insert("prompt", self.read(name.as_str().unwrap_or_default()));
        }
        for key in ["skill", "agent_file"] {
            if table.get("name").is_some_and(Item::is_str)
                && let Some(file) = table.get_mut(key)
                && let Some(Source::File(path)) = file.as_str().map(|name| self.mode.source.beside(name))
                && let Ok(path) = std::path::absolute(path)
            {
                *file = toml_edit::value(path.to_string_lossy().as_ref());
            }
        }
        for (key, item) in table.iter_mut() {
            let schema = match key.get() {
                "gate" => item.as_table_like_mut().and_then(|gate| gate.get_mut("schema")),
                "accepts" | "returns" => Some(item),
                _ => None,
            };
            if let Some(schema) = schema.filter(|schema| schema.as_str().is_some_and(names_file)) {
                *schema = self.read(schema.as_str().unwrap_or_default());
            }
        }
        visit_table_like_mut(self, table);
    }
}
