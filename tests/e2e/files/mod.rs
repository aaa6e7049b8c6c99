//! The user's own files are never lost, and never leak.

mod apply;
mod changes;
mod commit;
mod commit_checks;
mod credentials;
mod edits;
mod installed_copies;
mod model;
mod private_passwords;
mod repository;
mod snapshots;
mod worktree;
mod worktree_copies;

use crate::test_project::*;

const WORKTREE: &str = ".gatefold/worktrees/r";
const APPROVED_PUBLISH: &str =
    "{ name = 'ok', approve = '?' }, { name = 'publish', run = 'true', requires = ['ok'] }";

/// A writing phase that runs `command`. `more` is further keys.
fn writing(command: &str, more: &str) -> String {
    format!("{{ name = 'build', run = '''{command}''', tools = 'write', {more} }}")
}

impl TestProject {
    /// Runs `code`, and returns the project.
    #[track_caller]
    pub(crate) fn after(self, code: &str) -> Self {
        self.shell(code);
        self
    }

    fn with_submodule(self) -> Self {
        self.after(
            "git init -q ../part; (cd ../part; echo good >f; git add f; git commit -qm part)
             git -c protocol.file.allow=always submodule -q add ../part part; git commit -qm submodule",
        )
    }

    fn run_in_worktree(&self, phases: &str) -> Finished {
        self.run(&[
            "run",
            &self.mode(phases),
            "the goal",
            "--id=r",
            "--worktree",
            AGENT,
        ])
    }

    /// What the files of this name in the trash hold.
    fn in_trash(&self, name: &str) -> String {
        self.shell(&format!("find .gatefold/trash -name {name} -exec cat {{}} +"))
    }
}
