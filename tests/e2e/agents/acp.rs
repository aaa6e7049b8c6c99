//! The real programs that speak the Agent Client Protocol, against a fake model.

use rustix::process::Signal;

use super::real_agents::{play_loop, project_for, start};
use crate::fake_model::{FakeModel, Turn};
use crate::test_project::*;

fn completes_task_with_a_blocking_round(agent: &str) {
    let model = FakeModel::start(|asked| {
        if asked.prompt.contains("You are the architect") || asked.prompt.contains("You are the explorer") {
            return Turn::Say("A plan.\n\nWORKFLOW_PLAN_STATUS: ready".into());
        }
        play_loop(asked)
    });
    let project = project_for(&model);
    // Without our sandbox, only the program's permissions keep the reviewer from writing.
    project
        .run(&[
            "run",
            "task",
            "add a flag",
            "--id=r",
            "--sandbox=off",
            "--agent",
            agent,
        ])
        .exits(0);
    assert_eq!(project.read("flags.txt"), "flag\nflag\n");
    assert_eq!(project.shell("git status --short"), "?? flags.txt\n");
    assert_eq!(
        project.artifacts()["handoff.md"],
        "List the flag in flags.txt.\n\nWORKFLOW_HANDOFF_STATUS: ready"
    );
    assert!(project.tokens()[0] >= 100 * project.status()["usage"]["attempts"].as_u64().unwrap() as usize);
    // OpenCode does not count the request for a session's title.
    let is_counted = |asked: &&crate::fake_model::Asked| {
        agent != "opencode" || !asked.conversation.contains("Generate a title")
    };
    if agent != "qwen" {
        assert_eq!(
            project.tokens(),
            tokens_of(model.answered.lock().unwrap().iter().filter(is_counted).count())
        );
    }
    project.gatefold("verify r").exits(0);
}

fn goes_on_in_its_conversation_after_ctrl_c(agent: &str) {
    let model = FakeModel::start(|asked| match asked.earlier_turns {
        0 if !asked.tools.is_empty() => Turn::Shell("echo begun >>begun; tail -f /dev/null"),
        _ => Turn::Say("Went on.".into()),
    });
    let project = project_for(&model);
    let mut engine = start(&project, agent, &[]);
    eventually("the tool is seen to run", || {
        project.root.join("begun").exists() && project.status()["activity"].to_string().contains("begun")
    });
    engine.signal(Signal::INT);
    engine.finish().exits(130);
    project.gatefold("resume").exits(0);
    assert_eq!(
        (project.artifacts()["a"].as_str(), project.read("begun").as_str()),
        ("Went on.", "begun\n")
    );
}

fn pauses_on_401(agent: &str) {
    let model = FakeModel::start(|_| Turn::Refuse(401));
    let project = project_for(&model);
    start(&project, agent, &[]).finish().exits(3);
    assert_eq!(project.status()["waiting"][0]["kind"], "login");
}

#[test]
#[ignore = "needs the real programs, in a network namespace with only loopback"]
fn a_reply_that_a_program_does_not_mark_as_cut_off_is_still_asked_for_again() {
    for agent in ["opencode", "gemini"] {
        let model = FakeModel::start(|asked| match asked.earlier_turns {
            0 => Turn::Cut("Half of a"),
            _ => Turn::Say("A whole reply.".into()),
        });
        let project = project_for(&model);
        start(&project, agent, &["--sandbox=on"])
            .finish()
            .exits(0)
            .says("cut off");
        assert_eq!(
            (project.artifacts()["a"].as_str(), project.tokens()),
            ("A whole reply.", tokens_of(2))
        );
    }
}

#[test]
#[ignore = "needs the real programs, in a network namespace with only loopback"]
fn gemini_with_the_users_own_telemetry_is_asked_to_mark_the_end_of_its_reply() {
    let model = FakeModel::start(|asked| match asked.earlier_turns {
        0 => Turn::Cut("Half of a"),
        _ if asked.prompt.contains("END-OF-REPLY") => Turn::Say("A whole reply.\n\nEND-OF-REPLY\n".into()),
        _ => Turn::Refuse(400),
    });
    let mut project = project_for(&model);
    let own = project.notes.join("telemetry.log");
    project.environment.extend([
        ("GEMINI_TELEMETRY_ENABLED", "true".into()),
        ("GEMINI_TELEMETRY_OUTFILE", own.display().to_string()),
    ]);
    start(&project, "gemini", &["--sandbox=off"])
        .finish()
        .exits(0)
        .says("cut off");
    assert_eq!(project.artifacts()["a"], "A whole reply.");
    assert!(project.note("telemetry.log").contains("api_response"));
}

#[test]
#[ignore = "needs the real programs, in a network namespace with only loopback"]
fn a_reply_of_opencode_does_not_count_if_its_export_fails() {
    let model = FakeModel::start(|_| Turn::Cut("Half of a"));
    let mut project = project_for(&model);
    project.put_note(
        "bin/opencode",
        "#!/bin/sh\n[ $1 != export ] && PATH=${PATH#*:} exec opencode \"$@\"",
    );
    project.shell("chmod +x ~/bin/opencode");
    let path = format!("{}/bin:{}", project.notes.display(), project.environment["PATH"]);
    project.environment.insert("PATH", path);
    let mode = project.mode("{ name = 'a', agent = 'x', prompt = 'p', attempts = 1 }");
    project
        .run(&["run", &mode, "g", "--id=r", "--agent=opencode"])
        .exits(3)
        .says("may have been cut off");
    assert_eq!(project.status()["usage"]["attempts_without_usage"], 1);
}

macro_rules! for_each_program {
    ($($program:ident)*) => {$(
        mod $program {
            for_each_program!($program; completes_task_with_a_blocking_round goes_on_in_its_conversation_after_ctrl_c pauses_on_401);
        }
    )*};
    ($program:ident; $($check:ident)*) => {$(
        #[test]
        #[ignore = "needs the real program, in a network namespace with only loopback"]
        fn $check() {
            super::$check(stringify!($program));
        }
    )*};
}

for_each_program!(opencode qwen copilot);
