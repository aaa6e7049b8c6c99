//! A password or a token from one of the user's ignored settings files, in a file that a call has written. An agent may well make
//! `config.example.yml` out of `config.local.yml`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gatefold::internal::{Secrets, is_certain_name, is_token, passwords_in};

use super::Snapshots;
use super::private_files::name_of;
use crate::walk::{is_build_output, read_small};

const SETTINGS_EXTENSIONS: &str = "cfg cnf conf config ini json properties tfvars toml txt xml yaml yml";
/// In these, a value without quotes is code.
const CODE_EXTENSIONS: &str = "js php py rb ts";
/// The shallowest are read. An ignored folder may have any number of data files with those extensions.
const MOST_FILES: usize = 500;
const MOST_BYTES: u64 = 64 << 10;
/// A file with more is data, such as a list of sessions.
const MOST_IN_FILE: usize = 50;
/// Each costs a search of every written file.
const MOST_CREDENTIALS: usize = 500;
const SHORTEST: usize = 8;
const SHORTEST_PASSPHRASE: usize = 16;
const LONGEST_UNQUOTED: usize = 200;
const QUOTES: [char; 2] = ['"', '\''];

impl Snapshots {
    /// Each of the `written` files that has one, with the user's file. `ignored` gives each version of those, with its name.
    /// What the tree `before` has is no secret.
    pub(super) fn files_with_credentials<'p>(
        &self,
        written: impl Iterator<Item = &'p PathBuf>,
        ignored: &[(PathBuf, PathBuf)],
        before: &str,
    ) -> Vec<(String, String)> {
        let is_small = |file: &Path| file.metadata().is_ok_and(|about| about.len() <= MOST_BYTES);
        let mut settings = Vec::from_iter(ignored.iter().filter(|(name, _)| is_named_like_settings(name)));
        settings.sort_by_key(|(name, _)| (name.iter().count(), name));
        let found = settings
            .into_iter()
            .filter(|(_, file)| is_small(file))
            .take(MOST_FILES)
            .flat_map(|(name, file)| {
                let text = read_small(file).unwrap_or_default();
                let own = Some(credentials_in_settings(
                    &text,
                    has_extension(name, CODE_EXTENSIONS),
                ))
                .filter(|own| own.len() <= MOST_IN_FILE);
                Vec::from_iter(own.into_iter().flatten().map(|value| {
                    (
                        name,
                        value.to_owned(),
                        Secrets::default().with_value("", value),
                        None,
                    )
                }))
            });
        let mut credentials = Vec::from_iter(found.take(MOST_CREDENTIALS));
        if credentials.is_empty() {
            return Vec::new();
        }
        let copied_into = |path: &PathBuf| {
            let text = read_small(&self.root.join(path))?;
            let name = credentials
                .iter_mut()
                .find_map(|(name, value, spellings, is_public)| {
                    let is_copied = *name != path
                        && spellings.found_in(&text).is_some()
                        && !*is_public.get_or_insert_with(|| self.has_text(before, value));
                    is_copied.then_some(*name)
                })?;
            Some((name_of(path), name_of(name)))
        };
        written.filter_map(copied_into).collect()
    }

    fn has_text(&self, tree: &str, text: &str) -> bool {
        let search = self.git(&["grep", "--quiet", "--fixed-strings", "-f", "-", tree]);
        search
            .input(text.as_bytes())
            .is_ok_and(|search| search.run().is_ok())
    }
}

fn has_extension(file: &Path, known: &str) -> bool {
    file.extension()
        .is_some_and(|own| known.split(' ').any(|known| own.eq_ignore_ascii_case(known)))
}

fn is_named_like_settings(file: &Path) -> bool {
    let is_rc = file.extension().is_none() && file.to_string_lossy().ends_with("rc");
    (is_rc || has_extension(file, SETTINGS_EXTENSIONS) || has_extension(file, CODE_EXTENSIONS))
        && !file.ancestors().any(is_build_output)
}

/// Whatever the language, a credential follows its name on one line, or is known by its shape.
pub(crate) fn credentials_in_settings(text: &str, is_code: bool) -> BTreeSet<&str> {
    let mut found = BTreeSet::new();
    for line in text.trim_start_matches('\u{feff}').lines() {
        let words = words_of(line);
        for (number, word) in words.iter().enumerate() {
            // Code may have a type in between.
            let mut next = words[number + 1..].iter().take(if is_code { 2 } else { 1 });
            let value = next
                .find(|value| value.is_quoted || !is_code)
                .map(|value| value.as_value);
            found.extend(value.filter(|value| is_value_of(word.text, value)));
            found.extend(Some(word.text).filter(|text| is_token(text) && is_random(text)));
        }
        for address in line
            .split(|c| QUOTES.contains(&c) || c == ' ')
            .filter(|address| !is_code || address.contains("://"))
        {
            let passwords = passwords_in(address)
                .into_iter()
                .map(|password| &address[password.value]);
            found.extend(passwords.filter(|value| is_random(value)));
        }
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

fn is_value_of(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase().replace('-', "_");
    let is_passphrase = name.contains("PASS")
        && value.len() >= SHORTEST_PASSPHRASE
        && value.chars().all(|c| c.is_ascii_lowercase() || c == '-');
    // A `nextPageToken` only says where a list goes on.
    is_certain_name(&name)
        && !name.replace('_', "").ends_with("PAGETOKEN")
        && (is_random(value) || is_passphrase)
}

/// Sentences, variables and placeholders such as `YOUR_KEY_HERE` seldom pass.
fn is_random(value: &str) -> bool {
    value.len() >= SHORTEST
        && value.contains(char::is_numeric)
        && !value.contains(char::is_whitespace)
        && !["${", "{{", "%(", "env."].iter().any(|sign| value.contains(sign))
}
