//! Which of the user's credential variables an agent needs: those of model providers, and those that its own settings
//! name. The rest are the user's, or their application's.

use std::path::{Path, PathBuf};

use gatefold::internal::Secrets;

use super::variables::Variables;
use crate::layout::AGENT_SETTINGS;
use crate::walk::read_text;
use crate::{Preset, scripts_of};

/// How the variables of agent programs and model providers begin.
const PROVIDERS: &str = "GATEFOLD_ OTEL_ MODEL_ LLM_ AI_GATEWAY_ ANTHROPIC_ AWS_BEARER_TOKEN_BEDROCK AZURE_OPENAI_ AZURE_API_ \
    BAILIAN_ CEREBRAS_ CLAUDE_ CODEX_ COHERE_ COPILOT_ DASHSCOPE_ DEEPINFRA_ DEEPSEEK_ FIREWORKS_ GEMINI_ GOOGLE_API_KEY \
    GOOGLE_CLOUD_API_KEY GOOGLE_GENERATIVE_AI_ GROQ_ KIMI_ LITELLM_ MINIMAX_ MISTRAL_ MOONSHOT_ NVIDIA_API_KEY OLLAMA_ \
    OPENAI_ OPENCODE_ OPENROUTER_ PERPLEXITY_ PI_ QWEN_ TOGETHER_ XAI_ ZAI_ ZHIPU_";
/// How the variables of package managers begin. Downloads need their addresses, even if those have a password.
const INSTALLERS: [&str; 8] = ["PIP_", "UV_", "PDM_", "NPM_", "YARN_", "BUN_", "CARGO_", "CONDA_"];
const OWN_MACHINE: [&str; 3] = ["@localhost", "@127.0.0.1", "@[::1]"];
const MOST_BYTES: u64 = 1 << 20;

/// Whether agents go without this variable, unless something names it.
pub fn is_withheld_from_agents(name: &str, value: &str) -> bool {
    let capitals = name.to_ascii_uppercase();
    let is_harmless_address = value.contains("://")
        && (capitals.ends_with("PROXY")
            || INSTALLERS.iter().any(|prefix| capitals.starts_with(prefix))
            || OWN_MACHINE.iter().any(|host| value.contains(host)));
    let is_for_model = PROVIDERS
        .split_whitespace()
        .any(|prefix| capitals.starts_with(prefix))
        && !capitals.contains("WEBHOOK");
    // Git fails if one of these is missing, so calls get them without their logins.
    let is_for_git = crate::git::logins::is_settings_variable(name);
    Secrets::is_credential(name, value) && !is_harmless_address && !is_for_model && !is_for_git
}

/// The texts in which an agent may be told to read a variable: its command line, its scripts and its settings.
pub(super) fn own_texts(
    preset: Option<Preset>,
    words: &[String],
    workspace: &Path,
    variables: &Variables,
) -> String {
    let scripts = scripts_of(&words.join("\n"), workspace)
        .into_iter()
        .map(|script| script.path);
    let mut files = Vec::from_iter(scripts);
    if let Some(state) = preset.and_then(Preset::state) {
        let in_home = state.beside.iter().chain(state.other_folders);
        let in_home = in_home.filter_map(|name| Some(variables.home()?.join(name)));
        let in_project = AGENT_SETTINGS.iter().map(|name| workspace.join(name));
        for place in in_home.chain(in_project).chain(state.real_path(variables)) {
            files.extend(state.settings_files(&place));
            files.push(place);
        }
    }
    let is_small = |file: &&PathBuf| {
        file.metadata()
            .is_ok_and(|about| about.is_file() && about.len() <= MOST_BYTES)
    };
    let texts = files
        .iter()
        .filter(is_small)
        .filter_map(|file| read_text(file, u64::MAX));
    Vec::from_iter(texts.chain(words.iter().cloned())).join("\n")
}
