//! Finding what the sandbox refused, and the setting that would allow it.
//!
//! The kernel tells only the program. So error messages in the program's output name suspects, and a suspect counts if
//! the policy does forbid it.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use gatefold_core::{Denied, SandboxDenial};

use super::policy::{Access, Policy};
use super::{Mechanism, Purpose, Request};
use crate::layout::{AGENT_SETTINGS, OWN_FOLDER, checkout_of};

/// The most denials that are recorded for a call.
pub(super) const MOST: usize = 10;
const MOST_SUSPECTS: usize = 1000;
/// How far from an error's words its path may be.
const NEARBY_BYTES: usize = 400;
const LONGEST_LINE: usize = 1 << 20;
pub(crate) const NO_COPY: &str = "git ignores it, and it is too large to keep a copy of; add it to `allow.write` in the settings, or use --worktree";
const ALLOW_WRITING: &str = "add it to `allow.write` in the settings, or to the phase's `may_write`";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Symptom {
    ReadOnly,
    /// A mount point cannot be removed or replaced.
    Busy,
    Forbidden,
    Missing,
}

const MESSAGES: [(&str, Symptom); 5] = [
    ("read-only file system", Symptom::ReadOnly),
    ("device or resource busy", Symptom::Busy),
    ("permission denied", Symptom::Forbidden),
    ("operation not permitted", Symptom::Forbidden),
    ("no such file or directory", Symptom::Missing),
];

/// The paths that error messages in a program's output have named.
#[derive(Clone, Debug, Default)]
pub(crate) struct Suspects {
    found: BTreeSet<(Symptom, String)>,
    /// The end of the output so far. A program may print one message in several pieces.
    recent: String,
    /// How much of `recent` has been searched.
    searched: usize,
}

impl Suspects {
    pub(crate) fn scan(&mut self, output: &str) {
        self.recent.push_str(output);
        let end = match output.rfind('\n') {
            Some(newline) => self.recent.len() - output.len() + newline + 1,
            None if self.recent.len() > LONGEST_LINE => self.recent.len(),
            None => return,
        };
        let text = &self.recent[..end];
        let lowered = text[self.searched..].to_ascii_lowercase();
        for (message, symptom) in MESSAGES {
            let room = MOST_SUSPECTS - self.found.len();
            for (offset, _) in lowered.match_indices(message).take(room) {
                let start = self.searched + offset;
                let end = start + message.len();
                let before = &text[text.ceil_char_boundary(start.saturating_sub(NEARBY_BYTES))..start];
                let after = &text[end..text.floor_char_boundary(end + NEARBY_BYTES)];
                // An agent's program prints its tools' output inside JSON.
                let [before, after] =
                    [before, after].map(|text| text.replace("\\n", "\n").replace("\\\"", "'"));
                self.found
                    .extend(path_near(&before, &after).map(|path| (symptom, path.to_owned())));
            }
        }
        let kept = self.recent.ceil_char_boundary(end.saturating_sub(NEARBY_BYTES));
        self.recent.drain(..kept);
        self.searched = end - kept;
    }

    pub(super) fn finish(mut self) -> BTreeSet<(Symptom, String)> {
        self.scan("\n");
        self.found
    }
}

const QUOTES: [char; 5] = ['\'', '`', '"', '‘', '’'];

/// Python and Node.js put the path after the error, C programs and shells before it, and Cargo on an earlier line.
fn path_near<'t>(before: &'t str, after: &'t str) -> Option<&'t str> {
    if let Some((gap, rest)) = after.split_once('\'')
        && gap.starts_with([':', ','])
        && gap.len() < 12
    {
        return rest.split('\'').next();
    }
    let before = before.trim_end_matches(|c: char| c.is_whitespace() || c == ':');
    let before = before.strip_suffix("Caused by").unwrap_or(before).trim_end();
    match before.strip_suffix(QUOTES) {
        Some(quoted) => quoted.rsplit(QUOTES).next(),
        None => {
            let last_part = before.rsplit(['\n', '"', ':']).next()?;
            // An absolute path may have spaces in it.
            let absolute = last_part.find(" /").map(|space| &last_part[space + 1..]);
            absolute.or(last_part.rsplit(' ').next())
        }
    }
}

pub(super) fn short_name(path: &Path, workspace: &Path, home: Option<&Path>) -> String {
    let in_home = home.and_then(|home| path.strip_prefix(home).ok());
    match (path.strip_prefix(workspace), in_home) {
        (Ok(inside), _) if inside.as_os_str().is_empty() => ".".to_owned(),
        (Ok(inside), _) => inside.display().to_string(),
        (_, Some(inside)) => format!("~/{}", inside.display()),
        _ => path.display().to_string(),
    }
}

pub(super) fn of_host(host: &str) -> SandboxDenial {
    SandboxDenial {
        denied: Denied::Connect,
        target: host.to_owned(),
        remedy: "add it to the phase's or the role's `hosts`".into(),
    }
}

/// Resolves the links of the part that exists.
fn resolve(path: &Path) -> Option<(PathBuf, PathBuf)> {
    let (written, existing) = path
        .ancestors()
        .find_map(|above| Some((above, above.canonicalize().ok()?)))?;
    let missing = path.strip_prefix(written).ok()?;
    let is_plain = missing
        .components()
        .all(|part| matches!(part, Component::Normal(_)));
    is_plain.then(|| (existing.iter().chain(missing).collect(), existing))
}

pub(super) fn explain(
    (symptom, written): &(Symptom, String),
    policy: &Policy,
    request: &Request,
    home: Option<&Path>,
) -> Option<SandboxDenial> {
    let (path, existing) = resolve(&request.workspace.join(written))?;
    let is_allowed_outside = |access| rustix::fs::access(&existing, access).is_ok();
    let has_mounts = request.sandbox.mechanism == Mechanism::Namespaces;
    let is_refusal = *symptom
        == if has_mounts {
            Symptom::ReadOnly
        } else {
            Symptom::Forbidden
        };
    // An address, as in ssh's `git@host: Permission denied`, is no path, and neither is a word such as `Error`.
    let is_name = |c: char| c.is_lowercase() || c == '.' || c == '_';
    let is_new_relative_path =
        path != existing && written.starts_with(is_name) && !written.contains('@') && written != "error";
    let denied = match (policy.access(&path), symptom) {
        _ if written.is_empty() || path.starts_with("/proc") => return None,
        (Access::Read | Access::Hidden, Symptom::ReadOnly | Symptom::Busy) if has_mounts => Denied::Write,
        (Access::Replaced(copy), Symptom::ReadOnly | Symptom::Busy) if copy.is_file() => Denied::Write,
        // The workspace would have allowed it, so the program had moved to another folder.
        (Access::Write, _)
            if is_refusal && is_new_relative_path && is_allowed_outside(rustix::fs::Access::WRITE_OK) =>
        {
            return Some(SandboxDenial {
                denied: Denied::Write,
                target: written.clone(),
                remedy: ALLOW_WRITING.into(),
            });
        }
        (Access::Read, Symptom::Forbidden)
            if !has_mounts && is_allowed_outside(rustix::fs::Access::WRITE_OK) =>
        {
            Denied::Write
        }
        (Access::Hidden, Symptom::Forbidden) if path != existing => Denied::Write,
        (Access::Hidden, Symptom::Forbidden) => Denied::Read,
        (Access::Hidden | Access::Replaced(_), Symptom::Missing) if path == existing => Denied::Read,
        _ => return None,
    };
    Some(SandboxDenial {
        denied,
        target: short_name(&path, &request.workspace, home),
        remedy: remedy(denied, &path, request).to_owned(),
    })
}

fn remedy(denied: Denied, path: &Path, request: &Request) -> &'static str {
    let is_in = |folders: &[PathBuf]| folders.iter().any(|folder| path.starts_with(folder));
    let in_workspace = |name: &str| path.starts_with(request.workspace.join(name));
    let in_checkout = checkout_of(&request.workspace).is_some_and(|checkout| path.starts_with(checkout));
    if is_in(&request.sandbox.hidden) || in_workspace(OWN_FOLDER) {
        "no setting allows it, since these are Gatefold's own files"
    } else if is_in(&request.git_folders) || in_workspace(".git") {
        "only `commit = true` and a `once` command can change the repository"
    } else if is_in(&request.uncopied) {
        NO_COPY
    } else if in_workspace("") && request.may_write.is_empty() {
        "give the phase `tools = \"write\"`, or add the path to its `may_write`"
    } else if in_workspace("") && !request.may_write.iter().any(|written| written == ".") {
        "add it to the phase's `may_write`"
    } else if is_in(&request.sandbox.read_only) || AGENT_SETTINGS.into_iter().any(in_workspace) {
        "settings and modes can be changed only in a run with --worktree, and a person must approve"
    } else if in_checkout && denied == Denied::Read && request.purpose == Purpose::Command {
        "a check in a worktree must not use the checkout's code; install the project in `worktree_setup`"
    } else if in_checkout {
        "a run in a worktree cannot change the checkout; have `worktree_setup` copy a folder instead of linking it"
    } else if denied == Denied::Read {
        "add it to `allow.read` in the settings, or to the phase's `may_read`"
    } else {
        ALLOW_WRITING
    }
}
