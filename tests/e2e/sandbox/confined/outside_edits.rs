//! The user goes on working in the checkout while a call writes there.

use std::collections::BTreeSet;
use std::time::Duration;

use rustix::process::Signal;

use super::*;
use crate::test_project::{eventually, send};

pub(super) const BUILD: &str =
    r#"{ name = 'build', run = 'sh "$NOTES/call.sh"', tools = 'write', commit = true }"#;
const CHECK: &str =
    r#"{ name = 'test', run = 'sh "$NOTES/call.sh"' }, { name = 'ship', run = 'true', requires = ['test'] }"#;

/// The call runs `code`, in which `turn` waits until the user has had theirs. It does nothing when a commit is checked.
pub(super) fn project_with(code: &str) -> TestProject {
    project_on(Machine::Namespaces, code)
}

pub(super) fn project_on(machine: Machine, code: &str) -> TestProject {
    let project = machine.project().after(
        r#"mkdir dir "$NOTES/turns"; for f in a b dir/c; do seq 30 | sed "s|^|$f |" >$f; done; printf '.env\ndata/\n' >.gitignore; git add .; git commit -qm files"#,
    );
    project.settings("allow.write = ['~/turns']");
    let turn = r#"turn() { : >"$NOTES/turns/user"; while [ -e "$NOTES/turns/user" ]; do sleep 0.01; done; }"#;
    project.put_note(
        "call.sh",
        &format!("case $PWD in */check-*) exit; esac\n{turn}\n{code}"),
    );
    project
}

impl TestProject {
    pub(super) fn wait_for_turn(&self) {
        eventually("it is the user's turn", || self.notes.join("turns/user").exists());
    }

    pub(super) fn take_turn(&self, code: &str) {
        self.wait_for_turn();
        self.shell(&format!("{code}\nrm \"$NOTES/turns/user\""));
    }

    pub(super) fn play(&self, phases: &str, turns: &[&str]) -> Finished {
        let running = self.start_mode(phases);
        turns.iter().for_each(|code| self.take_turn(code));
        running.finish()
    }

    pub(super) fn kill_supervisor(&self) {
        let holder = self.shell("cat .git/gatefold/calls/r/*/lock");
        send(holder.trim().parse().unwrap(), Signal::KILL);
    }

    /// The lines that `code` prints as added or removed.
    fn changed_lines(&self, code: &str) -> Vec<String> {
        let patch = self.shell(code);
        let is_change = |line: &&str| {
            line.starts_with(['+', '-']) && !line.starts_with("+++") && !line.starts_with("---")
        };
        patch.lines().filter(is_change).map(str::to_owned).collect()
    }
}

#[test]
#[ignore = "needs namespaces"]
fn a_save_during_a_writing_call_stays_the_users_even_in_the_same_file() {
    let project = project_with("sed -i '1i first' a; turn; echo last >>a; echo new >feature; turn");
    project
        .play(
            BUILD,
            &[
                "sed -i '15a mine' a; echo private >notes; rm b",
                "echo also >>dir/c",
            ],
        )
        .exits(0);
    for patch in ["git show --format=", "$GATEFOLD diff r"] {
        assert_eq!(project.changed_lines(patch), ["+first", "+last", "+new"]);
    }
    assert_eq!(
        project.shell("git status --short"),
        " M a\n D b\n M dir/c\n?? notes\n"
    );
    project
        .gatefold("log r")
        .says("somebody else edited meanwhile: a, b, dir/c, notes");
    project.gatefold("verify r").exits(0);
}

#[test]
#[ignore = "needs namespaces"]
fn every_way_in_which_a_call_writes_is_its_own() {
    let project = project_with(
        r#"cd dir; echo 1 >>../a; cd ..; mv dir moved; echo 2 >>moved/c; ln -s b link; echo 3 >>link; chmod +x b
        ln README hard; echo 4 >>hard; rm hard; ln .gitignore twin;  exec 3>open; mv open renamed; sleep 0.2; echo 5 >&3; exec 3>&-
        (echo 11 >/dev/stdout) >out; echo 12 >one; ln one two; echo 13 >>two
        mkdir -p build/x /tmp/in/deep; echo 6 >build/x/f; echo 7 >/tmp/in/deep/f; tar -C /tmp -c in | tar -x
        seq 30000 >large; echo 8 >>large; truncate -s 2 b; echo 9 >/proc/self/cwd/odd; echo 10 >"$(printf 'x\377')""#,
    );
    project.play(BUILD, &[]).exits(0);
    let edits = project.events("edited_from_outside");
    assert!(edits.is_empty(), "{edits:?}");
    assert_eq!(project.shell("git status --short"), "");
    assert_eq!(
        project.shell("git show HEAD:renamed HEAD:in/deep/f HEAD:odd"),
        "5\n7\n9\n"
    );
}

#[test]
#[ignore = "needs namespaces"]
fn a_write_under_another_name_of_the_file_is_the_calls_own() {
    for (before, code) in [
        (":", "exec 3>>dir/c; mv dir moved; sleep 0.1; echo x >&3"),
        (":", "exec 3>new; ln new twin; sleep 0.2; echo x >&3"),
        (":", "cp -al dir twin; mv dir moved; echo x >twin/c"),
        (
            "ln a twin; git add twin; git commit -qm twin",
            "chmod +x a; echo x >>twin",
        ),
    ] {
        let project = project_with(code);
        project.shell(before);
        project.play(BUILD, &[]).exits(0);
        assert!(project.events("edited_from_outside").is_empty(), "{code}");
        assert_eq!(project.shell("git status --short"), "", "{code}");
    }
}

#[test]
#[ignore = "needs namespaces"]
fn an_edit_of_a_file_with_several_names_stays_the_users() {
    let write = "printf X | dd conv=notrunc status=none of";
    for (before, code) in [
        ("ln a ~/a", format!("{write}=a; sleep 0.2; turn")),
        ("ln a ~/a", format!("turn; {write}=a")),
        ("ln a data/a", format!("turn; {write}=data/a")),
        (
            ":",
            "ln a data/a; exec 3<>data/a; sleep 0.2; printf X >&3; exec 3>&-; sleep 0.3; turn".into(),
        ),
    ] {
        let project = project_with(&code);
        project.shell(&format!("mkdir data; {before}"));
        project.play(BUILD, &["echo mine >>a"]).exits(0);
        assert_eq!(
            project.changed_lines("git show --format="),
            ["-a 1", "+X 1"],
            "{code}"
        );
    }
}

#[test]
#[ignore = "needs namespaces"]
fn a_save_that_the_call_writes_over_is_not_lost() {
    let project = project_with("cp a /tmp/a; turn; cp /tmp/a a; rm notes; echo reset >.env");
    let phase = BUILD.replace(", commit = true", "");
    project
        .play(&phase, &["echo mine >>a; echo private >notes; echo saved >.env"])
        .exits(0)
        .says("notes");
    project.gatefold("apply r").exits(0);
    assert_eq!(
        project.shell("tail -qn1 a notes; cat .gatefold/trash/*/changed/.env"),
        "mine\nprivate\nsaved\n"
    );
}

#[test]
#[ignore = "needs namespaces"]
fn an_edit_of_the_calls_lines_or_of_a_file_that_it_has_open_holds_up_the_commit() {
    for (call, user) in [
        ("echo new >>a; turn", "sed -i s/new/mine/ a"),
        ("exec 3>>a; echo new >&3; turn", "sed -i 1d a"),
    ] {
        let project = project_with(call);
        project.play(BUILD, &[user]).exits(3).says("an edit of yours");
        assert_eq!(project.shell("git log -1 --format=%s"), "files\n");
    }
}

#[test]
#[ignore = "needs namespaces"]
fn the_users_text_reaches_no_commit_under_another_name() {
    let two_calls = format!(
        r#"{{ name = 'first', run = 'sh "$NOTES/call.sh"', tools = 'write' }}, {}"#,
        BUILD.replace(r#"sh "$NOTES/call.sh""#, r#"sh "$NOTES/second.sh""#)
    );
    for (first, user, second) in [
        ("seq 20 >n; turn; mv n m", "sed -i s/10/mine/ n", ":"),
        ("seq 20 >n; turn", "sed -i s/10/mine/ n", "mv n m; echo more >>m"),
        (
            "turn; mv dir lib; sed -i s/$/_/ lib/*",
            "echo mine >dir/notes",
            ":",
        ),
        (
            "turn; mv data stuff",
            "echo mine >data/new; sed -i s/$/_/ data/old",
            ":",
        ),
        ("turn", ":", ": >.gitignore; sed -i s/$/_/ data/old"),
        ("turn; mv data stuff", ":", "sed -i s/$/_/ stuff/old"),
        ("turn", "echo mine >data/new", ": >.gitignore"),
    ] {
        let project = project_with(first).after("mkdir data; echo mine >data/old");
        project.put_note("second.sh", second);
        let ran = project.play(&two_calls, &[user]);
        assert!(matches!(ran.code, Some(0 | 3)), "{}", ran.stderr);
        assert_eq!(
            project.shell("git grep -l mine HEAD; true"),
            "",
            "{first}; {second}"
        );
    }
}

#[test]
#[ignore = "needs namespaces"]
fn an_ignored_file_that_the_run_has_made_is_committed_once_it_is_not_ignored() {
    let project = project_with(": >.gitignore");
    let first = "{ name = 'first', run = 'mkdir data; echo made >data/lock', tools = 'write' }";
    project.play(&format!("{first}, {BUILD}"), &[]).exits(0);
    assert_eq!(project.shell("git show HEAD:data/lock"), "made\n");
}

#[test]
#[ignore = "needs namespaces"]
fn a_change_of_mode_belongs_to_whoever_made_it() {
    let project = project_with("echo new >>a; turn; chmod +x b");
    project.play(BUILD, &["chmod +x a; echo mine >>b"]).exits(0);
    assert_eq!(
        project.shell("git ls-tree --format='%(objectmode)' HEAD a b"),
        "100644\n100755\n"
    );
    assert_eq!(project.changed_lines("git show --format="), ["+new"]);
}

#[test]
#[ignore = "needs namespaces"]
fn an_edit_of_a_file_that_two_calls_write_at_once_holds_up_the_commit() {
    for (user, exit) in [(":", 0), ("sed -i '15a mine' a", 3)] {
        let project = project_with(
            r#"if [ ${GATEFOLD_PHASE##*/} = one ]; then sed -i '1i one' a; turn; : >"$NOTES/turns/go"; until grep -q two a; do sleep 0.01; done
            else until [ -e "$NOTES/turns/go" ]; do sleep 0.01; done; echo two >>a; fi"#,
        );
        let part =
            |name: &str| format!(r#"{{ name = '{name}', run = 'sh "$NOTES/call.sh"', tools = 'write' }}"#);
        let phases = format!(
            "{{ name = 'both', shared_tree = true, parallel = [{}, {}] }}, {{ name = 'save', run = 'true', commit = true }}",
            part("one"),
            part("two")
        );
        project.play(&phases, &[user]).exits(exit);
        assert_eq!(project.shell("git grep -l mine HEAD; true"), "");
    }
}

#[test]
#[ignore = "needs namespaces"]
fn a_supervisor_that_stalls_takes_no_write_of_the_calls_for_the_users() {
    let project = project_with("turn; ls many/* | xargs -P4 -n50 sed -i s/^/x/; : >~/turns/done");
    project.shell(
        "mkdir many; for n in $(seq 1000); do echo $n >many/$n; done; git add many; git commit -qm many",
    );
    let stalls = "supervisor=$(cat .git/gatefold/calls/r/*/lock); mv ~/turns/user ~
        while [ ! -e ~/turns/done ] && kill -STOP $supervisor; do sleep 0.06; kill -CONT $supervisor; sleep 0.01; done
        mv ~/user ~/turns";
    project.play(BUILD, &[stalls]).exits(0);
    assert_eq!(project.shell("git status --short"), "");
}

#[test]
#[ignore = "needs namespaces"]
fn a_commit_waits_if_the_log_of_writes_is_incomplete() {
    for user in ["echo mine >>b", "echo private >notes", "rm b", ": >b"] {
        let project = project_with("turn");
        let user = format!("{user}; for log in .git/gatefold/calls/r/*/writes/log; do : >$log; done");
        project.play(BUILD, &[&user]).exits(3).says("an edit of yours");
        assert_eq!(project.shell("git log -1 --format=%s"), "files\n");
    }
}

#[test]
#[ignore = "needs namespaces"]
fn edits_before_and_after_a_crash_stay_the_users() {
    let project = project_with("grep -q first a && exit; sed -i '1i first' a; turn; turn");
    let running = project.start_mode(BUILD);
    project.take_turn("echo before >>b");
    project.wait_for_turn();
    running.kill();
    project.kill_supervisor();
    project.shell("echo after >>a");
    project.gatefold("resume r").exits(0);
    assert_eq!(project.changed_lines("git show --format="), ["+first"]);
}

#[test]
#[ignore = "needs namespaces"]
fn calls_at_once_do_not_take_each_other_for_the_user() {
    let project = project_with(
        "n=${GATEFOLD_PHASE##*/}; echo $n >$n; until [ -e one ] && [ -e two ]; do sleep 0.01; done; [ $n = one ] || turn",
    );
    let branch = |name: &str| format!(r#"{{ name = '{name}', run = 'sh "$NOTES/call.sh"' }}"#);
    let phases = format!(
        "{{ name = 'both', parallel = [{}, {}] }}",
        branch("one"),
        branch("two")
    );
    project
        .play(&phases, &["echo mine >~/new; mv ~/new notes"])
        .exits(0);
    assert_eq!(project.changed_lines("$GATEFOLD diff r"), ["+one", "+two"]);
}

#[test]
#[ignore = "needs namespaces"]
fn an_edit_during_a_check_is_never_learnt_as_its_output() {
    let own_files = "echo x >tmpa$$; rm tmpa$$; turn; turn";
    for [edit, undo] in [
        ["echo 2 >data", "echo 1 >data"],
        ["echo x >tmpb1c", "rm tmpb1c"],
        ["echo 2 >>data", ":"],
    ] {
        let project = project_with(own_files).after("echo 1 >data");
        project
            .play(CHECK, &[edit, undo].repeat(3))
            .exits(3)
            .says("you or another program edited files");
        // A retry does not make them the command's.
        project.gatefold("retry r");
        let running = project.start(&["resume", "r"]);
        [edit, undo, ":", ":"]
            .iter()
            .for_each(|code| project.take_turn(code));
        running.finish().exits(0);
    }
}

#[test]
#[ignore = "needs namespaces"]
fn a_check_that_generates_tracked_files_again_runs_once() {
    let project = project_with(
        "cp -r dir /tmp; rm -r dir; sleep 0.1; cp -r /tmp/dir .; mv a t.py; mv t.py a; echo >>\"$NOTES/turns/runs\"",
    );
    project.play(CHECK, &[]).exits(0);
    assert_eq!(project.note("turns/runs"), "\n");
}

#[test]
#[ignore = "needs namespaces"]
fn a_writing_commands_pass_does_not_vouch_for_an_edit_that_it_may_have_missed() {
    let project = project_with("turn");
    project
        .play(
            &CHECK.replacen(" }", ", tools = 'write' }", 1),
            &["echo broken >>a", ":"],
        )
        .exits(0);
}

#[test]
#[ignore = "needs namespaces"]
fn a_machine_that_cannot_trace_writes_runs_only_in_a_worktree() {
    let project = project_with("echo new >>a");
    forbid(libc::SYS_seccomp, libc::EBUSY);
    let mode = project.mode(&BUILD.replace(", commit = true", ""));
    project
        .run(&["run", &mode, "g", "--id=r"])
        .exits(1)
        .says("cannot see which files a call writes")
        .says("--branch");
    project.run(&["run", &mode, "g", "--id=r", "--worktree"]).exits(0);
    assert_eq!(project.changed_lines("$GATEFOLD diff r"), ["+new"]);
    assert_eq!(project.shell("git status --short"), "");
}

#[test]
#[ignore = "needs namespaces"]
fn a_change_with_an_incomplete_log_of_writes_goes_on_no_branch() {
    let project = project_with("echo new >>a; turn");
    let user = "for log in .git/gatefold/calls/r/*/writes/log; do : >$log; done";
    project
        .play(&BUILD.replace(", commit = true", ""), &[user])
        .exits(0);
    assert_eq!(project.changed_lines("$GATEFOLD diff r"), ["+new"]);
    for command in ["apply r --branch feature", "continue r more --branch feature"] {
        project.gatefold(command).exits(1).says("may have edits of yours");
    }
}

/// Shell code that adds `line` to a file, in one of the ways in which programs save.
fn insertion(random: &mut fastrand::Rng, line: &str, own_file: &str) -> String {
    let (file, after) = (
        ["a", "b", "dir/c", own_file][random.usize(..4)],
        random.u8(1..=30),
    );
    let edited = format!(
        "touch {file}; {{ head -n {after} {file}; echo {line}; tail -n +{} {file}; }}",
        after + 1
    );
    match random.u8(..3) {
        0 => format!("echo {line} >>{file}"),
        1 => format!("{edited} >.new; mv .new {file}"),
        _ => format!("{edited} >.new; cat .new >{file}; rm .new"),
    }
}

/// `FILE_SEEDS=FROM..TO` chooses the seeds.
#[test]
#[ignore = "needs namespaces"]
fn whoever_writes_when_no_line_is_lost_and_the_commit_has_only_the_calls() {
    let seeds = std::env::var("FILE_SEEDS").unwrap_or("0..8".into());
    let (from, to) = seeds.split_once("..").unwrap();
    for seed in from.parse().unwrap()..to.parse().unwrap() {
        let mut random = fastrand::Rng::with_seed(seed);
        let turns = random.usize(1..=4);
        let mut script = |who: &str| {
            Vec::from_iter((0..turns).map(|turn| insertion(&mut random, &format!("{who}-{turn}"), who)))
        };
        let (calls, users) = (script("call"), script("user"));
        let project = project_with(&format!(
            "[ -e \"$NOTES/killed\" ] && exit\n{}\nturn\nturn",
            calls.join("\nturn\n")
        ));
        let running = project.start_mode(BUILD);
        users.iter().for_each(|code| project.take_turn(code));
        let ran = if random.u8(..3) == 0 {
            project.wait_for_turn();
            running.kill();
            project.put_note("killed", "");
            std::thread::sleep(Duration::from_millis(random.u64(..100)));
            project.kill_supervisor();
            project.gatefold("resume r")
        } else {
            project.take_turn(":");
            running.finish()
        };
        let story = format!(
            "seed {seed}\n{calls:#?}\n{users:#?}\n{}{}",
            ran.stdout, ran.stderr
        );
        let lines_of = |who: &str, code: &str| {
            BTreeSet::from_iter(
                project
                    .shell(&format!("{code} | grep ^{who}-; true"))
                    .lines()
                    .map(str::to_owned),
            )
            .len()
        };
        assert_eq!(lines_of("user", "cat a b dir/c user"), turns, "{story}");
        assert_eq!(lines_of("user", "git grep -h -e - HEAD"), 0, "{story}");
        match ran.code {
            Some(0) => assert_eq!(lines_of("call", "git grep -h -e - HEAD"), turns, "{story}"),
            _ => assert_eq!(project.status()["waiting"][0]["kind"], "commit", "{story}"),
        }
    }
}

#[test]
#[ignore = "needs namespaces"]
fn afterwards_the_check_runs_confined_on_the_runs_change_alone() {
    let project = project_with(r#"! echo >"$NOTES/escaped" && grep -q new a"#);
    let build = "{ name = 'build', run = 'echo new >>a', tools = 'write' }";
    project.play(&format!("{build}, {CHECK}"), &[]).exits(0);
    project
        .gatefold("apply r --branch feature")
        .exits(0)
        .says("Running test again");
    assert_eq!(project.changed_lines("git show --format= feature"), ["+new"]);
}
