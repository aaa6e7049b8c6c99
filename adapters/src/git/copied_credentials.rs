//! A password or a token from one of the user's uncommitted or ignored settings files, in a file that a call has written. An agent may well make
//! `config.example.yml` out of `config.local.yml`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use gatefold::internal::{Secrets, is_certain_name, is_token, passwords_in};

use super::entry::{Difference, Entry};
use super::private_files::name_of;
use super::{Git, Snapshots, UsersFiles};
use crate::error::Result;
use crate::walk::{has_extension, is_build_output, read_text};

const SETTINGS_EXTENSIONS: &str = "cfg cnf conf config ini json properties tfvars toml txt xml yaml yml";
/// In these, a value without quotes is code.
const CODE_EXTENSIONS: &str = "js php py rb ts";
/// The shallowest are read. An ignored folder may have any number of data files with those extensions.
const MOST_FILES: usize = 500;
const MOST_BYTES: u64 = 64 << 10;
/// GitHub takes no larger file.
const MOST_WRITTEN_BYTES: u64 = 100 << 20;
/// A file with more is data, such as a list of sessions.
const MOST_IN_FILE: usize = 50;
/// Each costs a search of every written file.
const MOST_CREDENTIALS: usize = 500;
const SHORTEST: usize = 8;
const SHORTEST_PASSPHRASE: usize = 16;
const LONGEST_UNQUOTED: usize = 200;
const QUOTES: [char; 2] = ['"', '\''];

struct Credential {
    /// The user's file that has it.
    file: PathBuf,
    value: String,
    spellings: Secrets,
}

impl Snapshots {
    /// Each of the `written` files that has gained one in its `changes`, with the user's file. What the `public` trees have is no secret.
    pub(super) fn files_with_credentials(
        &self,
        written: &BTreeMap<&PathBuf, &Entry>,
        changes: &BTreeMap<PathBuf, Difference>,
        users: &UsersFiles,
        public: impl Fn() -> Result<Vec<String>>,
    ) -> Result<Vec<(String, String)>> {
        let (mut credentials, mut found, mut trees) = (users_credentials(users), Vec::new(), None);
        for path in written.keys() {
            if credentials.is_empty() {
                break;
            }
            let text = read_text(&self.root.join(path), MOST_WRITTEN_BYTES).unwrap_or_default();
            let mut number = 0;
            while let Some(Credential {
                file,
                value,
                spellings,
            }) = credentials.get(number)
            {
                let had_it = || {
                    let old = self.content(changes[*path].old.as_ref())?;
                    Result::Ok(spellings.found_in(&String::from_utf8_lossy(&old)).is_some())
                };
                if spellings.found_in(&text).is_none() || had_it()? {
                    number += 1;
                    continue;
                }
                if trees.is_none() {
                    trees = Some(public()?);
                }
                if !self.has_text(trees.as_deref().unwrap_or_default(), value) {
                    found.push((name_of(path), name_of(file)));
                    break;
                }
                credentials.remove(number);
            }
        }
        Ok(found)
    }

    fn has_text(&self, trees: &[String], text: &str) -> bool {
        let search = self.git(&["grep", "--quiet", "--fixed-strings", "-f", "-"]);
        let search = trees.iter().fold(search, Git::argument);
        search
            .input(text.as_bytes())
            .is_ok_and(|search| search.run().is_ok())
    }
}

fn users_credentials(users: &UsersFiles) -> Vec<Credential> {
    let uncommitted = users
        .uncommitted
        .keys()
        .map(|name| (name.clone(), users.checkout.join(name)));
    let all = users.on_disk.iter().cloned().chain(uncommitted);
    let mut settings = Vec::from_iter(all.filter(|(name, _)| is_named_like_settings(name)));
    settings.sort_by_cached_key(|(name, _)| (name.iter().count(), name.clone()));
    let texts = settings
        .iter()
        .filter_map(|(name, file)| Some((name, read_text(file, MOST_BYTES)?)));
    let found = texts.take(MOST_FILES).flat_map(|(name, text)| {
        let values = credentials_in_settings(&text, has_extension(name, CODE_EXTENSIONS));
        let values = Some(values).filter(|values| values.len() <= MOST_IN_FILE);
        Vec::from_iter(values.into_iter().flatten().map(|value| Credential {
            file: name.clone(),
            value: value.to_owned(),
            spellings: Secrets::default().with_value("", value),
        }))
    });
    found.take(MOST_CREDENTIALS).collect()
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
