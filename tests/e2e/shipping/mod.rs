//! From a goal to a branch, a summary, a proof and a pull request.

mod branches;
mod first_check;
mod follow_ups;
mod forge;
mod fresh_clones;
mod mode_edits;
mod objections;
mod proofs;
mod pull_requests;
mod signatures;
mod stale_passes;
mod stale_passes_of_tasks;
mod summaries;

use crate::test_project::{AGENT, Finished, TestProject};

/// Builds, checks and asks for approval.
const SIGNED_OFF: &str =
    "{ name = 'build', agent = 'builder', prompt = 'p' }, { name = 'test', run = 'test -e built.txt' },
    { name = 'sign-off', approve = 'Ship?', requires = ['test'] }";

/// Runs the real program, and then waits for good if its command line matches the note `stop-after`.
const STOPPING_WRAPPER: &str = r#"#!/bin/sh
PATH=${PATH#*:} "${0##*/}" "$@"
status=$?
if echo "${0##*/} $*" | grep -qsf "$NOTES/stop-after"; then
    rm "$NOTES/stop-after"
    echo $$ >"$NOTES/held.$$" && mv "$NOTES/held.$$" "$NOTES/held"
    exec sleep 60 <&- >&- 2>&-
fi
exit $status
"#;

impl TestProject {
    /// The run `r` of `task`, whose check passes once the builder has worked.
    fn task(&self, flags: &[&str]) -> Finished {
        self.run(
            &[
                &[
                    "run",
                    "task",
                    "add a flag",
                    "--id=r",
                    "--input=check=test -e built.txt",
                    AGENT,
                ],
                flags,
            ]
            .concat(),
        )
    }

    fn dirty(self) -> Self {
        self.shell(
            "echo mine >>README && echo notes >notes.txt && echo staged >staged.txt && git add staged.txt",
        );
        self
    }

    fn with_origin(self) -> Self {
        self.shell("git branch -M main && git clone -q --bare . ../origin.git && git remote add origin ../origin.git && git fetch -q");
        self
    }

    /// The same home, in a fresh clone of the remote.
    fn in_clone(&self, code: &str) -> Finished {
        let code = format!("rm -rf ../clone && git clone -q ../origin.git ../clone && cd ../clone && {code}");
        let mut shell = self.program("sh");
        shell.args(["-ec", &format!("gatefold() {{ \"$GATEFOLD\" \"$@\"; }}; {code}")]);
        shell
            .env("GATEFOLD", crate::test_project::GATEFOLD)
            .output()
            .unwrap()
            .into()
    }

    fn files_on(&self, branch: &str) -> String {
        self.shell(&format!("git diff --name-only HEAD {branch}"))
    }

    fn wrap(&mut self, programs: &[&str]) {
        for program in programs {
            self.put_note(&format!("bin/{program}"), STOPPING_WRAPPER);
        }
        self.shell("chmod +x ~/bin/*");
        let path = format!("{}/bin:{}", self.notes.display(), self.environment["PATH"]);
        self.environment.insert("PATH", path);
    }

    /// Kills the command, and any supervisor, right after a wrapped program has run with arguments that match `pattern`.
    fn kill_after(&self, pattern: &str, arguments: &[&str]) {
        self.shell("rm -f ~/held");
        self.put_note("stop-after", pattern);
        let driver = self.start(arguments);
        let held = self.held();
        driver.kill();
        self.shell(&format!(
            "kill -KILL $(cat .git/gatefold/calls/*/*/lock 2>/dev/null) {held}"
        ));
    }
}
