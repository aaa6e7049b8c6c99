//! `manager`, and the budgets that it keeps to.

use super::scripted;

const START: &str = "normalise plans score";
/// One step that never passes: its work, two repairs, a search and a new plan, each verified.
const STUCK: &str = "work verify repair verify repair verify search work verify replan work verify";

fn failing(times: usize) -> String {
    vec!["NEEDS_WORK"; times].join(" ")
}

fn steps(branch: &str, phases: &str) -> String {
    phases
        .split(' ')
        .map(|phase| format!("{branch}-step-{phase}"))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn it_follows_the_primary_plan_one_verified_step_at_a_time() {
    let project = scripted(&[]);
    project.begin("manager", &[]).finish().exits(0);
    assert_eq!(
        project.order(),
        format!("{START} {} report", steps("primary", "work verify work verify"))
    );
    project.was_shown(
        "score-1",
        &["the normal task", "slow one", "quick two"],
        &["the raw goal"],
    );
    project.was_shown(
        "primary-step-work-1",
        &["quick one", "the normal task"],
        &["quick two", "slow"],
    );
    project.was_shown(
        "primary-step-work-2",
        &["quick two", "primary-step-work says 1"],
        &["You are the critic"],
    );
    project.was_shown(
        "primary-step-verify-2",
        &["primary-step-verify says 1", "primary-step-work says 2"],
        &["You are the worker"],
    );
    project.was_shown(
        "report-1",
        &["Step 2 has passed: quick two\nprimary-step-work says 2"],
        &["slow"],
    );
    project.ends("completed", Some("done"));
}

#[test]
fn each_step_has_its_own_two_repairs() {
    let project = scripted(&[("critic", &format!("{0} PASS {0}", failing(2)))]);
    project.begin("manager", &[]).finish().exits(0);
    let step = steps("primary", "work verify repair verify repair verify");
    assert_eq!(project.order(), format!("{START} {step} {step} report"));
}

#[test]
fn it_repairs_searches_replans_and_then_switches_to_a_branch_with_its_own_conversations() {
    let project = scripted(&[("critic", &failing(5))]);
    project.begin("manager", &[]).finish().exits(0);
    assert_eq!(
        project.order(),
        format!(
            "{START} {} {} report",
            steps("primary", STUCK),
            steps("fallback", "work verify")
        )
    );
    project.was_shown(
        "primary-step-repair-1",
        &["primary-step-verify judges 1"],
        &["<findings>"],
    );
    project.was_shown(
        "primary-step-search-1",
        &["quick one", "judges 3"],
        &["<conversation>"],
    );
    project.was_shown(
        "primary-step-work-2",
        &["primary-step-search says"],
        &["replan says"],
    );
    project.was_shown(
        "primary-step-verify-5",
        &["<step>\nprimary-step-replan says"],
        &[],
    );
    project.was_shown(
        "fallback-step-work-1",
        &["slow one", "given up"],
        &["<conversation>", "primary-step-work"],
    );
    project.was_shown("fallback-step-verify-1", &["slow one"], &["primary"]);
    project.ends("completed", Some("done"));
}

#[test]
fn it_runs_out_of_budget_with_its_counts_intact_after_a_kill() {
    let project = scripted(&[("critic", &failing(10))]);
    project.put_note("hold", "fallback-step-repair 2");
    let engine = project.begin("manager", &[]);
    project.held();
    engine.kill();
    assert_eq!(project.status()["rounds"]["fallback/step/repair"], 1);
    project.release();
    project
        .gatefold("resume")
        .exits(3)
        .says("fallback has used its 1 round");
    assert_eq!(
        project.order(),
        format!("{START} {} {}", steps("primary", STUCK), steps("fallback", STUCK))
    );
    let rounds = project.status()["rounds"].clone();
    assert_eq!(
        ["repair", "search", "replan"].map(|phase| rounds[format!("fallback/step/{phase}")].clone()),
        [2, 1, 1]
    );
    project.ends("waiting", None);

    project.gatefold("extend r --rounds 1").exits(0);
    project.gatefold("resume").exits(0);
}

#[test]
fn whoever_is_blocked_asks_the_user_and_there_is_one_broad_search_at_most() {
    let project = scripted(&[
        ("manager", "BLOCKED NEEDS_SEARCH NEEDS_SEARCH"),
        ("score", "BLOCKED"),
        ("critic", "BLOCKED"),
    ]);
    project.begin("manager", &[]).finish().exits(3).says("How big?");
    for (answer, next_question) in [("huge!", "Which one?"), ("quick!", "Red or blue?")] {
        project.run(&["answer", "r", answer]).exits(0);
        project.gatefold("resume").exits(3).says(next_question);
    }
    project.gatefold("answer r red!").exits(0);
    project.gatefold("resume").exits(0);
    assert!(
        project
            .order()
            .starts_with(&format!("normalise normalise search plans score {START} primary"))
    );
    project.was_shown("normalise-3", &["huge!", "quick!"], &[]);
    project.was_shown("plans-2", &["search says 1"], &[]);
    project.was_shown("primary-step-work-2", &["red!", "quick one"], &[]);
}

#[test]
fn plans_that_cannot_be_chosen_from_go_back_three_times_at_most() {
    let project = scripted(&[("score", "PASS:unknown NEEDS_WORK NEEDS_WORK")]);
    project
        .begin("manager", &[])
        .finish()
        .exits(3)
        .says("the gate's veto holds")
        .says("score has used its 3 rounds");
    assert_eq!(project.order(), format!("{START} score plans score"));
    project.was_shown("score-2", &["two different plans"], &[]);
    project.was_shown("plans-2", &["score says 2"], &[]);
}
