//! A password or a token from one of the user's uncommitted or ignored settings files, in what a call has written. An agent may well make
//! `config.example.yml` out of `config.local.yml`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::entry::{Difference, Entry};
use super::private_files::name_of;
use super::users_credentials::{Credential, files_to_search};
use super::{Snapshots, UsersFiles};
use crate::error::Result;
use crate::walk::read_text;

/// GitHub takes no larger file.
const MOST_WRITTEN_BYTES: u64 = 100 << 20;

#[derive(Default)]
pub(super) struct CredentialChanges {
    /// The files that have gained one, each with the user's file.
    pub(super) gained: Vec<(String, String)>,
    /// The files that have lost one, and have none left.
    pub(super) cleared: Vec<String>,
}

impl Snapshots {
    /// Searches the `written` files, which have these `changes`. What the `public` trees have is no secret.
    pub(super) fn files_with_credentials(
        &self,
        written: &BTreeMap<&PathBuf, &Entry>,
        changes: &BTreeMap<PathBuf, Difference>,
        users: &UsersFiles,
        public: impl Fn() -> Result<Vec<String>>,
    ) -> Result<CredentialChanges> {
        let uncommitted = users
            .uncommitted
            .keys()
            .map(|name| (name.clone(), users.checkout.join(name)));
        let credentials =
            self.credentials_ever_in(&files_to_search(users.on_disk.iter().cloned().chain(uncommitted)));
        let mut found = CredentialChanges::default();

        let (copies, mut trees, mut secret) = (self.copies(), None, BTreeMap::new());
        let mut is_secret = |value: &str| -> Result<bool> {
            if trees.is_none() {
                trees = Some(public()?);
            }
            let trees = trees.as_deref().unwrap_or_default();
            Ok(*secret
                .entry(value.to_owned())
                .or_insert_with(|| !self.has_text(trees, value)))
        };
        for path in written.keys() {
            let Some(text) = read_text(&self.root.join(path), MOST_WRITTEN_BYTES) else {
                continue;
            };
            let tokens = Vec::from_iter(Credential::tokens_in(&text));
            let (present, absent): (Vec<_>, Vec<_>) = credentials
                .iter()
                .chain(&tokens)
                .partition(|credential| credential.is_in(&text));
            let is_copy = copies.contains_key(&name_of(path));
            if present.is_empty() && !is_copy {
                continue;
            }
            let old = self.content(changes[*path].old.as_ref())?;
            let old = String::from_utf8_lossy(&old);
            let mut is_clear = false;
            let old_tokens = Vec::from_iter(Credential::tokens_in(&old).filter(|token| !token.is_in(&text)));
            for lost in absent
                .into_iter()
                .chain(&old_tokens)
                .filter(|credential| is_copy && credential.is_in(&old))
            {
                is_clear |= is_secret(&lost.value)?;
            }
            for credential in present {
                if is_secret(&credential.value)? {
                    is_clear = false;
                    if !credential.is_in(&old) {
                        found.gained.push((name_of(path), credential.origin.clone()));
                        break;
                    }
                }
            }
            found.cleared.extend(is_clear.then(|| name_of(path)));
        }
        Ok(found)
    }
}
