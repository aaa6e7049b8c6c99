//! A password or a token from one of the user's ignored settings files, in a file that a call has written. An agent may well make
//! `config.example.yml` out of `config.local.yml`.

use std::path::{Path, PathBuf};

use gatefold::internal::{Secrets, is_certain_name, is_token, passwords_in};

use super::Snapshots;
use super::private_files::name_of;
use crate::env_files::credentials_in;
use crate::walk::{is_build_output, read_small};

const SETTINGS_EXTENSIONS: &str =
    "cfg cnf conf config ini js json php properties py rb tfvars toml ts txt yaml yml";
/// The shallowest are read. An ignored folder may have any number of data files with those extensions.
const MOST_FILES: usize = 500;
const MOST_BYTES: u64 = 64 << 10;

impl Snapshots {
    /// Each of the `written` files that has one, with the user's file. `ignored` gives each version of those, with its name.
    /// What the tree `before` has is no secret.
    pub(super) fn files_with_credentials<'p>(
        &self,
        written: impl Iterator<Item = &'p PathBuf>,
        ignored: &[(PathBuf, PathBuf)],
        before: &str,
    ) -> Vec<(String, String)> {
        let mut settings = Vec::from_iter(ignored.iter().filter(|(name, _)| is_named_like_settings(name)));
        settings.sort_by_key(|(name, _)| name.iter().count());
        let mut credentials = Vec::new();
        for (name, file) in settings.into_iter().take(MOST_FILES) {
            let is_small = file.metadata().is_ok_and(|about| about.len() <= MOST_BYTES);
            let text = is_small.then(|| read_small(file)).flatten().unwrap_or_default();
            // JSON has quotes around its names.
            let found = credentials_in(&text.replace("\": ", ": ")).into_iter();
            for (key, value) in found.filter(|(key, value)| is_certain(key, value)) {
                let secrets = Secrets::default().with_credentials_among([(&*key, &*value)].into_iter());
                credentials.push((name, value, secrets, None));
            }
        }
        if credentials.is_empty() {
            return Vec::new();
        }
        let copied_into = |path: &PathBuf| {
            let text = read_small(&self.root.join(path))?;
            let name = credentials
                .iter_mut()
                .find_map(|(name, value, secrets, is_public)| {
                    let is_copied = *name != path
                        && secrets.found_in(&text).is_some()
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

fn is_named_like_settings(file: &Path) -> bool {
    let is_settings = match file.extension() {
        Some(own) => SETTINGS_EXTENSIONS
            .split(' ')
            .any(|known| own.eq_ignore_ascii_case(known)),
        None => file.to_string_lossy().ends_with("rc"),
    };
    is_settings && !file.ancestors().any(is_build_output)
}

/// Code and data have many keys and tokens that are no credentials, such as `key: page.title` and `token = next_token()`.
fn is_certain(key: &str, value: &str) -> bool {
    let is_code = value.contains('(') || value.chars().all(|c| c.is_ascii_lowercase() || "._".contains(c));
    !is_code && (is_certain_name(key) || is_token(value) || !passwords_in(value).is_empty())
}
