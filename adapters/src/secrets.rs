//! Keeping named secrets out of everything that is stored.

use std::borrow::Cow;

/// A shorter value would turn up by chance all over a reply.
const SHORTEST: usize = 6;

/// The values of some environment variables, held only in order to mask them.
#[derive(Clone, Default)]
pub struct Secrets {
    /// What to look for, and the variable's name. The longest comes first, in case one holds another.
    patterns: Vec<(String, String)>,
}

/// Without the values.
impl std::fmt::Debug for Secrets {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}

impl Secrets {
    /// Takes the values from this process's environment. One that is unset or too short is left out.
    pub fn from_environment<'a>(names: impl IntoIterator<Item = &'a String>) -> Self {
        let mut patterns = Vec::new();
        for name in names {
            // Line by line, so that a key is masked however its lines are indented or ended.
            for line in std::env::var(name)
                .unwrap_or_default()
                .lines()
                .map(str::trim)
                .filter(|line| line.len() >= SHORTEST)
            {
                let in_json = serde_json::Value::from(line).to_string();
                let in_json = &in_json[1..in_json.len() - 1];
                // Other writers of JSON also escape slashes, or all that is not ASCII.
                let escape = |unit: u16| {
                    u8::try_from(unit)
                        .ok()
                        .filter(u8::is_ascii)
                        .map_or(format!("\\u{unit:04x}"), |byte| char::from(byte).into())
                };
                let forms = [
                    line.to_owned(),
                    in_json.to_owned(),
                    in_json.replace('/', "\\/"),
                    in_json.encode_utf16().map(escape).collect(),
                ];
                patterns.extend(forms.map(|form| (form, name.clone())));
            }
        }
        patterns.sort_by(|a, b| b.0.len().cmp(&a.0.len()).then_with(|| a.cmp(b)));
        patterns.dedup();
        Self { patterns }
    }

    /// Whether the variable has a value that can be masked.
    pub fn knows(&self, name: &str) -> bool {
        self.patterns.iter().any(|(_, known)| known == name)
    }

    /// The name of a secret whose value is in `text`.
    pub fn found_in(&self, text: &str) -> Option<&str> {
        self.patterns.iter().find(|(value, _)| text.contains(value)).map(|(_, name)| name.as_str())
    }

    pub fn mask<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.patterns.iter().fold(text.into(), |text, (value, name)| match text.contains(value) {
            true => text.replace(value, &format!("[secret {name}]")).into(),
            false => text,
        })
    }

    /// For each byte, whether a stream may be cut after it without splitting a secret or a character.
    pub(crate) fn safe_cuts(&self) -> [bool; 256] {
        let mut safe = std::array::from_fn(|byte| byte < 128);
        self.patterns
            .iter()
            .flat_map(|(value, _)| value.bytes())
            .for_each(|byte| safe[usize::from(byte)] = false);
        safe
    }
}
