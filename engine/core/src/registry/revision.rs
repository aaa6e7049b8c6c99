//! What a revision may ask for, how that is put to a person, and whether a message or a reply fits it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::gate::JsonGate;
use crate::mode::{check_host, check_path, is_in_workspace};
use crate::values::ids::is_name;
use crate::{Access, AgentProgram, Capabilities, CredentialName, Revision, Tools};

/// It leaves room for the rest of a scheduled run's id.
const NAME_BYTES: usize = 40;

impl Revision {
    /// Refuses what no agent may be installed with.
    pub fn check(&self) -> Result<(), String> {
        let Capabilities {
            hosts,
            may_read,
            may_write,
            credentials,
            ..
        } = &self.capabilities;
        if !is_name(&self.agent) || self.agent.len() > NAME_BYTES {
            return Err(format!(
                "its `name` needs 1 to {NAME_BYTES} letters, digits, `-` and `_`"
            ));
        }
        if self.description.trim().is_empty() {
            return Err("it has no `description`, by which leads find it".into());
        }
        let is_too_wide = |host: &&String| host.starts_with('*') && host.matches('.').count() < 2;
        if let Some(host) = hosts.iter().find(is_too_wide) {
            return Err(format!("`{host}` is too wide a host; name each one that it uses"));
        }
        let checks = hosts.iter().map(|host| check_host(host));
        let mut checks = checks.chain(may_read.iter().chain(may_write).map(|path| check_path(path)));
        if let Some(problem) = checks.find_map(Result::err) {
            return Err(format!("{}; {}", problem.message, problem.help));
        }
        if !self.is_script() && !credentials.is_empty() {
            return Err("a model would see the credentials of a prompt; have a script use them".into());
        }
        if BTreeSet::from_iter(credentials.iter().map(CredentialName::variable)).len() < credentials.len() {
            return Err("two of its credentials would be in one variable".into());
        }
        schema(self.returns.as_deref()).map_err(|why| format!("`io.returns` cannot be used: {why}"))?;
        schema(self.accepts.as_deref()).map_err(|why| format!("`io.accepts` cannot be used: {why}"))?;
        match self.faults_of_message(&self.example) {
            Some(faults) => Err(format!(
                "its smoke test needs an `io.example` that fits `io.accepts`:{faults}"
            )),
            None => Ok(()),
        }
    }

    pub fn faults_of_message(&self, message: &str) -> Option<String> {
        self.faults(self.accepts.as_deref(), message)
    }

    /// A model's reply may have words around its JSON. A script's may not.
    pub(crate) fn faults_of_reply(&self, reply: &str) -> Option<String> {
        match crate::Gate::json_in(None, reply).filter(|_| !self.is_script()) {
            Some(json) => self.faults(self.returns.as_deref(), &json.to_string()),
            None => self.faults(self.returns.as_deref(), reply),
        }
    }

    fn faults(&self, written: Option<&str>, text: &str) -> Option<String> {
        let json = match serde_json::from_str(text) {
            Ok(json) => json,
            Err(error) if self.is_script() => return Some(format!("\n- it is not one JSON value: {error}")),
            Err(_) => Value::from(text),
        };
        let faults = schema(written).map_or_else(|why| why, |schema| schema.faults_of(&json));
        (!faults.is_empty()).then_some(faults)
    }

    /// Its sandbox.
    pub fn access(&self) -> Access {
        let Capabilities {
            hosts,
            may_read,
            may_write,
            ..
        } = self.capabilities.clone();
        Access {
            may_read,
            may_write,
            hosts: Some(hosts),
            ..Access::default()
        }
    }

    /// What a person is shown before it runs. The manifest's own words are quoted, so that they cannot pass for these.
    pub fn in_words(&self) -> String {
        let Capabilities {
            tools,
            hosts,
            may_read,
            may_write,
            credentials,
            credential_steps,
        } = &self.capabilities;
        let listed = |names: &mut dyn Iterator<Item = String>| {
            Some(Vec::from_iter(names).join(", ")).filter(|list| !list.is_empty())
        };
        let quoted = |names: &[String]| listed(&mut names.iter().map(|name| format!("{name:?}")));
        let place = |path: &String| match path.as_str() {
            "." => "the whole project".to_owned(),
            path if is_in_workspace(path) => format!("{path:?} in the project"),
            path => format!("{path:?}, OUTSIDE the project"),
        };
        let program = match (&self.program, tools) {
            (AgentProgram::Script(entry), _) => format!("the script {entry:?}"),
            (_, Tools::Write) => "a prompt for a model that can run commands".to_owned(),
            (_, Tools::Read) => "a prompt for a model that can read files".to_owned(),
            _ => "a prompt for a model without tools".to_owned(),
        };
        let nothing = || "none".to_owned();
        let lines = [
            ("describes itself as", Some(format!("{:?}", self.description))),
            ("runs", Some(program)),
            (
                "files",
                listed(&mut self.files.iter().map(|file| format!("{:?}", file.name))),
            ),
            (
                "hosts",
                listed(&mut hosts.iter().cloned()).or_else(|| Some(nothing())),
            ),
            (
                "credentials",
                listed(&mut credentials.iter().map(ToString::to_string)).or_else(|| Some(nothing())),
            ),
            ("its steps to obtain them", quoted(credential_steps)),
            (
                "writes",
                listed(&mut may_write.iter().map(place)).or_else(|| Some("nothing".into())),
            ),
            ("reads, even if these hold credentials", quoted(may_read)),
            ("smoke test", Some(format!("{:?}", self.example))),
            ("ignored in its manifest", quoted(&self.ignored)),
        ];
        let lines = lines
            .into_iter()
            .filter_map(|(label, words)| Some(format!("- {label}: {}\n", words?)));
        format!(
            "The agent {}, revision {}:\n{}",
            self.agent,
            self.id(),
            String::from_iter(lines)
        )
    }

    /// What a lead or a script is told of it.
    pub fn to_json(&self) -> Value {
        let Capabilities {
            tools,
            hosts,
            may_read,
            may_write,
            credentials,
            ..
        } = &self.capabilities;
        let parsed = |schema: &Option<String>| serde_json::from_str::<Value>(schema.as_deref()?).ok();
        json!({
            "agent_id": self.agent,
            "revision_id": self.id(),
            "description": self.description,
            "execution_mode": if self.is_script() { "script" } else { "reasoning" },
            "io_accepts": parsed(&self.accepts),
            "io_returns": parsed(&self.returns),
            "example": self.example,
            "files": Vec::from_iter(self.files.iter().map(|file| &file.name)),
            "capabilities": {
                "tools": tools, "hosts": hosts, "may_read": may_read, "may_write": may_write,
                "credentials": Vec::from_iter(credentials.iter().map(ToString::to_string)),
            },
        })
    }
}

fn schema(written: Option<&str>) -> Result<JsonGate, String> {
    let json = written.map(serde_json::from_str).transpose();
    JsonGate::new(None, json.map_err(|error| error.to_string())?)
}
