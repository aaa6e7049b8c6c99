//! Making an agent's revision of a folder that has a `SKILL.md`.

use gatefold_core::spec::RoleSpec;
use gatefold_core::{AgentProgram, Capabilities, CollectedFile, Limit, Limits, Revision, Texts, Tools};
use serde_json::Value;

use crate::read_text;
use crate::skill::{Manifest, grant};

const MANIFEST: &str = "SKILL.md";

/// `files` may all be inside one folder, as those of a bundle are. `texts` must hold theirs.
pub fn read_revision(
    files: &[CollectedFile],
    limits: &Limits,
    texts: &mut Texts,
) -> Result<Revision, String> {
    let files = relative_to_manifest(files)?;
    let text_of = |name: &str| {
        let file = files.iter().find(|file| file.name == name);
        let file = file.ok_or_else(|| format!("it has no file {name:?}"))?;
        let text = texts.get(file.text).filter(|_| !file.binary);
        text.map(|text| text.as_str().to_owned())
            .ok_or_else(|| format!("{name} is not UTF-8 text"))
    };
    let text = read_text(text_of(MANIFEST)?.as_bytes(), limits, Limit::ModeFile)
        .map_err(|error| format!("{MANIFEST}: {error}"))?;
    let in_manifest = |why: String| format!("{MANIFEST}: {why}");
    let (mut manifest, body) = Manifest::parse(&text).map_err(in_manifest)?;
    let program = match script_entry(&mut manifest).map_err(in_manifest)? {
        Some(entry) => {
            check_script(&entry, &text_of(&entry)?)?;
            AgentProgram::Script(entry)
        }
        None if body.trim().is_empty() => {
            return Err(in_manifest("it has neither a `script_entry` nor a prompt".into()));
        }
        None => AgentProgram::Prompt(texts.add(body.trim())),
    };
    let revision = describe(manifest, files, program).map_err(in_manifest)?;
    revision.check().map_err(in_manifest)?;
    Ok(revision)
}

fn relative_to_manifest(files: &[CollectedFile]) -> Result<Vec<CollectedFile>, String> {
    let folders = files.iter().filter_map(|file| file.name.strip_suffix(MANIFEST));
    let folder = folders
        .filter(|folder| folder.is_empty() || folder.ends_with('/'))
        .min_by_key(|folder| folder.len());
    let folder = folder.ok_or_else(|| {
        format!("it has no file named {MANIFEST}, in just those letters, that git does not ignore")
    })?;
    let inside = |file: &CollectedFile| match file.name.strip_prefix(folder) {
        Some(name) => Ok(CollectedFile {
            name: name.to_owned(),
            ..file.clone()
        }),
        None => Err(format!("{:?} is outside the folder of its {MANIFEST}", file.name)),
    };
    let mut files = files.iter().map(inside).collect::<Result<Vec<_>, _>>()?;
    files.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(files)
}

fn script_entry(manifest: &mut Manifest) -> Result<Option<String>, String> {
    let mode: Option<String> = manifest.take(&["execution_mode"])?;
    let entry: Option<String> = manifest.take(&["script_entry"])?;
    match (mode.map(|mode| mode.to_ascii_lowercase()).as_deref(), entry) {
        (Some("script") | None, Some(entry)) => Ok(Some(entry.trim_start_matches("./").to_owned())),
        (Some("reasoning") | None, None) => Ok(None),
        _ => Err("`execution_mode` is `script` with a `script_entry`, or `reasoning` without one".into()),
    }
}

fn check_script(name: &str, script: &str) -> Result<(), String> {
    match script.split('\n').next().unwrap_or_default() {
        first if first.starts_with('\u{feff}') => Err(format!(
            "{name} begins with a byte-order mark; save it without one"
        )),
        first if !first.starts_with("#!") => Err(format!("{name} must begin with a line such as #!/bin/sh")),
        first if first.contains('\r') => Err(format!("{name} has Windows line ends; save it with LF")),
        _ => Ok(()),
    }
}

fn describe(
    mut manifest: Manifest,
    files: Vec<CollectedFile>,
    program: AgentProgram,
) -> Result<Revision, String> {
    let mut json = |paths: &[&str]| {
        manifest
            .take(paths)
            .map(|json: Option<Value>| json.as_ref().map(gatefold_core::bare))
    };
    let (accepts, returns, example) = (
        json(&["io.accepts"])?,
        json(&["io.returns"])?,
        json(&["io.example"])?,
    );
    let agent: Option<String> = manifest.take(&["name", "agent.id"])?;
    let description: Option<String> = manifest.take(&["description", "agent.description"])?;
    let (capabilities, mut ignored) = capabilities(manifest.take(&["capabilities"])?.unwrap_or_default())?;
    ignored.extend(manifest.remaining_keys(""));
    Ok(Revision {
        agent: agent.unwrap_or_default().to_ascii_lowercase(),
        description: description.unwrap_or_default().trim().to_owned(),
        example: example.unwrap_or_else(|| "{}".into()),
        files,
        program,
        capabilities,
        accepts,
        returns,
        ignored,
    })
}

/// Also returns the keys that have no effect. A capability that would have none is refused, since the agent counts on it.
fn capabilities(declared: Vec<Value>) -> Result<(Capabilities, Vec<String>), String> {
    let (mut role, mut ignored) = (RoleSpec::default(), Vec::new());
    let (mut may_read, mut credentials, mut credential_steps) = (Vec::new(), Vec::new(), Vec::new());
    for capability in declared {
        let kind = capability["type"].as_str().unwrap_or_default().to_owned();
        let mut capability = Manifest(capability);
        let mut list = |key| {
            capability
                .take::<Vec<String>>(&[key])
                .map(Option::unwrap_or_default)
        };
        match kind.as_str() {
            "CredentialAccess" => {
                credential_steps.extend(list("steps")?);
                credentials.extend(
                    list("services")?
                        .iter()
                        .map(|name| name.parse())
                        .collect::<Result<Vec<_>, _>>()?,
                );
            }
            "ReadAccess" => {
                let outside = list("scopes")?
                    .into_iter()
                    .filter(|scope| scope.starts_with(['/', '~']));
                may_read.extend(outside.map(|scope| scope.trim_end_matches("/*").to_owned()));
            }
            "NetworkAccess" | "WriteAccess" | "CodeExecution" => {}
            _ => {
                return Err(format!(
                    "an installed agent cannot have the capability {kind:?}; it can have NetworkAccess, CredentialAccess, \
                     ReadAccess, WriteAccess and CodeExecution"
                ));
            }
        }
        ignored.extend(grant(capability, &mut role, &[])?);
    }
    let capabilities = Capabilities {
        tools: role.tools.unwrap_or(Tools::None),
        hosts: role
            .hosts
            .iter()
            .flatten()
            .map(|host| host.to_lowercase())
            .collect(),
        may_write: role.may_write.unwrap_or_default(),
        may_read,
        credentials,
        credential_steps,
    };
    Ok((capabilities, ignored))
}
