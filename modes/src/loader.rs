//! Gathering a mode, its prompts and the modes that it nests into one definition.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use gatefold_core::spec::{Definition, ModeSpec, PhaseSpec, RoleSpec};
use gatefold_core::{Limit, Limits, Problem, Workflow, suggest};

use crate::agent_file::AgentFile;
use crate::diagnostic::{Document, LoadError};
use crate::override_roles::override_roles;
use crate::source::{Source, mode_names};

/// Loads and checks a mode. `reference` is a built-in mode's name or a file's path.
pub fn load(reference: &str, limits: &Limits) -> Result<Workflow, LoadError> {
    load_from(&[], reference, limits)
}

/// As [`load`], but a name is first looked for in `folders`.
pub fn load_from(folders: &[PathBuf], reference: &str, limits: &Limits) -> Result<Workflow, LoadError> {
    Ok(load_with_role_modes(folders, reference, &[], limits)?.0)
}

/// Loads a mode from files in memory, each a path and a text. The first is the mode. It can name the others and the
/// built-in modes, and nothing on the disk.
pub fn load_texts(files: &[(&str, &str)], limits: &Limits) -> Result<Workflow, LoadError> {
    let (first, _) = files
        .first()
        .ok_or_else(|| LoadError::new("there is no mode", "give at least one file"))?;
    let files = files
        .iter()
        .map(|(path, text)| (PathBuf::from(path), (*text).to_owned()));
    let mut loader = Loader::new(&[], limits);
    let root = loader.add(
        Document::read(Source::Given(first.into(), Arc::new(files.collect())), limits)?,
        1,
    )?;
    loader.compile(&root)
}

/// As [`load_from`], but each role in `roles` is played by the mode named beside it. That mode's own roles stay agents.
/// Also returns the files that were read.
pub fn load_with_role_modes(
    folders: &[PathBuf],
    reference: &str,
    roles: &[(&str, &str)],
    limits: &Limits,
) -> Result<(Workflow, Vec<PathBuf>), LoadError> {
    let mut loader = Loader::new(folders, limits);
    let root = loader.add(open(reference, folders, limits)?, 1)?;
    let own: Vec<_> = loader.modes.keys().cloned().collect();
    let depth = loader.files[&root].height;
    let mut workflow = loader.compile(&root)?;
    for (role, player) in roles {
        let role = &workflow.role_named(role).unwrap_or(role).to_owned();
        // Read the mode's files again, so that it shares no nested mode with those being overridden.
        loader.keys.clear();
        let key = loader.add(open(player, folders, limits)?, depth + 1)?;
        let writes = loader.compile(&key)?.writes();
        let mut found = false;
        for (_, mode) in loader.modes.iter_mut().filter(|(key, _)| own.contains(key)) {
            found |= override_roles(&mut mode.phases, role, &key, writes)?;
        }
        if !found {
            return Err(LoadError::new(
                format!("the mode has no role `{role}`"),
                suggest(role, workflow.roles()),
            ));
        }
        workflow = loader.compile(&root)?;
    }
    Ok((workflow, loader.read.into_inner()))
}

pub(crate) fn open(reference: &str, folders: &[PathBuf], limits: &Limits) -> Result<Document, LoadError> {
    Document::read(
        Source::find(reference, None, folders).ok_or_else(|| unknown_mode(reference, folders))?,
        limits,
    )
}

/// A schema that is a string is JSON, or else the path of a file.
pub(crate) fn names_file(schema: &str) -> bool {
    !schema.trim_start().starts_with('{')
}

fn unknown_mode(reference: &str, folders: &[PathBuf]) -> LoadError {
    LoadError::new(
        format!("unknown mode `{reference}`"),
        suggest(reference, mode_names(folders)),
    )
}

struct Loader<'a> {
    folders: &'a [PathBuf],
    limits: &'a Limits,
    keys: BTreeMap<Source, String>,
    files: BTreeMap<String, ModeFiles>,
    modes: BTreeMap<String, ModeSpec>,
    read: RefCell<Vec<PathBuf>>,
}

/// The files of one mode, kept so that errors can point into them.
#[derive(Default)]
struct ModeFiles {
    mode: Option<Document>,
    /// Prompt files, keyed by the TOML path of their phase or role.
    prompts: BTreeMap<Vec<String>, Document>,
    /// The mode's nesting depth, including itself.
    height: usize,
}

impl<'a> Loader<'a> {
    fn new(folders: &'a [PathBuf], limits: &'a Limits) -> Self {
        Self {
            folders,
            limits,
            keys: BTreeMap::new(),
            files: BTreeMap::new(),
            modes: BTreeMap::new(),
            read: RefCell::default(),
        }
    }

    fn note_read(&self, source: &Source) {
        if let Source::File(path) = source.identity() {
            self.read.borrow_mut().push(path);
        }
    }

    fn read_beside(&self, mode: &Document, name: &str) -> Result<Document, LoadError> {
        let source = mode.source.beside(name);
        self.note_read(&source);
        Document::read(source, self.limits)
    }

    /// Returns the mode's key: its name, made unique if two files use the same one.
    fn add(&mut self, document: Document, depth: usize) -> Result<String, LoadError> {
        self.note_read(&document.source);
        let mut spec: ModeSpec = document.parse()?;
        let taken = self.files.contains_key(&spec.name);
        let key = if taken {
            format!("{}~{}", spec.name, self.files.len())
        } else {
            spec.name.clone()
        };
        self.keys.insert(document.source.identity(), key.clone());
        self.files.insert(key.clone(), ModeFiles::default());

        let mut files = ModeFiles {
            height: 1,
            ..ModeFiles::default()
        };
        self.gather(&document, &mut spec.phases, &["phase".into()], depth, &mut files)?;
        self.gather_roles(&document, &mut spec.roles, depth, &mut files)?;
        self.files.insert(
            key.clone(),
            ModeFiles {
                mode: Some(document),
                ..files
            },
        );
        self.modes.insert(key.clone(), spec);
        Ok(key)
    }

    fn compile(&self, root: &str) -> Result<Workflow, LoadError> {
        Workflow::new(&Definition::new(root.to_owned(), self.modes.clone()))
            .map_err(|problem| self.locate(problem))
    }

    /// Loads the prompts, schemas and modes that the phases at `path` refer to.
    fn gather(
        &mut self,
        mode: &Document,
        phases: &mut [PhaseSpec],
        path: &[String],
        depth: usize,
        files: &mut ModeFiles,
    ) -> Result<(), LoadError> {
        for (position, phase) in phases.iter_mut().enumerate() {
            let own = [path, &[position.to_string()]].concat();
            let under = |key: &str| [&own[..], &[key.to_owned()]].concat();
            let at = |key: &str, error| mode.at_path(&under(key), None, error);
            if let Some(prompt) = self
                .inline_prompt(mode, &mut phase.prompt, phase.prompt_file.as_deref())
                .map_err(|error| at("prompt_file", error))?
            {
                files.prompts.insert(own.clone(), prompt);
            }
            if let Some(name) = &phase.agent_file {
                let file = self
                    .read_agent_file(mode, name)
                    .map_err(|error| at("agent_file", error))?;
                let task = phase.prompt.as_deref().unwrap_or("{{ goal }}");
                phase.prompt = Some(format!("{}\n\n{task}", file.prompt));
                phase.tools.get_or_insert(file.tools);
            }
            self.inline_schema(mode, phase.gate.as_mut().and_then(|gate| gate.schema.as_mut()))
                .map_err(|error| at("gate", error))?;
            if let Some(reference) = &mut phase.mode {
                *reference = self.nest(mode, reference, depth, |error| at("mode", error))?;
                files.height = files.height.max(self.files[reference].height + 1);
            }
            self.gather(
                mode,
                phase.parallel.as_deref_mut().unwrap_or_default(),
                &under("parallel"),
                depth,
                files,
            )?;
        }
        Ok(())
    }

    fn gather_roles(
        &mut self,
        mode: &Document,
        roles: &mut [RoleSpec],
        depth: usize,
        files: &mut ModeFiles,
    ) -> Result<(), LoadError> {
        let names = Vec::from_iter(roles.iter().map(|role| role.name.clone()));
        for (position, role) in roles.iter_mut().enumerate() {
            let own = vec!["role".to_owned(), position.to_string()];
            let at = |key: &str, error| mode.at_path(&[&own[..], &[key.to_owned()]].concat(), None, error);
            let prompt = self
                .inline_prompt(mode, &mut role.prompt, role.prompt_file.as_deref())
                .map_err(|error| at("prompt_file", error))?;
            if let Some(prompt) = prompt {
                files.prompts.insert(own.clone(), prompt);
            }
            let gate = role.gate.as_mut().and_then(|gate| gate.schema.as_mut());
            for (key, schema) in [
                ("gate", gate),
                ("accepts", role.accepts.as_mut()),
                ("returns", role.returns.as_mut()),
            ] {
                self.inline_schema(mode, schema).map_err(|error| at(key, error))?;
            }
            if let Some(name) = &role.agent_file {
                let file = self
                    .read_agent_file(mode, name)
                    .map_err(|error| at("agent_file", error))?;
                role.description = role.description.take().or(file.description);
                role.prompt.get_or_insert(file.prompt);
                role.tools.get_or_insert(file.tools);
                role.ignored = Some(file.ignored);
            }
            if let Some(name) = role.skill.clone() {
                let text = self
                    .read_beside(mode, &name)
                    .map_err(|error| at("skill", error))?
                    .text;
                let others = Vec::from_iter(names.iter().filter(|other| **other != role.name).cloned());
                crate::skill::apply(&text, role, &others)
                    .map_err(|why| at("skill", LoadError::new(format!("{name}: {why}"), "fix that file")))?;
            }
            if let Some(reference) = &mut role.mode {
                *reference = self.nest(mode, reference, depth, |error| at("mode", error))?;
                files.height = files.height.max(self.files[reference].height + 1);
            }
        }
        Ok(())
    }

    fn read_agent_file(&self, mode: &Document, name: &str) -> Result<AgentFile, LoadError> {
        let text = self.read_beside(mode, name)?.text;
        AgentFile::parse(&text).map_err(|why| LoadError::new(format!("{name}: {why}"), "fix that file"))
    }

    fn inline_schema(
        &self,
        mode: &Document,
        schema: Option<&mut serde_json::Value>,
    ) -> Result<(), LoadError> {
        if let Some(schema) = schema
            && let Some(name) = schema.as_str().filter(|schema| names_file(schema))
        {
            *schema = self.read_beside(mode, name)?.text.into();
        }
        Ok(())
    }

    fn inline_prompt(
        &self,
        mode: &Document,
        own: &mut Option<String>,
        file: Option<&str>,
    ) -> Result<Option<Document>, LoadError> {
        let Some(name) = file else { return Ok(None) };
        if own.is_some() {
            return Err(LoadError::new(
                "the phase has both `prompt` and `prompt_file`",
                "keep one",
            ));
        }
        let prompt = self.read_beside(mode, name)?;
        *own = Some(prompt.text.clone());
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
            here(LoadError::new(
                error.to_string(),
                "nest fewer modes, or raise the limit",
            ))
        })?;
        match known {
            Some(key) => Ok(key),
            None => self.add(Document::read(source, self.limits).map_err(here)?, depth + 1),
        }
    }

    fn locate(&self, problem: Problem) -> LoadError {
        let error = LoadError::new(problem.message, problem.help);
        let Some(ModeFiles {
            mode: Some(mode),
            prompts,
            ..
        }) = self.files.get(&problem.mode)
        else {
            return error;
        };
        match &problem.path[..] {
            [phase @ .., key] if key == "prompt" && prompts.contains_key(phase) => {
                prompts[phase].at_line(problem.template_line.unwrap_or(1), error)
            }
            path => mode.at_path(path, problem.template_line, error),
        }
    }
}
