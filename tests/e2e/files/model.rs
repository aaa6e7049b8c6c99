//! A user and a builder do random things to one repository, and Gatefold is killed at random.
//!
//! Each line that either writes is unique, so the model is only the set of the user's lines. None may be lost, and
//! no commit of the run's may add one. `FILE_SEEDS=FROM..TO` chooses the seeds.

use std::collections::BTreeSet;
use std::time::Duration;

use super::*;

const TRACKED: [&str; 3] = ["a", "b", "dir/c"];

struct Trial {
    project: TestProject,
    random: fastrand::Rng,
    users_lines: BTreeSet<String>,
    written: u32,
    /// For the message of a failure.
    history: Vec<String>,
}

impl Trial {
    fn new(seed: u64) -> Self {
        let project = TestProject::new().hook(r#"sh "$NOTES/$GATEFOLD_PHASE.sh" >/dev/null 2>&1; echo done; exit"#).after(
            "mkdir dir; for f in a b dir/c; do seq 12 | sed \"s|^|$f |\" >$f; done; git add .; git commit -qm files
             git branch one; git switch -qc two; echo other >>b; git commit -qam other",
        );
        let history = vec![format!("seed {seed}")];
        Self {
            project,
            random: fastrand::Rng::with_seed(seed),
            users_lines: BTreeSet::new(),
            written: 0,
            history,
        }
    }

    /// Shell code that adds a new line to one of `files`, anywhere in it.
    fn insertion(&mut self, who: &str, files: &[&str]) -> (String, String) {
        self.written += 1;
        let (line, file) = (
            format!("{who}-{}-wrote", self.written),
            files[self.random.usize(..files.len())],
        );
        let after = self.random.u8(1..=13);
        let code = format!(
            "mkdir -p dir; touch {file}; {{ head -n {after} {file}; echo {line}; tail -n +{} {file}; }} >.new; mv .new {file}",
            after + 1
        );
        (line, code)
    }

    fn user_acts(&mut self, most: u8) {
        for _ in 0..self.random.u8(..=most) {
            let code = match self.random.u8(..12) {
                0 => "git add -A".into(),
                1 => "git add -u".into(),
                2 => "git stash -q".into(),
                3 => "git stash apply -q".into(),
                4 => "git commit -qam mine".into(),
                5 => format!("git switch -q {}", ["one", "two"][self.random.usize(..2)]),
                other => {
                    let (line, code) = self.insertion(
                        "user",
                        if other < 8 {
                            &["notes", "dir/draft"]
                        } else {
                            &TRACKED
                        },
                    );
                    self.users_lines.insert(line);
                    code
                }
            };
            self.project.shell(&format!("{code}; true"));
            self.history.push(format!("user: {code}"));
        }
    }

    fn script_builder(&mut self, phase: &str) {
        let tidying = [
            "git checkout .",
            "git clean -fd",
            "git stash -u",
            "git reset --hard",
            "git add -A",
            "rm a",
            "mv b moved",
        ];
        let steps = (0..self.random.u8(1..=4)).map(|_| match self.random.usize(..2 * tidying.len()) {
            step if step < tidying.len() => tidying[step].to_owned(),
            _ => self.insertion("run", &["a", "b", "dir/c", "feature", "notes"]).1,
        });
        let script = Vec::from_iter(steps).join("\n");
        self.project.put_note(&format!("{phase}.sh"), &script);
        self.history.push(format!("{phase}:\n{script}"));
    }

    /// One time in three, it is killed first.
    fn gatefold(&mut self, line: &str) -> Finished {
        if self.random.u8(..3) == 0 {
            let doomed = self.project.start(&Vec::from_iter(line.split(' ')));
            std::thread::sleep(Duration::from_millis(self.random.u64(..150)));
            doomed.kill();
            self.history.push(format!("killed: {line}"));
        }
        let ran = self.project.gatefold(line);
        self.history.push(format!(
            "gatefold {line}: {:?}\n{}{}",
            ran.code, ran.stdout, ran.stderr
        ));
        ran
    }

    /// Those of the user's lines that `code` prints.
    fn lines_in(&self, code: &str) -> BTreeSet<String> {
        let printed = self.project.shell(&format!("{code}; true"));
        self.users_lines
            .iter()
            .filter(|line| printed.contains(*line))
            .cloned()
            .collect()
    }

    fn check(&self, holds: bool, what: &str) {
        assert!(holds, "{what}\n{}", self.history.join("\n"));
    }

    /// Each of the user's lines must be in their files, their index, a commit or a stash, or in what `also` prints.
    fn check_nothing_is_lost(&self, also: &str) {
        let found = self.lines_in(&format!("{FILES}; git diff --cached; {HISTORY}; {also}"));
        self.check(
            found == self.users_lines,
            &format!("lost: {:?}", &self.users_lines - &found),
        );
    }

    fn check_commits(&self, folder: &str) {
        let git = format!("git -C {folder}");
        for commit in self
            .project
            .shell(&format!("{git} log --all HEAD --format=%H --grep=^Gatefold-Run"))
            .lines()
        {
            // A line that the user has committed is no longer private, and the run may move it.
            let before = self.lines_in(&format!("{git} log -p -m {commit}^"));
            let after = self.lines_in(&format!("{git} grep -h user- {commit}"));
            self.check(
                after.is_subset(&before),
                &format!("committed: {:?}", &after - &before),
            );
        }
    }

    fn play(mut self) {
        let (in_worktree, commits) = (self.random.bool(), self.random.bool());
        self.user_acts(5);
        if commits && !in_worktree {
            self.project.shell("git commit -qam mine; true");
        }
        ["first", "second"]
            .into_iter()
            .for_each(|phase| self.script_builder(phase));
        let commit = if commits { "commit = true" } else { "" };
        self.project.mode(&format!(
            "{{ name = 'first', agent = 'b', prompt = 'p' }}, {{ name = 'ok', approve = '?' }}, {{ name = 'second', agent = 'b', prompt = 'p', {commit} }}"
        ));
        self.project
            .settings("agent = 'b'\nagents.b.command = 'sh \"$NOTES/agent.sh\"'");
        self.gatefold(&format!(
            "run ../notes/m.toml g --id=r {}",
            if in_worktree { "--worktree" } else { "--json" }
        ));
        let waits = self.gatefold("resume r").code == Some(3);
        self.check(waits, "it does not come to its approval");
        self.user_acts(4);
        self.gatefold("approve r");
        let ran = self.gatefold("resume r");
        self.check(
            ran.code == Some(0) || (commits && self.project.status()["waiting"][0]["kind"] == "commit"),
            "it does not complete",
        );
        self.check_commits(if in_worktree { WORKTREE } else { "." });
        if in_worktree {
            self.user_acts(3);
        }

        let uncommitted = &self.lines_in(FILES) - &self.lines_in("git log -p --branches");
        for line in ["apply r", "apply r --with-conflicts"] {
            self.gatefold(line);
        }
        let removed = &uncommitted - &self.lines_in(FILES);
        self.check(removed.is_empty(), &format!("apply removed: {removed:?}"));
        let applied = self.project.shell(FILES);
        self.gatefold("apply r --with-conflicts");
        self.check(
            self.project.shell(FILES) == applied,
            "a second apply changes the files",
        );

        self.gatefold("delete r --force");
        self.check_nothing_is_lost(if in_worktree {
            "true"
        } else {
            "grep -rh user- .gatefold/trash"
        });
        let emptied = self.gatefold("gc").code == Some(0);
        self.check(
            emptied && self.project.shell(FILES) == applied,
            "delete or gc changes the files",
        );
        self.project.shell("git fsck --no-dangling");
    }
}

const FILES: &str = "find . -name .git -prune -o -name .gatefold -prune -o -type f -print | sort | xargs cat";
const HISTORY: &str = "git log -p -m --branches $(git stash list --format=%H)";

#[test]
fn no_line_of_the_users_is_lost_or_committed() {
    let seeds = std::env::var("FILE_SEEDS").unwrap_or("0..10".into());
    let (from, to) = seeds.split_once("..").unwrap();
    (from.parse().unwrap()..to.parse().unwrap()).for_each(|seed| Trial::new(seed).play());
}
