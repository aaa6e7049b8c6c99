//! Logs that were forged with care: their hashes are all correct.

use gatefold::modes::testing::Subject;
use gatefold_core::{Decision, Ending, Event, Fact, Hash, Observation, Preparation, Reading};
use gatefold_store::{Commit, Head, MemoryStore};

use crate::rig::*;

/// The first event that `verify` objects to, after `forge` has had its way with the one that it returns true for.
async fn first_flaw(forge: impl Fn(&mut Fact) -> bool) -> (u64, u64, String) {
    let (source, _, mut events) = finished_task(3).await;
    let forged = events
        .iter_mut()
        .position(|event| forge(&mut event.fact))
        .unwrap();
    let flaw = copy(&source, &events)
        .await
        .verify(&id())
        .await
        .unwrap()
        .flaw()
        .cloned()
        .expect("the forgery is found");
    (forged as u64 + 1, flaw.seq, flaw.problem)
}

#[tokio::test]
async fn an_honest_log_verifies() {
    let (engine, run, events) = finished_task(3).await;
    let audit = engine.verify(&id()).await.unwrap();
    let decisions = events
        .iter()
        .filter(|event| matches!(event.fact, Fact::Decided(_)))
        .count();
    assert_eq!(
        (audit.head, audit.decisions, audit.flaw(), &audit.not_replayed),
        (run.head, decisions as u64, None, &None)
    );
}

#[tokio::test]
async fn a_forged_pass_is_found() {
    let (forged, found, problem) = first_flaw(|fact| match fact {
        Fact::Decided(Decision::OutcomeReached { outcome, .. }) => {
            !std::mem::replace(&mut outcome.passed, true) && outcome.round.is_some()
        }
        _ => false,
    })
    .await;
    assert!(
        found <= forged && problem.contains("the decision here is"),
        "{problem}"
    );
}

#[tokio::test]
async fn a_forged_reading_is_found() {
    let (forged, found, problem) = first_flaw(|fact| match fact {
        Fact::Observed(Observation::CallEnded {
            ending:
                Ending::Replied {
                    reading: Reading::Verdict { value, .. },
                    ..
                },
            ..
        }) if value == "blocking" => {
            *value = "clean".into();
            true
        }
        _ => false,
    })
    .await;
    assert!(
        found == forged && problem.contains("it gives `blocking` in line 1, not `clean`"),
        "{problem}"
    );
}

#[tokio::test]
async fn a_forged_skip_is_found() {
    let (forged, found, problem) = first_flaw(|fact| match fact {
        Fact::Observed(Observation::PhasePrepared {
            attempt, preparation, ..
        }) if attempt.at.phase() == "check" => {
            *preparation = Preparation::Skip;
            true
        }
        _ => false,
    })
    .await;
    assert!(found == forged && problem.contains("condition"), "{problem}");
}

#[tokio::test]
async fn a_missing_text_is_found() {
    let (forged, found, problem) = first_flaw(|fact| match fact {
        Fact::Observed(Observation::CallEnded {
            ending: Ending::Exited { output, .. },
            ..
        }) => {
            *output = Hash::of(b"never stored");
            true
        }
        _ => false,
    })
    .await;
    assert!(found == forged && problem.contains("lacks its text"), "{problem}");
}

#[tokio::test]
async fn dropping_or_doubling_any_event_is_found() {
    let (source, _, events) = finished_task(1).await;
    for position in 0..events.len() {
        for kept in [0, 2] {
            let mut forged: Vec<Event> = events.clone();
            forged.splice(position..=position, vec![events[position].clone(); kept]);
            let audit = copy(&source, &forged).await.verify(&id()).await.unwrap();
            assert!(audit.flaw().is_some(), "{kept} of {:?}", events[position]);
        }
    }
}

#[tokio::test]
async fn a_forged_commit_message_or_folder_is_found() {
    let mode = "format = 1\nname = 'm'\nphase = [{ name = 'a', run = 'x', commit = 'for {{ goal }}', collect = 'out' }]";
    let mut run = Subject::from_texts(&[("m.toml", mode)])
        .unwrap()
        .given("the goal");
    let blobs =
        [run.workflow.pinned().as_str(), "the goal", "", "for the goal"].map(|text| text.as_bytes().to_vec());
    let other = run.texts.add("the goal");
    for forgery in ["none", "message", "folder"] {
        let mut events = run.log.clone();
        for event in &mut events {
            if let Fact::Observed(Observation::PhasePrepared {
                preparation:
                    Preparation::Ready {
                        commit_message,
                        collect,
                        ..
                    },
                ..
            }) = &mut event.fact
            {
                match forgery {
                    "message" => *commit_message = Some(other),
                    "folder" => *collect = Some("elsewhere".into()),
                    _ => {}
                }
            }
        }
        let engine = engine(MemoryStore::new());
        let commit = Commit::new(id(), Head::default(), events.iter().map(Event::encode));
        engine
            .store()
            .append(commit.with_blobs(blobs.to_vec()))
            .await
            .unwrap();
        let audit = engine.verify(&id()).await.unwrap();
        assert_eq!(
            (audit.wrong_decision.is_none(), audit.broken_chain),
            (forgery == "none", None),
            "{forgery}"
        );
    }
}

#[tokio::test]
async fn a_forgery_that_claims_older_rules_does_not_verify() {
    let (source, _, mut events) = finished_task(3).await;
    for event in &mut events {
        match &mut event.fact {
            Fact::Observed(Observation::RunStarted { rules, .. }) => *rules = 1,
            Fact::Decided(Decision::OutcomeReached { outcome, .. }) if outcome.round.is_some() => {
                outcome.passed = true
            }
            _ => {}
        }
    }
    let audit = copy(&source, &events).await.verify(&id()).await.unwrap();
    assert!(
        audit
            .flaw()
            .unwrap()
            .problem
            .contains("under version 1 of the rules"),
        "{audit:?}"
    );
}
