//! From a folder to an installed agent, and back.

use std::time::Duration;

use super::playing;
use crate::durability::crashes::kill_at;
use crate::test_project::{AGENT, Finished, TestProject};

pub(super) const PROMOTERS: &str = "coder() { echo CODER_STATUS: ready; }
auditor() { verdict pass; }
static_evaluator() { verdict pass; }
";

pub(super) const MANIFEST: &str = "---
name: Doubler
description: Doubles whole numbers.
script_entry: main.sh
io:
  accepts: {type: object, required: [n]}
  returns: {required: [twice]}
  example: {n: 1}
---
";

pub(super) const SCRIPT: &str = "#!/bin/sh\necho \"{\\\"twice\\\": $(($(tr -dc 0-9) * 2))}\"\n";

fn promotion(id: &str) -> [&str; 8] {
    [
        "run",
        "promotion",
        "g",
        "--input=agent=draft",
        "--input=smoke=",
        AGENT,
        "--id",
        id,
    ]
}

impl TestProject {
    pub(super) fn draft(&self, manifest: &str, script: &str) {
        self.write("draft/SKILL.md", manifest);
        self.write("draft/main.sh", script);
    }

    fn promote_draft(&self, id: &str) -> Finished {
        self.run(&promotion(id))
    }

    pub(super) fn install(&self, id: &str, manifest: &str, script: &str) {
        self.draft(manifest, script);
        self.promote_draft(id).exits(3);
        self.gatefold(&format!("approve {id}")).exits(0);
        self.gatefold(&format!("resume {id}")).exits(0);
    }

    pub(super) fn registry_events(&self) -> usize {
        self.gatefold("agents log").exits(0).stdout.lines().count()
    }

    fn doubles(&self) -> Finished {
        self.run(&["agents", "run", "doubler", r#"{"n": 21}"#])
    }
}

#[test]
fn an_agent_is_installed_only_after_a_person_has_seen_what_it_asks_for() {
    let project = playing(PROMOTERS);
    let asks = "capabilities: [{type: NetworkAccess, hosts: [api.example.com]}, {type: WriteAccess, scopes: [~/out]}]\nio:";
    let script = format!("{SCRIPT}echo ran >>\"$HOME/ran\"\n");
    project.draft(
        &format!("\u{feff}{}", MANIFEST.replace("io:", asks).replace('\n', "\r\n")),
        &script,
    );
    project
        .promote_draft("r")
        .exits(3)
        .says("hosts: api.example.com")
        .says("\"~/out\", OUTSIDE the project");
    project.was_shown("auditor", &["hosts: api.example.com"], &[]);
    assert_eq!((project.note("ran").as_str(), project.registry_events()), ("", 0));

    // The approval is for the files that were shown.
    project.write("draft/main.sh", &format!("{script}# changed\n"));
    project.gatefold("approve r --as Ada").exits(0);
    project.gatefold("resume r").exits(3);
    assert_eq!(
        (project.note("ran").as_str(), project.calls_by("auditor")),
        ("", 2)
    );
    project.gatefold("approve r --as Bo").exits(0);
    project.gatefold("resume r").exits(0);

    project
        .gatefold("agents show doubler")
        .exits(0)
        .says("installed")
        .says("approved by Bo");
    project
        .gatefold("agents show doubler main.sh")
        .exits(0)
        .says("# changed");
    project.gatefold("verify r").exits(0);
    project
        .gatefold("whatif r --input rounds=4")
        .exits(0)
        .says("the same");
    assert_eq!(
        project.gatefold("runs --json").json().as_array().unwrap().len(),
        1
    );
    project.gatefold("status").exits(0).says("Run r ");
    project.gatefold("delete gatefold:registry").exits(1);
    project.gatefold("delete r").exits(0);
    project.gatefold("gc").exits(0);
    project.shell("rm -r draft");
    assert_eq!(project.doubles().exits(0).stdout, "{\"twice\": 42}\n");
}

#[test]
fn a_faulty_manifest_goes_back_to_the_coder_and_a_failed_smoke_test_installs_nothing() {
    let with = |line: &str| MANIFEST.replace("io:", &format!("{line}\nio:"));
    let prompt = with("capabilities: [{type: CredentialAccess, services: [a]}]")
        .replace("script_entry: main.sh\n", "")
        + "Be kind.";
    for (manifest, script, why) in [
        (
            with("capabilities: [{type: NetworkAccess, hosts: ['*']}]"),
            SCRIPT,
            "too wide",
        ),
        (
            with("capabilities: [{type: AgentSpawn}]"),
            SCRIPT,
            "cannot have the capability",
        ),
        (
            with("capabilities: [{type: WriteAccess, scopes: [../up]}]"),
            SCRIPT,
            "not a path",
        ),
        (prompt, SCRIPT, "a model would see"),
        (MANIFEST.replace("{n: 1}", "{}"), SCRIPT, "io.example"),
        (MANIFEST.replace("Doubler", "a b"), SCRIPT, "its `name`"),
        (MANIFEST.into(), "#!/bin/sh\r\n", "Windows line ends"),
        (MANIFEST.into(), "#!/bin/sh\necho broken >&2; exit 1", "broken"),
        (MANIFEST.into(), "#!/bin/sh\necho '{}'", "twice"),
    ] {
        let project = playing(PROMOTERS);
        project.draft(&manifest, script);
        if project
            .promote_draft("r")
            .exits(3)
            .stdout
            .contains("asks for approval")
        {
            project.gatefold("approve r").exits(0);
            project.gatefold("resume r").exits(3);
        }
        project.was_shown("coder", &[why], &[]);
        assert_eq!(project.registry_events(), 0, "{why}");
    }
}

#[test]
fn no_mode_can_install_without_the_evidence() {
    let project = playing(PROMOTERS);
    project
        .gatefold("check factory --input rounds=1")
        .exits(0)
        .says("no agent is installed without");
    let mode = project.gatefold("modes promotion").stdout;
    let (install, trial) = (
        r#"["tests", "reviews", "operator", "trial"]"#,
        "\"write\"\nrequires = [\"tests\", \"reviews\", \"operator\"]",
    );
    for (required, instead, missing) in [
        (install, r#"["reviews", "trial"]"#, "an `approve` phase"),
        (install, r#"["reviews", "operator", "trial?"]"#, "its smoke test"),
        (install, r#"["tests", "operator", "trial"]"#, "a review"),
        (trial, "\"write\"", "an `approve` phase"),
    ] {
        project.write("mine.toml", &mode.replace(required, instead));
        project.gatefold("modes mine.toml").exits(2).says(missing);
    }
}

#[test]
fn a_person_rolls_back_and_removes() {
    let project = playing(PROMOTERS);
    project
        .gatefold("agents run doubler")
        .exits(1)
        .says("no agent has been installed");
    project.install("one", MANIFEST, SCRIPT);
    project
        .gatefold("agents rollback doubler")
        .exits(1)
        .says("before this one");
    project.install("two", MANIFEST, &SCRIPT.replace("* 2", "* 3"));
    project.doubles().says("63");
    project.gatefold("agents rollback Doubler").exits(0);
    project.doubles().says("42");
    project
        .run(&["agents", "run", "doubler", "{}"])
        .exits(2)
        .says("does not fit");
    project
        .run(&[
            "schedule",
            "add",
            "mine",
            "0 2 * * *",
            "--",
            "agent:doubler",
            r#"{"n": 1}"#,
        ])
        .exits(0);
    project
        .gatefold("agents remove doubler")
        .exits(0)
        .says("schedule mine still names it");
    project.doubles().exits(1).says("not installed");
    project.gatefold("agents rollback doubler").exits(0);
    project.doubles().says("42");
    project
        .gatefold("agents log")
        .says("doubler is removed, with the schedules that roles asked for (by tester)");
}

#[test]
fn a_revision_replaces_only_the_one_that_the_person_was_told_of() {
    let project = playing(PROMOTERS);
    project.install("old", MANIFEST, SCRIPT);
    project.draft(MANIFEST, &SCRIPT.replace("* 2", "* 4"));
    project
        .promote_draft("slow")
        .exits(3)
        .says("REPLACES the installed agent");
    project.gatefold("approve slow").exits(0);
    project.install("new", MANIFEST, &SCRIPT.replace("* 2", "* 3"));

    let log = project.gatefold("log old").stdout;
    let told = log
        .lines()
        .find(|line| line.contains("tells the registry"))
        .unwrap();
    let event = told.split_whitespace().next().unwrap();
    project
        .gatefold(&format!("fork old --at {event} --id fork"))
        .exits(0);
    project.gatefold("resume fork").exits(0);
    project.doubles().says("63");

    project.draft(MANIFEST, &SCRIPT.replace("* 2", "* 4"));
    project
        .gatefold("resume slow")
        .exits(3)
        .says("after the approval");
    project.doubles().says("63");
    project.gatefold("approve slow").exits(0);
    project.gatefold("resume slow").exits(0);
    project.doubles().says("84");
    project.gatefold("verify slow").exits(0);
}

#[test]
fn a_hidden_file_is_not_left_out_in_silence() {
    let project = playing(PROMOTERS);
    project.draft(MANIFEST, SCRIPT);
    project.write("draft/.mode", "dry");
    project.promote_draft("r").exits(3).says(r#"".mode" is hidden"#);
}

#[test]
fn a_kill_at_any_step_installs_once() {
    let mut random = fastrand::Rng::with_seed(23);
    let mut kills = 0;
    while kills < 40 {
        let project = playing(PROMOTERS);
        project.draft(MANIFEST, &format!("{SCRIPT}echo ran >>\"$HOME/ran\"\n"));
        project.promote_draft("r").exits(3);
        project.gatefold("approve r").exits(0);
        for lines in 0.. {
            if kill_at(
                &project,
                &["resume", "r"],
                lines,
                Duration::from_micros(random.u64(..3_000)),
            )
            .is_none()
            {
                break;
            }
            kills += 1;
        }
        assert_eq!(
            (project.status()["status"].as_str(), project.registry_events()),
            (Some("completed"), 1)
        );
        assert_eq!(project.note("ran"), "ran\n");
        project.gatefold("verify r").exits(0);
    }
}

mod postgres {
    use super::*;

    #[test]
    #[ignore = "needs PostgreSQL; .ci/run installs it"]
    fn an_agent_that_one_machine_has_installed_runs_on_another() {
        let server = gatefold_test_support::postgres::Server::start();
        let [one, two] = ["one", "two"].map(|machine| {
            let mut project = playing(PROMOTERS);
            project.environment.extend([
                ("GATEFOLD_STORE", server.url("")),
                ("GATEFOLD_MACHINE", machine.into()),
            ]);
            project
        });
        one.install("r", MANIFEST, SCRIPT);
        two.doubles().exits(0).says("42");
        two.gatefold("agents remove doubler").exits(0);
        one.doubles().exits(1);
        assert_eq!(
            (
                one.registry_events(),
                one.gatefold("runs --json").json().as_array().unwrap().len()
            ),
            (2, 2)
        );
    }
}
