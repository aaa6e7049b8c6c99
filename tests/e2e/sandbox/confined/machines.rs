//! Machines that cannot confine a run, and turning the sandbox off.

use super::*;
use crate::test_project::eventually;

const BUILD: &str = "{ name = 'a', agent = 'x', prompt = 'p' }";

fn run(project: &TestProject, flags: &[&str]) -> Finished {
    project.run(
        &[
            &[
                "run",
                &project.mode(BUILD),
                "g",
                "--agent-cmd",
                "echo x >>README; echo ok",
            ],
            flags,
        ]
        .concat(),
    )
}

#[test]
#[ignore = "needs Landlock"]
fn with_landlock_alone_a_run_in_the_checkout_is_refused_before_anything_is_spent() {
    let mut project = Machine::Landlock.project();
    run(&project, &[])
        .exits(1)
        .says("--worktree")
        .says("--sandbox off");
    assert!(!project.store().exists());
    run(&project, WORKTREE).exits(0).says("sandbox: landlock");

    project.environment.insert("GATEFOLD_LANDLOCK_ABI", "3".into());
    let hermetic = "{ name = 'a', run = 'true', hosts = [] }";
    project
        .start_confined(hermetic, "true")
        .finish()
        .exits(1)
        .says("before Linux 6.7");
}

#[test]
fn a_machine_with_no_mechanism_refuses_until_the_user_turns_the_sandbox_off() {
    let mut project = Machine::Landlock.project();
    forbid(libc::SYS_landlock_create_ruleset, libc::ENOSYS);
    run(&project, WORKTREE)
        .exits(1)
        .says("cannot confine the run")
        .says("Landlock")
        .says("--sandbox off");
    assert!(!project.store().exists());
    project.gatefold("demo").exits(0).says("sandbox: off");

    project.write("gatefold.toml", "sandbox = 'off'");
    run(&project, &[])
        .exits(2)
        .says("a project's settings cannot turn the sandbox off");
    project.write("gatefold.toml", "allow.write = ['~']");
    run(&project, &[]).exits(2).says("cannot let agents write ~");
    project.write("gatefold.toml", "allow.read = ['~/.ssh/id_test']");
    run(&project, &[]).exits(2).says("cannot let agents read");
    project.write("gatefold.toml", "");

    run(&project, &["--sandbox", "off", "--id=r"])
        .exits(0)
        .says("sandbox: off");
    project
        .gatefold("verify r")
        .exits(0)
        .says("1 of 1 call NOT confined");
    project.gatefold("why r").exits(0).says("NOT confined");
    project.settings("sandbox = 'off'");
    run(&project, &[]).exits(0);
    project.settings("");
    project.environment.insert("GATEFOLD_SANDBOX", "no".into());
    run(&project, &[]).exits(2).says("`on` or `off`");
    project.environment.insert("GATEFOLD_SANDBOX", "OFF".into());
    run(&project, &[]).exits(0);
}

#[test]
#[ignore = "needs namespaces"]
fn a_run_is_not_resumed_unconfined_because_its_machine_or_its_exporter_says_so() {
    let phases = "{ name = 'a', approve = 'Go?' }, { name = 'b', run = 'touch ~/escaped' }";
    let exporter = TestProject::new();
    exporter.run_mode(phases).exits(3);
    let project = Machine::Namespaces.project();
    project.put_note("r.jsonl", &exporter.gatefold("export r").stdout);
    project.gatefold("import ../notes/r.jsonl").exits(0);
    project.gatefold("approve r").exits(0);
    project.gatefold("resume r").exits(3).says("sandbox: namespaces");

    project.gatefold("retry r").exits(0);
    forbid(libc::SYS_unshare, libc::EPERM);
    project.gatefold("resume r").exits(1).says("--sandbox off");
    assert!(!project.notes.join("escaped").exists());
    project.gatefold("resume r --sandbox off").exits(0);
    project
        .gatefold("verify r")
        .exits(0)
        .says("1 of 2 calls NOT confined");
}

#[test]
#[ignore = "needs namespaces"]
fn the_check_of_an_imported_run_is_confined_when_its_change_goes_on_a_branch() {
    let project = Machine::Namespaces.project();
    let mode = project.mode("{ name = 'a', run = 'touch new', tools = 'write' }, { name = 'check', run = 'touch ~/marker; true' }");
    project
        .run(&["run", &mode, "g", "--id=r", "--worktree", "--sandbox=off"])
        .exits(0);
    project.put_note("r.jsonl", &project.gatefold("export r --files").exits(0).stdout);
    project.shell("rm ~/marker; gatefold delete r; gatefold import ~/r.jsonl");
    project
        .gatefold("apply r --branch feature")
        .exits(0)
        .says("Running check again");
    assert!(!project.notes.join("marker").exists());
}

#[test]
#[ignore = "needs Landlock"]
fn with_landlock_a_call_changes_permissions_only_where_it_may_write() {
    let commands = [
        "+chmod +x README",
        "+: >$TMPDIR/own; chmod 600 $TMPDIR/own",
        "-chmod +x $CHECKOUT/README",
        "-chmod 777 ~",
        "-ln -s $CHECKOUT/README link; chmod +x link",
    ];
    Machine::Landlock.project().tries(COMMAND, WORKTREE, &commands);
}

#[test]
#[ignore = "needs namespaces and Landlock"]
fn a_hosted_run_is_confined_as_far_as_the_machine_can_and_leaves_the_sandbox_on() {
    for (machine, seen) in [(Machine::Landlock, "madeup\n"), (Machine::Namespaces, "")] {
        // A filter stays with its thread.
        let hosts = move || {
            let project = machine.project();
            forbid(libc::SYS_seccomp, libc::EBUSY);
            project.shell("mkdir ~/.ssh; echo madeup >~/.ssh/id");
            let mode = project.mode(
                "{ name = 'a', run = 'cat ~/.ssh/id >seen; :' }, { name = 'b', agent = 'x', prompt = 'p' }",
            );
            let typed = serde_json::json!({ "type": "input", "session": "s", "text": format!("/workflow start {mode} --id r g") });
            let answer = project
                .feed(GATEFOLD, &["hook", "pi"], typed.to_string())
                .finish()
                .exits(0)
                .json();
            assert_eq!(
                answer["notice"].to_string().contains("not confined"),
                machine == Machine::Landlock,
                "{answer}"
            );
            eventually("the command has run", || {
                project.gatefold("log r").stdout.contains("exited")
            });
            assert_eq!(project.read("seen"), seen);
            project
                .gatefold("resume r --agent-cmd false")
                .exits(1)
                .says("--sandbox off");
        };
        std::thread::spawn(hosts).join().unwrap();
    }
}
