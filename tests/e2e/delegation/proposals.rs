//! What a role puts before a person: a plan, a credential and a schedule.

use std::os::unix::fs::PermissionsExt;

use super::installing::{MANIFEST, PROMOTERS};
use super::invoking::team_with;
use super::{TEAM, playing};
use crate::test_project::{GATEFOLD, TestProject, eventually, files_under};

pub(super) const KEY: &str = "correct-horse-9000";

impl TestProject {
    pub(super) fn store_credential(&self, name: &str, value: &str) {
        self.feed(GATEFOLD, &["credentials", "set", name], format!("{value}\r\n"))
            .finish()
            .exits(0);
    }

    /// Searches the project, with its store, and the home folder apart from the credential's own file.
    pub(super) fn assert_no_file_has_the_key(&self) {
        let files = [files_under(&self.root), files_under(&self.notes)].concat();
        let has_key = |file: &&std::path::PathBuf| {
            std::fs::read(file).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(KEY))
        };
        let found = Vec::from_iter(files.iter().filter(has_key));
        assert!(
            matches!(&found[..], [own] if own.metadata().unwrap().permissions().mode() & 0o777 == 0o600),
            "{found:?}"
        );
    }
}

#[test]
fn costly_work_waits_for_a_plan_that_the_person_may_edit() {
    let project = playing(
        r#"boss() { case $(turn) in
            1) spawn early writer go; spawn it reader look; use busy plan_propose '{"plan": "Wait."}'; touch ~/release ;;
            2) use first plan_propose '{"plan": "Drop every table."}' ;;
            3) spawn rejected writer go; use second plan_propose '{"plan": "Drop the old tables."}' ;;
            4) use state workflow_state; spawn approved writer go ;;
        esac; echo ok; }
        reader() { until_note release; echo ok; }"#,
    );
    project.put_note(
        "team.toml",
        &TEAM.replace(r#""writer", tools"#, r#""writer", needs_plan = true, tools"#),
    );
    project.run_team().exits(3).says("Drop every table.");
    project.was_denied("early", "plan_required", "plan_propose");
    project.was_denied("busy", "tasks_under_way", "End your turn");
    project.gatefold("reject r --reason no").exits(0);
    project.gatefold("resume r").exits(3).says("plans/t3.md");
    project.was_denied("rejected", "plan_required", "");
    project.write(
        ".gatefold/runs/r/plans/t3.md",
        "Back up, then drop the old tables.",
    );
    project.gatefold("approve r").exits(0).says("Your edit");
    project.gatefold("resume r").exits(0);
    assert_eq!(
        project.answer("state")["completed_tasks"][2]["approved_plan"],
        "Back up, then drop the old tables."
    );
    assert_eq!(project.calls_by("writer"), 1);
    project.gatefold("verify r").exits(0);
}

#[test]
fn an_agent_cannot_pass_its_edit_of_a_plan_off_as_the_persons() {
    let project = playing(
        r#"boss() {
            use it plan_propose '{"plan": "Do little."}'
            file=$GATEFOLD_ARTIFACTS/plans/t1.md
            until [ -e $file ]; do sleep 0.05; done
            echo 'Do anything.' >$file; touch -t 209901010000 $file; echo ok
        }"#,
    );
    project.run_team().exits(3);
    project.gatefold("approve r").exits(0);
    project.gatefold("show r plans/t1.md").says("Do little.");
}

#[test]
fn a_credential_is_given_outside_the_conversation() {
    let project = team_with(
        "services = ['shop']",
        r#"boss() {
            use other credential_check '{"service": "bank"}'; use odd credential_check '{"service": "../shop"}'
            use asked$(turn) credential_setup '{"service": "Shop", "label": "work", "reason": "To order.", "steps": ["Sign in"]}'
            use check$(turn) credential_check '{"service": "shop", "label": "work"}'; env; echo ok
        }"#,
    );
    project
        .run_team()
        .exits(3)
        .says("gatefold credentials set shop/work")
        .says("1. Sign in");
    project.was_denied("other", "capability_missing", "services: bank");
    project.was_denied("odd", "invalid_input", "cannot name a service");
    project.gatefold("approve r").exits(1).says("has no value yet");
    project
        .feed(GATEFOLD, &["credentials", "set", "shop/work"], "abc")
        .finish()
        .exits(2)
        .says("too short");
    project.store_credential("shop/work", KEY);
    project.gatefold(&format!("approve r --reason {KEY}")).exits(0);
    project.gatefold("resume r").exits(0);
    assert_eq!(
        ["check1", "asked2", "check2"].map(|name| project.answer(name)["status"].clone()),
        ["missing", "stored", "stored"]
    );
    project.assert_no_file_has_the_key();
    project.gatefold("verify r").exits(0);
    project.gatefold("credentials remove shop/work").exits(0);
    assert_eq!(project.gatefold("credentials list").stdout, "");
}

#[test]
fn a_script_gets_the_credentials_that_it_declares_and_no_others() {
    let mut project = playing(PROMOTERS);
    project.environment.insert("OTHER_SETTING", "inherited".into());
    project.store_credential("bank", "another-value-1");
    project.store_credential("shop", KEY);
    let manifest = MANIFEST.replace(
        "io:",
        "capabilities: [{type: CredentialAccess, services: [shop]}]\nio:",
    );
    let script = "#!/bin/sh\necho \"{\\\"twice\\\": \\\"$GATEFOLD_CREDENTIAL_SHOP|$GATEFOLD_CREDENTIAL_BANK|$OTHER_SETTING\\\"}\"";
    project.install("first", &manifest, script);
    let run = || project.run(&["agents", "run", "doubler", r#"{"n": 1}"#]);
    assert_eq!(run().exits(0).json()["twice"], "[secret shop]||");
    project.assert_no_file_has_the_key();
    project.gatefold("credentials remove shop").exits(0);
    run().exits(3).says("gatefold credentials set shop");
}

#[test]
fn a_schedule_runs_an_installed_agent_once_a_person_has_approved_it() {
    let project = team_with(
        "schedules = ['doubler']",
        r#"ask() { use $1 scheduler_cron_create "{\"agent_id\": \"$2\", \"cron\": \"$3\", \"message\": $4, \"reason\": \"Daily.\"}"; }
        boss() {
            [ $(turn) != 1 ] || {
                ask unknown nobody '* * * * *' 1; ask times doubler soon '{"n": 1}'; ask message doubler '* * * * *' '{}'
                ask good doubler '* * * * * *' '{"n": 5}'; ask twice doubler '* * * * * *' '{"n": 5}'
            }; echo ok
        }"#,
    );
    project
        .run_team()
        .exits(3)
        .says("Run the agent doubler at the times");
    project.was_denied("unknown", "not_found", "nobody");
    project.was_denied("times", "invalid_input", "not a schedule");
    project.was_denied("message", "invalid_input", "does not fit");
    assert_eq!(
        (
            &project.answer("twice")["status"],
            project.gatefold("schedule list").stdout
        ),
        (&"coalesced".into(), String::new())
    );
    project.gatefold("approve r").exits(0);
    project.gatefold("resume r").exits(0);
    project.gatefold("verify r").exits(0);

    let worker = project.start(&["worker"]);
    eventually("a scheduled run has completed", || {
        let runs = project.gatefold("runs --json").json();
        let mut scheduled = runs
            .as_array()
            .unwrap()
            .iter()
            .filter(|run| run["mode"] == "doubler" && run["status"] == "completed");
        scheduled.any(|run| {
            project
                .run(&["show", run["run"].as_str().unwrap(), "reply"])
                .stdout
                .contains("10")
        })
    });
    worker.kill();
    project.gatefold("agents remove doubler").exits(0);
    assert_eq!(project.gatefold("schedule list").stdout, "");
}

#[test]
fn a_schedule_needs_the_capability() {
    let ask = r#"boss() { use it scheduler_cron_create '{"agent_id": "doubler", "cron": "* * * * *", "message": {"n": 1}, "reason": "r"}'; echo ok; }"#;
    let project = team_with("agents = ['*']", ask);
    project.run_team().exits(0);
    project.was_denied("it", "capability_missing", "schedules: doubler");
}
