//! Keeping credentials out of everything that is stored.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use gatefold_core::Workflow;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::credentials::{is_certain_name, is_credential_name, is_token, passwords_in};
use crate::tokens::tokens_in;
use crate::{Error, Result};

/// The shortest value that is masked. A shorter one would match by chance throughout a reply.
const SHORTEST: usize = 6;
/// The shortest value that is masked without context when it was not declared as a secret.
const SHORTEST_UNNAMED: usize = 8;
/// Above this length, a value of only letters or only digits is not treated as an ordinary word or number.
const LONGEST_WORD: usize = 15;
/// Tools break base64 into lines of this many letters, or more.
const NARROWEST_BASE64: usize = 60;
const RESERVED_IN_URL: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// The values of some environment variables, held only in order to mask them.
#[derive(Clone, Default)]
pub struct Secrets {
    /// Sorted longest first, in case one pattern contains another.
    patterns: Vec<Pattern>,
    masks_any_token: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Pattern {
    text: String,
    masked: String,
    name: String,
    /// The secret is an ordinary word, so `text` includes its surrounding context.
    is_word: bool,
}

/// Omits the secret values.
impl std::fmt::Debug for Secrets {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}

impl Secrets {
    /// The variables `names` of this process, and all its others that look like credentials.
    pub fn from_environment(names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let names = BTreeSet::from_iter(names.into_iter().map(|name| name.as_ref().to_owned()));
        let mut secrets = Self::default();
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy();
            let value = value.to_string_lossy();
            if names.contains(&*name) {
                secrets.add(&name, &value);
            }
            secrets.add_if_credential(&name, &value);
        }
        secrets.sorted()
    }

    /// Also masks those of these variables that look like credentials.
    #[must_use]
    pub fn with_credentials_among<'v>(mut self, variables: impl Iterator<Item = (&'v str, &'v str)>) -> Self {
        variables.for_each(|(name, value)| self.add_if_credential(name, value));
        self.sorted()
    }

    /// Whether the variable would be masked without being named as a secret.
    pub fn is_credential(name: &str, value: &str) -> bool {
        let mut own = Self::default();
        own.add_if_credential(name, value);
        !own.patterns.is_empty()
    }

    fn add_if_credential(&mut self, name: &str, value: &str) {
        if is_token(value) {
            self.add(name, value);
        } else if is_credential_name(name)
            && !is_setting(value)
            && (is_certain_name(name) || value.len() > LONGEST_WORD)
        {
            let is_password = name.to_ascii_uppercase().contains("PASS");
            self.add_unless_word(name, value, is_password.then(|| (format!("{name}="), "")));
        }
        self.add_passwords(name, value);
    }

    /// The secrets of a run of `workflow`. Fails if a secret that the mode declares cannot be masked. A
    /// function has none, since its values must replay unchanged.
    pub(crate) fn of(workflow: &Workflow) -> Result<Self> {
        if workflow.is_function() {
            return Ok(Self::default());
        }
        let secrets = Self::from_environment(workflow.secrets());
        match workflow.secrets().into_iter().find(|name| !secrets.knows(name)) {
            Some(name) => Err(Error::SecretNotSet(name.to_owned())),
            None => Ok(secrets),
        }
    }

    /// Also masks the passwords in `address`, under `name`.
    #[must_use]
    pub fn with_passwords_of(mut self, name: &str, address: &str) -> Self {
        self.add_passwords(name, address);
        self.sorted()
    }

    /// Also masks `value`, under `name`.
    #[must_use]
    pub fn with_value(mut self, name: &str, value: &str) -> Self {
        self.add(name, value);
        self.sorted()
    }

    /// Each setting is a name, the text before a value, and that value. One that could be ordinary text is masked only after that text.
    #[must_use]
    pub fn with_settings<'s>(mut self, settings: impl Iterator<Item = [&'s str; 3]>) -> Self {
        for [name, before, value] in settings {
            self.add_unless_word(name, value, Some((before.to_owned(), "")));
        }
        self.sorted()
    }

    /// Also masks each word that has the shape of a well-known service's token.
    #[must_use]
    pub fn with_any_token(self) -> Self {
        Self {
            masks_any_token: true,
            ..self
        }
    }

    /// Forgets the values that only the secret `name` has.
    #[must_use]
    pub fn without(mut self, name: &str) -> Self {
        self.patterns.retain(|pattern| pattern.name != name);
        self
    }

    fn sorted(mut self) -> Self {
        self.patterns
            .sort_by(|a, b| b.text.len().cmp(&a.text.len()).then_with(|| a.cmp(b)));
        self.patterns.dedup();
        self
    }

    fn add_passwords(&mut self, name: &str, address: &str) {
        for password in passwords_in(address)
            .into_iter()
            .filter(|password| !password.value.is_empty())
        {
            let value = password.value;
            let around = password.in_context;
            let context = (
                address[around.start..value.start].to_owned(),
                &address[value.end..around.end],
            );
            self.add_unless_word(name, &address[value.clone()], Some(context));
            self.add_unless_word(
                name,
                &percent_decode_str(&address[value]).decode_utf8_lossy(),
                None,
            );
        }
    }

    /// An ordinary word, such as `postgres`, is masked only between the two halves of `context`.
    fn add_unless_word(&mut self, name: &str, value: &str, context: Option<(String, &str)>) {
        if !is_ordinary(value) {
            self.add(name, value);
        } else if let Some((before, after)) = context {
            let text = format!("{before}{value}{after}");
            let masked = format!("{before}[secret {name}]{after}");
            self.patterns.push(Pattern {
                text,
                masked,
                name: name.to_owned(),
                is_word: true,
            });
        }
    }

    /// Adds a pattern per line, so that a multi-line key is masked whatever its indentation or line endings.
    fn add(&mut self, name: &str, value: &str) {
        let lines = value.lines().map(str::trim).filter(|line| line.len() >= SHORTEST);
        let pattern = |text| Pattern {
            text,
            masked: format!("[secret {name}]"),
            name: name.to_owned(),
            is_word: false,
        };
        // PEM `-----BEGIN` and `-----END` lines are the same for every key, so they are not secret.
        let is_frame =
            |line: &&str| line.starts_with("-----") && line.ends_with("-----") && *line != value.trim();
        self.patterns.extend(
            lines
                .filter(|line| !is_frame(line))
                .flat_map(spellings)
                .map(pattern),
        );
    }

    /// Whether the variable has a value that can be masked.
    pub fn knows(&self, name: &str) -> bool {
        self.patterns
            .iter()
            .any(|pattern| pattern.name == name && !pattern.is_word)
    }

    /// The name of a secret whose value is in `text`.
    pub fn found_in(&self, text: &str) -> Option<&str> {
        self.found_on_one_line(text)
            .or_else(|| self.found_on_one_line(&self.wrapped_in(text).first()?.1))
    }

    /// As [`wrapped_base64`], for the parts that have a value.
    fn wrapped_in(&self, text: &str) -> Vec<(Range<usize>, String)> {
        let mut parts = if self.patterns.is_empty() {
            Vec::new()
        } else {
            wrapped_base64(text)
        };
        parts.retain(|(_, letters)| self.found_on_one_line(letters).is_some());
        parts
    }

    fn found_on_one_line(&self, text: &str) -> Option<&str> {
        let found = self
            .patterns
            .iter()
            .find(|pattern| !pattern.is_word && text.contains(&pattern.text));
        found.map(|pattern| pattern.name.as_str())
    }

    /// `text` with `[secret NAME]` in place of each value.
    pub fn mask<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let text = self.mask_lines(text);
        let (mut masked, mut done) = (String::new(), 0);
        for (range, letters) in self.wrapped_in(&text) {
            masked.extend([&text[done..range.start], &self.mask_lines(&letters)]);
            done = range.end;
        }
        if done == 0 {
            text
        } else {
            (masked + &text[done..]).into()
        }
    }

    fn mask_lines<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let mut text = Cow::Borrowed(text);
        for pattern in &self.patterns {
            if text.contains(&pattern.text) {
                text = text.replace(&pattern.text, &pattern.masked).into();
            }
        }
        let tokens = if self.masks_any_token {
            tokens_in(&text)
        } else {
            Vec::new()
        };
        if tokens.is_empty() {
            return text;
        }
        let (mut masked, mut done) = (String::new(), 0);
        for token in tokens {
            masked.extend([&text[done..token.start], "[secret token]"]);
            done = token.end;
        }
        (masked + &text[done..]).into()
    }

    /// As [`mask`](Self::mask), for the bytes of a file. None if they have a secret, and are not text.
    pub fn mask_file(&self, bytes: Vec<u8>) -> Option<Vec<u8>> {
        match std::str::from_utf8(&bytes) {
            Ok(text) => Some(self.mask(text).as_bytes().to_vec()),
            Err(_) => self
                .found_in(&String::from_utf8_lossy(&bytes))
                .is_none()
                .then_some(bytes),
        }
    }

    /// For each byte, whether a stream may be cut after it without splitting a secret or a character.
    pub fn safe_cuts(&self) -> [bool; 256] {
        let mut safe = std::array::from_fn(|byte| byte < 128);
        for byte in self.patterns.iter().flat_map(|pattern| pattern.text.bytes()) {
            safe[usize::from(byte)] = false;
        }
        safe
    }
}

/// The value as it is, and as JSON, URLs and base64 write it.
fn spellings(value: &str) -> impl Iterator<Item = String> {
    let in_json = serde_json::Value::from(value).to_string();
    let in_json = &in_json[1..in_json.len() - 1];
    // Other writers of JSON also escape slashes, or all that is not ASCII.
    let escape = |unit: u16| match u8::try_from(unit).ok().filter(u8::is_ascii) {
        Some(byte) => char::from(byte).into(),
        None => format!("\\u{unit:04x}"),
    };
    [
        value.to_owned(),
        in_json.to_owned(),
        in_json.replace('/', "\\/"),
        in_json.encode_utf16().map(escape).collect(),
        utf8_percent_encode(value, RESERVED_IN_URL).to_string(),
    ]
    .into_iter()
    .chain(in_base64(value.as_bytes()))
}

/// Base64 writes three bytes at a time, and the value may begin at any of those. These are the letters that only the value decides.
fn in_base64(value: &[u8]) -> impl Iterator<Item = String> {
    (0..3).map(|before| {
        let bytes = [&[0, 0][..before], value].concat();
        BASE64_STANDARD.encode(&bytes)[(before * 8).div_ceil(6)..bytes.len() * 8 / 6].to_owned()
    })
}

/// Each line and where it begins. A line break that is escaped, as in a JSON string, counts too.
fn lines_with_escapes(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut start = 0;
    let parts = text
        .split_inclusive('\n')
        .flat_map(|line| line.split_inclusive("\\n"));
    parts.map(move |whole| {
        start += whole.len();
        // A string inside a string has more backslashes.
        let unescaped = ["\\n", "\\r"].iter().fold(whole.trim_end(), |line, escape| {
            line.strip_suffix(escape)
                .map_or(line, |rest| rest.trim_end_matches('\\'))
        });
        (start - whole.len(), unescaped)
    })
}

/// Where `text` has base64 on several lines, and its letters. Each line may have a prefix, as in a diff or a log.
fn wrapped_base64(text: &str) -> Vec<(Range<usize>, String)> {
    let is_letter = |c: char| c.is_ascii_alphanumeric() || "+/".contains(c);
    let (mut parts, mut open, mut prefix) = (Vec::new(), None::<(Range<usize>, String)>, 0);
    for (start, line) in lines_with_escapes(text) {
        let width = (line.len() - line.trim_end_matches(is_letter).len()) / 4 * 4;
        if width >= NARROWEST_BASE64 {
            prefix = line.len() - width;
            let (range, letters) = open.get_or_insert((start + prefix..start, String::new()));
            range.end = start + line.len();
            letters.push_str(&line[prefix..]);
        } else if let Some((mut range, mut letters)) = open.take() {
            // The string may end with its last letters.
            let last = [prefix, 0].into_iter().find_map(|from| {
                let rest = line.get(from..)?.split(['"', '\'', '\\']).next()?;
                let is_last = rest.len().is_multiple_of(4)
                    && !rest.is_empty()
                    && rest.trim_end_matches('=').chars().all(is_letter);
                is_last.then_some((from, rest))
            });
            if let Some((from, last)) = last {
                range.end = start + from + last.len();
                letters.push_str(last);
            }
            parts.push((range, letters));
        }
    }
    parts.extend(open);
    parts
}

/// Whether the value only says where a credential is, or whether one is used.
fn is_setting(value: &str) -> bool {
    let is_path =
        ["/", "~/", "./"].iter().any(|start| value.starts_with(start)) && !value.contains(['+', '=']);
    // Base64 can begin with a slash too.
    (is_path
        && (value.contains('.')
            || std::path::Path::new(value).exists()
            || !value.contains(char::is_uppercase)))
        || ["", "0", "1", "true", "false", "yes", "no"].contains(&value.to_ascii_lowercase().as_str())
}

/// Whether the value could occur in ordinary text: it is short, a few plain words, or a number.
fn is_ordinary(value: &str) -> bool {
    let is_word =
        |word: &str| word.chars().skip(1).all(char::is_lowercase) && word.chars().all(char::is_alphabetic);
    let is_plain =
        value.split([' ', '-', '_']).all(is_word) || value.bytes().all(|byte| byte.is_ascii_digit());
    value.len() < SHORTEST_UNNAMED || (value.len() <= LONGEST_WORD && is_plain)
}
