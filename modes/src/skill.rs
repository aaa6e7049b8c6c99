//! A `SKILL.md`: YAML front matter in the form that the autonoetic gateway uses, and then a prompt.

use gatefold_core::spec::RoleSpec;
use gatefold_core::{Tools, WorkflowTool};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// The unread part of a manifest. Any key that is never taken is reported as ignored.
pub(crate) struct Manifest(pub(crate) Value);

impl Manifest {
    /// The front matter, and the body.
    pub(crate) fn parse(text: &str) -> Result<(Self, &str), String> {
        let (front, body) = split(text).ok_or("it does not begin with YAML between two lines of `---`")?;
        // Otherwise a field named `n` or `on` would be read as a boolean.
        let options = serde_saphyr::options! { strict_booleans: true };
        let front: Map<String, Value> = serde_saphyr::from_str_with_options(&front, options)
            .map_err(|error| format!("its front matter is not a YAML table: {error}"))?;
        let mut manifest = Self(front.into());
        // Move these keys to the top level, where the flat form has them.
        for (key, value) in manifest
            .take::<Map<_, _>>(&["metadata.autonoetic"])?
            .unwrap_or_default()
        {
            manifest.0[key] = value;
        }
        Ok((manifest, body))
    }

    /// Removes and returns the value at the first of these dotted paths that exists.
    pub(crate) fn take<T: DeserializeOwned>(&mut self, paths: &[&str]) -> Result<Option<T>, String> {
        for path in paths {
            let (table, key) = path
                .rsplit_once('.')
                .map_or((String::new(), *path), |(table, key)| {
                    (format!("/{}", table.replace('.', "/")), key)
                });
            if let Some(value) = self
                .0
                .pointer_mut(&table)
                .and_then(Value::as_object_mut)
                .and_then(|table| table.remove(key))
            {
                return serde_json::from_value(value)
                    .map_err(|error| format!("`{path}` cannot be used: {error}"));
            }
        }
        Ok(None)
    }

    /// The dotted paths of the remaining keys. Tables other than those in `OPENED` are listed as a whole.
    pub(crate) fn remaining_keys(&self, prefix: &str) -> Vec<String> {
        const OPENED: [&str; 6] = [
            "metadata",
            "agent",
            "io",
            "output_policy",
            "response_contract",
            "repair",
        ];
        let entries = self.0.as_object().into_iter().flatten();
        let names = entries.flat_map(|(key, value)| {
            if OPENED.contains(&key.as_str()) && value.is_object() {
                Self(value.clone()).remaining_keys(&format!("{prefix}{key}."))
            } else {
                vec![format!("{prefix}{key}")]
            }
        });
        names.collect()
    }
}

/// Fills the fields that `role` leaves unset from the skill file `text`. `others` are the roles that it
/// spawns by default, if the skill allows spawning.
pub(crate) fn apply(text: &str, role: &mut RoleSpec, others: &[String]) -> Result<(), String> {
    let (mut manifest, body) = Manifest::parse(text)?;
    let mut own = RoleSpec {
        description: manifest.take(&["description", "agent.description"])?,
        singleton: manifest.take(&["agent.singleton"])?,
        accepts: manifest.take(&["io.accepts"])?,
        returns: manifest.take(&["io.returns", "response_contract.output_schema"])?,
        ..RoleSpec::default()
    };
    let enforcement: Option<String> = manifest.take(&["io.returns_enforcement"])?;
    let loops = ["io.output_policy", "output_policy", "response_contract"]
        .map(|table| format!("{table}.validation_max_loops"));
    let loops: Option<u32> = manifest.take(&loops.each_ref().map(String::as_str))?;
    own.repairs = manifest
        .take(&[
            "io.output_policy.repair.max_attempts",
            "output_policy.repair.max_attempts",
        ])?
        .or(loops.map(|loops| loops.saturating_sub(1)));
    let mut ignored = Vec::new();
    for capability in manifest
        .take::<Vec<Value>>(&["capabilities"])?
        .unwrap_or_default()
    {
        ignored.extend(grant(Manifest(capability), &mut own, others)?);
    }
    for pattern in manifest
        .take::<Vec<String>>(&["excluded_tools"])?
        .unwrap_or_default()
    {
        if WorkflowTool::matching(&pattern.replace('.', "_")).is_empty() {
            ignored.push(format!("excluded_tools: {pattern}"));
        } else {
            own.uses
                .get_or_insert_default()
                .push(format!("!{}", pattern.replace('.', "_")));
        }
    }
    ignored.extend(manifest.remaining_keys(""));

    let body = Some(as_template(body)).filter(|body| !body.is_empty());
    let is_strict = match enforcement.map(|word| word.to_ascii_lowercase()).as_deref() {
        Some("strict") => true,
        Some("advisory") | None => false,
        Some(other) => {
            return Err(format!(
                "`io.returns_enforcement` is `strict` or `advisory`, not {other:?}"
            ));
        }
    };
    macro_rules! fill {
        ($($key:ident)*) => { $(role.$key = role.$key.take().or(own.$key);)* };
    }
    own.prompt = body;
    own.advisory = Some(!is_strict);
    role.ignored = Some(ignored);
    if role.gate.is_some() {
        own.returns = None;
    }
    fill!(description prompt tools repairs accepts returns advisory singleton spawns max_children max_depth uses hosts may_write credentials services schedules);
    Ok(())
}

/// A template that renders as `text`.
pub(crate) fn as_template(text: &str) -> String {
    text.trim().replace('{', "{{ '{' }}")
}

/// Splits the front matter from the body. The front matter is padded with empty lines, so that line numbers
/// in errors match the file.
fn split(text: &str) -> Option<(String, &str)> {
    let (first, rest) = text.trim_start().split_once('\n')?;
    if first.trim_end() != "---" {
        return None;
    }
    let above = "\n".repeat(text[..text.len() - rest.len()].lines().count());
    let mut end = 0;
    for line in rest.split_inclusive('\n') {
        if line.trim_end() == "---" {
            return Some((above + &rest[..end], &rest[end + line.len()..]));
        }
        end += line.len();
    }
    None
}

/// Applies one capability to `role`, and returns the parts of it that are ignored.
pub(crate) fn grant(
    mut capability: Manifest,
    role: &mut RoleSpec,
    others: &[String],
) -> Result<Vec<String>, String> {
    let kind: String = capability
        .take(&["type"])?
        .ok_or_else(|| format!("the capability {} is not a table with a `type`", capability.0))?;
    let mut list = |key| {
        capability
            .take::<Vec<String>>(&[key])
            .map(Option::unwrap_or_default)
    };
    let mut unusable = Vec::new();
    match kind.as_str() {
        "CodeExecution" => role.tools = Some(Tools::Write),
        "WriteAccess" => {
            role.tools = Some(Tools::Write);
            for scope in list("scopes")? {
                let may_write = role.may_write.get_or_insert_default();
                match scope.trim_end_matches('*').trim_end_matches('/') {
                    "" => may_write.push(".".into()),
                    // Such as `self.*`: the agent's own storage, which here is the artifact folder.
                    namespace if namespace.ends_with('.') => {}
                    path => may_write.push(path.to_owned()),
                }
            }
        }
        "ReadAccess" => role.tools = role.tools.or(Some(Tools::Read)),
        "NetworkAccess" => role.hosts.get_or_insert_default().extend(list("hosts")?),
        "CredentialAccess" => {
            let is_variable = |name: &String| {
                name.chars()
                    .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
            };
            let (variables, services): (Vec<_>, Vec<_>) =
                list("services")?.into_iter().partition(is_variable);
            role.credentials.get_or_insert_default().extend(variables);
            role.services.get_or_insert_default().extend(services);
        }
        "SchedulerAccess" => role.schedules.get_or_insert_default().extend(list("patterns")?),
        "AgentMessage" => role.uses.get_or_insert_default().push("agent_message".into()),
        "AgentRevision" => role.uses.get_or_insert_default().push("agent_revision_*".into()),
        "SandboxFunctions" => {
            let pattern = |prefix: &String| format!("{}*", prefix.replace('.', "_").trim_end_matches('*'));
            let known: Vec<_>;
            (known, unusable) = list("allowed")?
                .into_iter()
                .partition(|prefix| !WorkflowTool::matching(&pattern(prefix)).is_empty());
            role.uses
                .get_or_insert_default()
                .extend(known.iter().map(pattern));
        }
        "AgentSpawn" => {
            role.max_children = capability.take(&["max_children"])?;
            role.max_depth = capability.take(&["max_spawn_depth"])?;
            role.spawns = Some(others.to_vec());
            role.uses
                .get_or_insert_default()
                .extend(["workflow_*", "resolve"].map(String::from));
        }
        _ => return Ok(vec![kind]),
    }
    let unusable = (!unusable.is_empty()).then(|| format!("{kind}: {}", unusable.join(" ")));
    Ok(capability
        .remaining_keys(&format!("{kind}."))
        .into_iter()
        .chain(unusable)
        .collect())
}
