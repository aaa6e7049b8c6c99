//! Snapshots of what the commands print. After a deliberate change, run the tests with `INSTA_UPDATE=always`.

use crate::test_project::*;

/// What differs from one run to the next.
const FILTERS: [(&str, &str); 6] = [
    (r"\d{4}-\d\d-\d\d", "[date]"),
    (r"\d\d:\d\d:\d\d(\.\d+)?", "[time]"),
    (r"\b\d+(\.\d)?s\b", "[duration]"),
    (r"\b[0-9a-f]{64}\b", "[hash]"),
    (r"\b(tree|snapshot) [0-9a-f]{8,}", "$1 [id]"),
    (r"r-(apply|delete)-\w{6}", "r-$1-[random]"),
];

/// Runs the command lines in turn, and compares all that they print with the snapshot `name`.
#[track_caller]
fn check_session(name: &str, project: &TestProject, lines: &[&str]) {
    project.settings("agent = 'script'\nagents.script.command = 'sh \"$NOTES/agent.sh\"'");
    let mut session = String::new();
    for line in lines {
        let Finished { code, stdout, stderr } = project.gatefold(line);
        session += &format!("$ gatefold {line}\n{stdout}");
        session.extend(stderr.lines().map(|line| format!("stderr: {line}\n")));
        session += &format!("[exit {}]\n\n", code.unwrap());
    }
    let session = session.replace(&*project.root.parent().unwrap().to_string_lossy(), "");
    insta::with_settings!({ filters => FILTERS, omit_expression => true, prepend_module_to_snapshot => false }, {
        insta::assert_snapshot!(name, session);
    });
}

#[test]
fn a_run_that_pauses_and_goes_on() {
    let lines = [
        "run task goal --id=r --input=rounds=1 --worktree",
        "status r",
        "runs",
        "why r",
        "tell r hurry",
        "extend r --rounds 1",
        "resume r",
        "log r",
        "diff r --stat",
        "verify r",
        "whatif r --input=rounds=3",
        "fork r --at 10 --id f",
        "cancel f",
        "apply r",
        "delete r",
    ];
    check_session("run", &TestProject::new(), &lines);
}

#[test]
fn each_kind_of_response() {
    let project = TestProject::new();
    project.mode("{ name = 'ask', ask = 'Which?' }, { name = 'try', run = 'false' }, { name = 'ok', approve = 'Ship?' }");
    let lines = [
        "run ../notes/m.toml goal --id=r --store=../other",
        "approve r --store=../other",
        "answer r this --store=../other",
        "resume r --store=../other",
        "settle r --outcome pass --reason flaky --store=../other",
        "resume r --store=../other",
        "approve r --store=../other",
        "approve r --store=../other",
        "resume r --store=../other",
        "run loop goal --id=r --store=../other",
    ];
    check_session("responses", &project, &lines);
}

#[test]
fn mistakes() {
    let project = TestProject::new();
    project.mode("{ name = 'a', run = 'true', on.fail = 'nowhere' }");
    let lines = [
        "status",
        "status r",
        "run tusk goal",
        "run ../notes/m.toml goal",
        "run task goal --input=round=1",
        "run task goal --agent=cloud",
        "run task goal --secret=UNSET",
        "run task goal --store=mysql://db",
        "import README",
        "reject r",
    ];
    check_session("mistakes", &project, &lines);
}

#[test]
fn help() {
    check_session(
        "help",
        &TestProject::new(),
        &["--help", "run --help", "resume --help", "apply --help", "modes"],
    );
}
