use gatefold_core::{Budget, Committed, Failure, Observation, Refusal, Resource, Response, Usage, Want};

use crate::scenario::{Scenario, decision, settle};

const LOOP: &str = r#"
    { name = "build", agent = "b", prompt = "{{ feedback }}" },
    { name = "test", run = "x", on.fail = "build", max_rounds = 9 },
"#;

fn raise(more: &str) -> Observation {
    Observation::BudgetRaised {
        by: "someone".into(),
        more: more.parse().unwrap(),
    }
}

#[test]
fn a_budget_reads_as_people_write_it() {
    let budget: Budget = "usd=$2.50, tokens=1.5M,time=90M".parse().unwrap();
    assert_eq!(
        Resource::ALL.map(|resource| budget.get(resource)),
        [Some(2_500_000), Some(1_500_000), Some(5_400_000)]
    );
    assert_eq!(budget.to_string().parse(), Ok(budget));
    for wrong in [
        "usd=0",
        "usd=-1",
        "usd=NaN",
        "usd",
        "tokens=é",
        "time=8",
        "dollars=5",
        "",
    ] {
        assert!(wrong.parse::<Budget>().is_err(), "{wrong}");
    }
}

#[test]
fn failed_attempts_spend_money_and_only_agents_wait_for_more() {
    let mut run = Scenario::with_budget(&[("main", LOOP)], "usd = '5'");
    run.usage = Some(Usage::default().costing(4_000_000));
    run.fail(Failure::Error).wait(1);
    assert_eq!(run.state.budget_left().to_string(), "usd=1");
    run.reply("built").is("calls test").exit(1).is("budget at build");
    assert_eq!(run.tell(&raise("time=1h")), Err(Refusal::NotLimited("time")));
    run.observe(&raise("usd=3")).unwrap();
    run.is("budget at build").observe(&raise("usd=0.5")).unwrap();
    assert_eq!(run.is("calls build").prompt(), "output of exit 1");
}

#[test]
fn only_time_in_calls_counts_and_a_stopped_call_goes_on_as_the_same_call() {
    let mut run = Scenario::with_budget(&[("main", LOOP)], "time = '3s'");
    run.wait(3600)
        .reply("built")
        .exit(1)
        .fail(Failure::OverBudget)
        .is("budget at build");
    run.observe(&raise("time=1s")).unwrap();
    assert_eq!(
        (run.attempt().at.to_string().as_str(), run.attempt().attempt),
        ("build.2", 2)
    );
    run.edit("t2").reply("built").is("budget at test");
}

#[test]
fn a_builder_that_changes_nothing_twice_running_pauses_with_the_findings() {
    let mut run = Scenario::new(LOOP);
    run.reply("idle")
        .exit(1)
        .edit("t2")
        .reply("busy")
        .exit(1)
        .reply("idle")
        .exit(7)
        .reply("idle")
        .is("no_progress at build");
    assert_eq!(
        run.texts
            .get(run.state.waits.values().next().unwrap().text.unwrap())
            .unwrap()
            .as_str(),
        "output of exit 7"
    );
    assert_eq!(run.respond(Response::Retry).prompt(), "output of exit 7");
    run.reply("idle")
        .is("no_progress at build")
        .respond(settle("done"))
        .is("calls test");
}

#[test]
fn an_agent_that_nobody_sent_back_may_change_nothing() {
    let mut polled = Scenario::new(&LOOP.replace("on.fail", "on.pass"));
    for _ in 0..4 {
        polled.is("calls build").reply("idle").exit(0);
    }
    let mut thinking = Scenario::new(
        r#"{ name = "a", agent = "x", prompt = "p", GATE, on.blocking = "a", max_rounds = 9 }"#,
    );
    for _ in 0..4 {
        thinking.reply("S: blocking").is("calls a");
    }
}

#[test]
fn a_message_reaches_every_later_prompt() {
    let mut run = Scenario::new(LOOP);
    let text = run.texts.add("leave {{ main }} alone");
    run.observe(&Observation::Told {
        by: "someone".into(),
        text,
    })
    .unwrap();
    assert_eq!(run.prompt(), "");
    for tree in ["t2", "t3"] {
        assert!(
            run.edit(tree)
                .reply("built")
                .exit(1)
                .prompt()
                .ends_with("leave {{ main }} alone\n")
        );
    }
}

#[test]
fn a_checkpoint_holds_the_route_until_a_person_goes_on_or_retries() {
    let mut run = Scenario::nested(&[("main", r#"{ name = "m", mode = "inner" }"#), ("inner", LOOP)]);
    let set = |path: &str| Observation::CheckpointsSet {
        after: vec![path.into()],
    };
    assert!(matches!(
        run.tell(&set("m/tset")),
        Err(Refusal::UnknownPhase { .. })
    ));
    run.observe(&set("m/test")).unwrap();
    run.reply("built")
        .exit(1)
        .is("checkpoint at m/test")
        .respond(Response::Retry)
        .exit(1);
    assert_eq!(run.respond(decision("approved")).prompt(), "output of exit 1");
}

fn commit_ends(run: &mut Scenario, result: Committed) -> &mut Scenario {
    let Some(Want::Commit(attempt, ..)) = run.state.wants().pop() else {
        panic!("no commit is wanted")
    };
    let ended = Observation::CommitEnded { attempt, result };
    run.observe(&ended).unwrap();
    assert_eq!(run.tell(&ended), Ok(0));
    run
}

#[test]
fn only_a_retry_of_the_held_commit_answers_its_question() {
    let mut run = Scenario::new(
        r#"{ name = "a", run = "x", commit = true }, { name = "b", run = "x", commit = true }"#,
    );
    let question = Committed::Failed(run.exit(0).texts.add("a question"));
    let key = |run: &Scenario| run.state.delivery.question_key();
    let asked = key(&run);
    commit_ends(&mut run, question.clone());
    assert!(!key(&run).answers(asked));
    assert!(key(run.respond(Response::Retry)).answers(asked));
    commit_ends(&mut run, Committed::TreeChanged)
        .respond(Response::Retry)
        .exit(0);
    assert!(!key(&run).answers(asked));
    let asked = key(&run);
    commit_ends(&mut run, question.clone())
        .respond(settle("pass"))
        .exit(0);
    commit_ends(&mut run, question).respond(Response::Retry);
    assert!(!key(&run).answers(asked));
}

#[test]
fn only_a_pass_is_committed_and_a_failed_commit_does_not_repeat_the_call() {
    let mode = r#"{ name = "a", run = "x", commit = "Do {{ goal }}" }"#;
    Scenario::new(mode)
        .exit(1)
        .respond(settle("pass"))
        .is("ready done");
    let mut run = Scenario::new(mode);
    let error = run.exit(0).is("commits Do the goal").texts.add("no identity");
    commit_ends(&mut run, Committed::Failed(error))
        .is("commit at a")
        .respond(Response::Retry);
    commit_ends(&mut run, Committed::TreeChanged)
        .is("stale at a")
        .respond(Response::Retry)
        .exit(0);
    commit_ends(&mut run, Committed::As("abc".into())).is("ready done");
}
