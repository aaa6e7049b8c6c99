//! Gathering a mode, its prompts and the modes that it nests into one definition.

use std::collections::BTreeMap;
use std::path::PathBuf;

use gatefold_core::spec::{Definition, ModeSpec, PhaseSpec};
use gatefold_core::{Limit, Limits, Problem, Workflow, suggest};

use crate::diagnostic::{Document, LoadError};
use crate::source::{Source, mode_names};

/// Loads and checks a mode. `reference` is a built-in mode's name or a file's path.
pub fn load(reference: &str, limits: &Limits) -> Result<Workflow, LoadError> {
    load_from(&[], reference, limits)
}

/// As [`load`], but a name is first looked for in `folders`.
pub fn load_from(folders: &[PathBuf], reference: &str, limits: &Limits) -> Result<Workflow, LoadError> {
    let mut loader =
        Loader { folders, limits, keys: BTreeMap::new(), files: BTreeMap::new(), modes: BTreeMap::new() };
    let source = Source::find(reference, None, folders).ok_or_else(|| unknown_mode(reference, folders))?;
    let document = Document::read(source, limits)?;
    let root = loader.add(document, 1)?;
    let definition = Definition::new(root, std::mem::take(&mut loader.modes));
    Workflow::new(&definition).map_err(|problem| loader.locate(problem))
}

fn unknown_mode(reference: &str, folders: &[PathBuf]) -> LoadError {
    LoadError::new(format!("unknown mode `{reference}`"), suggest(reference, mode_names(folders)))
}

struct Loader<'a> {
    folders: &'a [PathBuf],
    limits: &'a Limits,
    keys: BTreeMap<Source, String>,
    files: BTreeMap<String, ModeFiles>,
    modes: BTreeMap<String, ModeSpec>,
}

/// The files of one mode, kept in order to point into them.
#[derive(Default)]
struct ModeFiles {
    mode: Option<Document>,
    /// By the position of their phase.
    prompts: BTreeMap<String, Document>,
    /// How many modes deep it is, itself included.
    height: usize,
}

impl Loader<'_> {
    /// Returns the mode's key: its name, made unique if two files use the same one.
    fn add(&mut self, document: Document, depth: usize) -> Result<String, LoadError> {
        let mut spec: ModeSpec = document.parse()?;
        let taken = self.files.contains_key(&spec.name);
        let key = if taken { format!("{}~{}", spec.name, self.files.len()) } else { spec.name.clone() };
        self.keys.insert(document.source.identity(), key.clone());
        self.files.insert(key.clone(), ModeFiles::default());

        let mut files = ModeFiles { height: 1, ..ModeFiles::default() };
        for (position, phase) in spec.phases.iter_mut().enumerate() {
            let at = |key: &str, error| {
                document.at_path(&["phase".into(), position.to_string(), key.into()], None, error)
            };
            if let Some(prompt) =
                self.inline_prompt(&document, phase).map_err(|error| at("prompt_file", error))?
            {
                files.prompts.insert(position.to_string(), prompt);
            }
            if let Some(reference) = &mut phase.mode {
                *reference = self.nest(&document, reference, depth, |error| at("mode", error))?;
                files.height = files.height.max(self.files[reference].height + 1);
            }
        }
        self.files.insert(key.clone(), ModeFiles { mode: Some(document), ..files });
        self.modes.insert(key.clone(), spec);
        Ok(key)
    }

    fn inline_prompt(&self, mode: &Document, phase: &mut PhaseSpec) -> Result<Option<Document>, LoadError> {
        let Some(name) = &phase.prompt_file else { return Ok(None) };
        if phase.prompt.is_some() {
            return Err(LoadError::new("the phase has both `prompt` and `prompt_file`", "keep one"));
        }
        let prompt = Document::read(mode.source.beside(name), self.limits)?;
        phase.prompt = Some(prompt.text.clone());
        Ok(Some(prompt))
    }

    fn nest(
        &mut self,
        outer: &Document,
        reference: &str,
        depth: usize,
        here: impl Fn(LoadError) -> LoadError,
    ) -> Result<String, LoadError> {
        let source = Source::find(reference, Some(&outer.source), self.folders)
            .ok_or_else(|| here(unknown_mode(reference, self.folders)))?;
        let known = self.keys.get(&source.identity()).cloned();
        let deepest = depth + known.as_ref().map_or(1, |key| self.files[key].height);
        (self.limits.check(Limit::Nesting, deepest, "the nesting of modes")).map_err(|error| {
            here(LoadError::new(error.to_string(), "nest fewer modes, or raise the limit"))
        })?;
        match known {
            Some(key) => Ok(key),
            None => self.add(Document::read(source, self.limits).map_err(here)?, depth + 1),
        }
    }

    fn locate(&self, problem: Problem) -> LoadError {
        let error = LoadError::new(problem.message, problem.help);
        let Some(ModeFiles { mode: Some(mode), prompts, .. }) = self.files.get(&problem.mode) else {
            return error;
        };
        match &problem.path[..] {
            [_, position, key] if key == "prompt" && prompts.contains_key(position) => {
                prompts[position].at_line(problem.template_line.unwrap_or(1), error)
            }
            path => mode.at_path(path, problem.template_line, error),
        }
    }
}
