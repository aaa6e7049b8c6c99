//! A Claude Code agent file, such as `.claude/agents/reviewer.md`: YAML front matter, and then a prompt.

use gatefold_core::Tools;
use serde_json::Value;

use crate::skill::{Manifest, as_template};

const READING_TOOLS: [&str; 4] = ["read", "grep", "glob", "ls"];
const WRITING_TOOLS: [&str; 5] = ["write", "edit", "multiedit", "notebookedit", "bash"];

pub(crate) struct AgentFile {
    pub(crate) description: Option<String>,
    /// A template that renders as the file's body.
    pub(crate) prompt: String,
    pub(crate) tools: Tools,
    pub(crate) ignored: Vec<String>,
}

impl AgentFile {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let text = with_quoted_description(text);
        let (mut manifest, body) = Manifest::parse(&text)?;
        manifest.take::<Value>(&["name"])?;
        let allowed = tool_names(manifest.take(&["tools"])?);
        let denied = tool_names(manifest.take(&["disallowedTools"])?).unwrap_or_default();
        let has = |tool: &&str| {
            let is_named = |names: &Vec<String>| names.iter().any(|name| name == tool || name == "*");
            allowed.as_ref().is_none_or(is_named) && !is_named(&denied)
        };
        // Gatefold cannot give a shell without the right to write, so a file that withholds the editing tools only reads.
        let tools = if ["write", "edit"].iter().any(has) {
            Tools::Write
        } else if READING_TOOLS.iter().chain(&WRITING_TOOLS).any(has) {
            Tools::Read
        } else {
            Tools::None
        };
        let is_given = |name: &&String| {
            READING_TOOLS.contains(&name.as_str())
                || (tools == Tools::Write && WRITING_TOOLS.contains(&name.as_str()))
        };
        let not_given = allowed
            .iter()
            .flatten()
            .filter(|name| !is_given(name))
            .map(|name| format!("tools: {name}"));
        Ok(Self {
            description: manifest.take(&["description"])?,
            prompt: as_template(body),
            ignored: not_given.chain(manifest.remaining_keys("")).collect(),
            tools,
        })
    }
}

/// The tools of a list, or of a text with commas, in small letters and without a pattern such as `(git:*)`.
fn tool_names(written: Option<Value>) -> Option<Vec<String>> {
    let joined = match written? {
        Value::Array(names) => Vec::from_iter(names.iter().filter_map(Value::as_str)).join(","),
        other => other.as_str().unwrap_or_default().to_owned(),
    };
    let bare = |name: &str| {
        name.split('(')
            .next()
            .unwrap_or_default()
            .trim()
            .to_ascii_lowercase()
    };
    Some(
        joined
            .split(',')
            .map(bare)
            .filter(|name| !name.is_empty())
            .collect(),
    )
}

/// Claude Code writes descriptions with examples, whose colons are not valid in a plain YAML text.
fn with_quoted_description(text: &str) -> String {
    let line = text
        .lines()
        .find(|line| line.starts_with("description: "))
        .unwrap_or_default();
    let words = line.trim_start_matches("description: ").trim();
    if words.starts_with(['"', '\'', '|', '>']) || !words.contains(": ") {
        return text.to_owned();
    }
    text.replacen(line, &format!("description: {}", Value::from(words)), 1)
}
