//! A run's snapshots as one git pack, for an export.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use gatefold::internal::Secrets;

use super::Snapshots;
use super::commit::{has_credential_name, is_private_key};
use super::snapshots::{FIRST, START, is_id};
use crate::error::{AdapterError, At, Result};

/// It lacks the objects of the commit that the run began from.
#[derive(Default)]
pub struct SnapshotPack {
    pub notes: BTreeMap<String, String>,
    pub bytes: Vec<u8>,
}

impl Snapshots {
    /// Refuses if a file that differs from the start commit has a credential, or the name of a file of them.
    pub(crate) fn pack_trees(&self, trees: &BTreeSet<String>, secrets: &Secrets) -> Result<SnapshotPack> {
        trees.iter().try_for_each(|tree| self.check_tree(tree))?;
        let start = self.start()?;
        let names = fs::read_dir(&self.folder)
            .at(&self.folder)?
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok());
        let notes = BTreeMap::from_iter(
            names
                .filter(|name| is_carried(name))
                .filter_map(|name| Some((name.clone(), self.note(&name)?))),
        );
        let firsts = notes
            .iter()
            .filter(|(name, _)| *name != START)
            .map(|(_, tree)| tree);
        let mut seen = BTreeSet::new();
        for tree in trees {
            let changes = self.changes(&start.tree, tree, &[])?.into_iter();
            let files = changes.filter_map(|(path, change)| Some((path, change.new?)));
            let unseen =
                Vec::from_iter(files.filter(|(path, new)| seen.insert((path.clone(), new.id.clone()))));
            self.for_each_content(
                &unseen,
                |(_, new)| Some(new),
                |(path, _), content| {
                    let text = String::from_utf8_lossy(content);
                    if has_credential_name(path)
                        || secrets.found_in(&text).is_some()
                        || text.lines().any(is_private_key)
                    {
                        return Err(AdapterError::HasCredential(path.clone()));
                    }
                    Ok(())
                },
            )?;
        }
        let wanted = trees
            .iter()
            .chain(firsts)
            .chain([&start.tree])
            .map(|tree| format!("{tree}\n"));
        let borrowed = start.commit.map(|commit| format!("^{commit}^{{tree}}\n"));
        let objects = String::from_iter(wanted.chain(borrowed));
        let bytes = self
            .git(&["pack-objects", "--quiet", "--revs", "--stdout"])
            .input(objects.as_bytes())?
            .run()?;
        Ok(SnapshotPack { notes, bytes })
    }

    /// Anybody may have written the pack. Git checks its objects, and the log names its trees by their hashes.
    pub(crate) fn unpack(&self, pack: &SnapshotPack) -> Result<()> {
        let is_valid =
            |(name, value): (&String, &String)| is_carried(name) && value.split_whitespace().all(is_id);
        let start = pack.notes.get(START).filter(|_| pack.notes.iter().all(is_valid));
        let start = start.ok_or(AdapterError::BadPack("its notes are not those of a run".into()))?;
        if let Some(commit) = start.split_whitespace().nth(1)
            && self
                .repository
                .as_ref()
                .is_none_or(|repository| repository.commit_of(commit).is_err())
        {
            return Err(AdapterError::BadPack(format!(
                "they need the commit {commit:.12}, which is not here"
            )));
        }
        self.git(&["index-pack", "--strict", "--stdin"])
            .input(&pack.bytes)?
            .run()?;
        for (name, value) in &pack.notes {
            self.remember(name, || Ok(value.clone()))?;
        }
        Ok(())
    }
}

fn is_carried(note: &str) -> bool {
    note == START
        || (note.starts_with(FIRST)
            && note
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'))
}
