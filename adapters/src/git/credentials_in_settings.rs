//! Finds passwords and tokens in a settings file or a script, whatever its language.

use std::collections::BTreeSet;
use std::path::Path;

use gatefold::internal::{is_certain_name, is_credential_name, is_token, passwords_in};

use crate::walk::has_extension;

/// A file with more is data, such as a list of sessions.
const MOST_IN_FILE: usize = 50;
const SHORTEST: usize = 8;
const SHORTEST_UNNAMED: usize = 12;
const LONG: usize = 16;
const LONGEST_UNQUOTED: usize = 200;
/// These stand between a name and its value in XML, property lists, Kubernetes manifests and YAML's blocks.
const MARKUP: [&str; 8] = ["key", "/key", "value", "string", "/string", "-", "|", "|-"];
const QUOTES: [char; 2] = ['"', '\''];

/// First those that are known by a name or a prefix, then the words that only look generated. In code, a named one needs quotes.
pub(crate) fn credentials_in_settings(text: &str, is_code: bool) -> [BTreeSet<&str>; 2] {
    let (mut named, mut last_word) = (BTreeSet::new(), "");
    for line in text.trim_start_matches('\u{feff}').lines() {
        let mut words = words_of(line);
        words.retain(|word| word.is_quoted || !MARKUP.contains(&word.text));
        named.extend(named_values(&words, is_code));
        // A string may hold a header, a command line or a shell's default.
        for quoted in words.iter().filter(|word| word.is_quoted) {
            named.extend(named_values(&words_of(quoted.text), false));
        }
        // A value may be on the line after its name.
        if let [value] = &words[..]
            && (value.is_quoted || !(is_code || value.as_value.contains([':', '='])))
        {
            named.extend(value_of(last_word, value.as_value));
        }
        last_word = words.last().map_or(last_word, |word| word.text);
        let addresses = line.split(|c| QUOTES.contains(&c) || c == ' ');
        for address in addresses.filter(|address| !is_code || address.contains("://")) {
            let passwords = passwords_in(address)
                .into_iter()
                .map(|password| &address[password.value]);
            named.extend(passwords.filter(|value| is_random(value) || is_chosen_password(value)));
        }
    }
    let generated = BTreeSet::from_iter(
        text.split(|c: char| !c.is_ascii_alphanumeric())
            .filter(|word| looks_generated(word)),
    );
    let generated = &generated - &named;
    [named, generated].map(|values| {
        Some(values)
            .filter(|values| values.len() <= MOST_IN_FILE)
            .unwrap_or_default()
    })
}

fn named_values<'l>(words: &[Word<'l>], is_code: bool) -> Vec<&'l str> {
    let mut found = Vec::new();
    for (number, word) in words.iter().enumerate() {
        // Code may have a type in between.
        let mut next = words[number + 1..]
            .iter()
            .take(if is_code && is_certain_name(word.text) {
                2
            } else {
                1
            });
        let value = next.find(|value| value.is_quoted || !is_code);
        found.extend(value.and_then(|value| value_of(word.text, value.as_value)));
        found.extend(Some(word.text).filter(|text| is_token(text) && is_random(text)));
    }
    found
}

struct Word<'l> {
    text: &'l str,
    /// Without quotes, a value may have punctuation that would end a name.
    as_value: &'l str,
    is_quoted: bool,
}

/// A quoted text is one word.
fn words_of(mut line: &str) -> Vec<Word<'_>> {
    let is_separator = |c: char| c.is_whitespace() || "=:,;<>(){}[]".contains(c);
    let mut words = Vec::new();
    loop {
        line = line.trim_start_matches(is_separator);
        if line.is_empty() {
            return words;
        }
        let quoted = QUOTES
            .iter()
            .find_map(|quote| line.strip_prefix(*quote)?.split_once(*quote));
        let (word, rest) = quoted
            .or_else(|| line.split_once(is_separator))
            .unwrap_or((line, ""));
        let unspaced = line[..line.floor_char_boundary(LONGEST_UNQUOTED)]
            .split([' ', '\t', '<', ','])
            .next();
        words.push(Word {
            text: word,
            as_value: unspaced
                .filter(|_| quoted.is_none())
                .map_or(word, |value| value.trim_end_matches([';', '}'])),
            is_quoted: quoted.is_some(),
        });
        line = rest;
    }
}

/// The part of `value` that gives it away, if it is a credential.
fn value_of<'v>(name: &str, value: &'v str) -> Option<&'v str> {
    let name = format!("_{}", name.to_ascii_uppercase().replace('-', "_"));
    let value = value.trim_start_matches('-');
    let is_likely =
        is_credential_name(&name) && name != "_KEY" && value.len() >= LONG && !value.contains('/');

    let is_password = ["_PW", "_REQUIREPASS"]
        .iter()
        .any(|ending| name.ends_with(ending))
        || (name.contains("PASS") && is_certain_name(&name));
    // A `nextPageToken` only says where a list goes on, and a cache's key what it is for.
    if !(is_password || is_certain_name(&name) || name == "_BEARER" || is_likely)
        || (!is_password && is_name_of_secret(value))
        || is_other_kind_of_value(value)
        || ["PAGETOKEN", "CACHEKEY"]
            .iter()
            .any(|ending| name.replace('_', "").ends_with(ending))
    {
        return None;
    }
    let is_passphrase = value.len() >= LONG && value.chars().all(|c| c.is_ascii_lowercase() || c == '-');
    if is_password && (is_passphrase || is_chosen_password(value)) {
        return Some(value);
    }
    value
        .split_whitespace()
        .find(|word| is_random(word) && !is_variable(value))
}

/// A password without a digit has a symbol, or a capital inside it. A label, a placeholder or a reference mostly says what it stands for.
fn is_chosen_password(value: &str) -> bool {
    let lower = value.to_lowercase();
    value.len() >= SHORTEST
        && value.starts_with(char::is_alphanumeric)
        && value.contains(char::is_lowercase)
        && value
            .chars()
            .skip(1)
            .any(|c| c.is_uppercase() || "!#$%&@^".contains(c))
        && !value.contains(|c: char| c.is_whitespace() || "./(".contains(c))
        && !["pass", "pwd", "secret", "change", "your", "example"]
            .iter()
            .any(|word| lower.contains(word))
}

/// What a name such as `resetPassword` or `pad_token` often has: a route, a file, a variable, a tag, a version, a date or a translation.
fn is_other_kind_of_value(value: &str) -> bool {
    let (lower, digits) = (value.to_lowercase(), value.matches(char::is_numeric).count());
    let is_identifier = ["pass", "secret", "token"]
        .iter()
        .any(|word| lower.contains(word))
        && value.contains(['-', '_', '/'])
        && digits <= 2
        && (value == lower || value == value.to_uppercase());
    let is_route = value.starts_with('/') && value == lower;
    let is_file = has_extension(Path::new(value), "html json pem txt yaml yml");
    let is_tag = value.starts_with('<') && value.ends_with('>');
    let is_figure =
        value.contains(['.', '-']) && value.chars().all(|c| c.is_ascii_digit() || ".-:^~TZ".contains(c));
    let is_translation = value.chars().filter(char::is_ascii).count() * 2 < value.chars().count();
    (is_identifier && !is_token(value)) || is_route || is_file || is_tag || is_figure || is_translation
}

/// As in `existingSecret: oauth2-proxy`.
fn is_name_of_secret(value: &str) -> bool {
    value.contains('-') && !value.contains(char::is_uppercase) && value.matches(char::is_numeric).count() <= 2
}

/// A name such as `OAuth2Client` has only one number, and a hash has only one letter case.
fn looks_generated(word: &str) -> bool {
    let numbers = word
        .split(char::is_alphabetic)
        .filter(|number| !number.is_empty());
    word.len() >= SHORTEST_UNNAMED
        && numbers.count() > 1
        && word.contains(char::is_lowercase)
        && word.contains(char::is_uppercase)
}

/// Sentences, variables and placeholders such as `YOUR_KEY_HERE` seldom pass.
fn is_random(value: &str) -> bool {
    value.len() >= SHORTEST
        && value.contains(char::is_numeric)
        && !value.contains(char::is_whitespace)
        && !is_variable(value)
}

fn is_variable(value: &str) -> bool {
    ["${", "{{", "%(", "env."].iter().any(|sign| value.contains(sign))
}
