//! Every way of changing an export, and forks from every event.

use std::io::Write;
use std::sync::Arc;

use gatefold::internal::{ExportFile, Variation};
use gatefold::{Audit, Engine};
use gatefold_core::{Decision, Fact, Limits, Observation};
use gatefold_store::{Commit, Head, MemoryStore};
use serde_json::Value;

use crate::rig::*;

async fn lines_of(engine: &Engine) -> Vec<String> {
    let mut export = Vec::new();
    engine.export(&id(), &mut export).await.unwrap();
    String::from_utf8(export)
        .unwrap()
        .lines()
        .map(str::to_owned)
        .collect()
}

/// None if it is not taken for an export at all.
async fn audit(lines: &[String]) -> Option<Audit> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(lines.join("\n").as_bytes()).unwrap();
    let export = ExportFile::open(file, &Limits::default()).ok()?;
    let id = export.run().clone();
    Some(Engine::new(Arc::new(export)).verify(&id).await.unwrap())
}

/// The event that the line is, or that it comes before.
fn event_of(lines: &[String], line: usize) -> u64 {
    1 + lines[..line]
        .iter()
        .filter(|line| line.starts_with(r#"{"seq":"#))
        .count() as u64
}

async fn blamed(lines: &[String]) -> Option<u64> {
    audit(lines)
        .await
        .map(|audit| audit.flaw().expect("it verifies").seq)
}

/// The value with each of its leaves changed in turn, and with each of its keys left out.
fn variants(value: &Value) -> Vec<Value> {
    let mut all = Vec::new();
    match value {
        Value::Object(fields) => {
            for (key, inner) in fields {
                let mut without = fields.clone();
                without.remove(key);
                all.push(without.clone().into());
                all.extend(variants(inner).into_iter().map(|other| {
                    Value::from_iter(without.clone().into_iter().chain([(key.clone(), other)]))
                }));
            }
            all.push(Value::from_iter(
                fields.clone().into_iter().chain([("more".to_owned(), 1.into())]),
            ));
        }
        Value::Array(items) => all.push(items.iter().cloned().chain([0.into()]).collect()),
        Value::String(text) => all.push(
            format!(
                "{}{}",
                if text.starts_with('a') { 'b' } else { 'a' },
                text.get(1..).unwrap_or_default()
            )
            .into(),
        ),
        Value::Number(number) => all.push((number.as_u64().unwrap() + 1).into()),
        other => all.push((*other != true).into()),
    }
    all
}

#[tokio::test]
async fn changing_any_value_is_found_at_its_event() {
    let lines = lines_of(&finished_task(1).await.0).await;
    for (position, line) in lines.iter().enumerate() {
        for variant in variants(&serde_json::from_str(line).unwrap()) {
            let mut changed = lines.clone();
            changed[position] = variant.to_string();
            let found = blamed(&changed).await;
            assert!(
                position == 0 || found == Some(event_of(&lines, position)),
                "{found:?} for {variant}"
            );
        }
    }
}

#[tokio::test]
async fn dropping_adding_or_moving_any_line_is_found_at_its_event() {
    let lines = lines_of(&finished_task(1).await.0).await;
    for position in 0..lines.len() {
        let (mut dropped, mut doubled, mut swapped) = (lines.clone(), lines.clone(), lines.clone());
        dropped.remove(position);
        doubled.insert(position + 1, lines[position].clone());
        swapped.swap(position, (position + 1) % lines.len());
        let expected = (position > 0).then(|| event_of(&lines, position));
        assert_eq!(blamed(&dropped).await, expected, "without line {position}");
        assert_eq!(
            blamed(&doubled).await,
            Some(event_of(&lines, position + 1)),
            "with line {position} twice"
        );
        assert_eq!(
            blamed(&swapped).await,
            expected.filter(|_| position + 1 < lines.len()),
            "with line {position} moved"
        );
    }
}

#[tokio::test]
async fn lines_may_be_written_again_but_not_with_a_key_twice() {
    let lines = lines_of(&finished_task(1).await.0).await;
    let spaced =
        |line: &String| format!("{:#}", serde_json::from_str::<Value>(line).unwrap()).replace('\n', " ");
    assert_eq!(
        audit(&Vec::from_iter(lines.iter().map(spaced)))
            .await
            .unwrap()
            .flaw(),
        None
    );
    let twice: Vec<_> = lines
        .iter()
        .map(|line| line.replace(r#""role":"builder""#, r#""role":"x","role":"builder""#))
        .collect();
    assert!(
        audit(&twice)
            .await
            .unwrap()
            .flaw()
            .unwrap()
            .problem
            .contains("a key twice")
    );
}

#[tokio::test]
async fn a_forged_pass_with_all_its_hashes_made_again_has_a_whole_chain_and_a_wrong_decision() {
    let (source, run, mut events) = finished_task(2).await;
    let forged = events.iter_mut().position(|event| match &mut event.fact {
        Fact::Decided(Decision::OutcomeReached { outcome, .. }) if outcome.name == "blocking" => {
            (outcome.name, outcome.passed) = ("clean".into(), true);
            true
        }
        _ => false,
    });
    let audit = audit(&lines_of(&copy(&source, &events).await).await)
        .await
        .unwrap();
    assert_eq!((audit.broken_chain, audit.head.seq), (None, run.head.seq));
    assert_eq!(audit.wrong_decision.unwrap().seq, forged.unwrap() as u64 + 1);
}

#[tokio::test]
async fn a_run_under_unknown_rules_is_not_corrupt_and_does_not_verify() {
    let (source, _, mut events) = finished_task(1).await;
    let Fact::Observed(Observation::RunStarted { rules, .. }) = &mut events[0].fact else {
        panic!()
    };
    *rules += 1;
    let audit = audit(&lines_of(&copy(&source, &events).await).await)
        .await
        .unwrap();
    assert_eq!(
        (
            audit.corruption(),
            audit.head.seq,
            audit.flaw().map(|flaw| flaw.seq)
        ),
        (None, events.len() as u64, Some(1))
    );
}

#[tokio::test]
async fn an_event_of_a_later_version_cannot_stand_in_for_a_decision() {
    let (source, _, events) = finished_task(1).await;
    let engine = copy(&source, &events[..1]).await;
    let head: Head = engine.store().head(&id()).await.unwrap();
    engine
        .store()
        .append(Commit::new(id(), head, [vec![200, 1, 0]]))
        .await
        .unwrap();
    assert_eq!(engine.verify(&id()).await.unwrap().wrong_decision.unwrap().seq, 2);
}

#[tokio::test]
async fn a_fork_from_any_event_keeps_all_before_it_and_goes_on_to_the_same_end() {
    let (source, whole, events) = finished_task(3).await;
    assert!(
        source
            .what_if(&id(), &Variation::default(), &mut Default::default())
            .await
            .unwrap()
            .difference
            .is_none()
    );
    for seq in 1..events.len() as u64 - 1 {
        let fork = source.plan_fork(&id(), seq, &Variation::default()).await.unwrap();
        let (kept, engine, script) = (fork.at.seq as usize, engine(MemoryStore::new()), script(3));
        engine
            .fork(fork, id(), "a test".into(), "", String::new())
            .await
            .unwrap();
        let history = engine.history(&id()).await.unwrap();
        assert!(
            history
                .iter()
                .map(|entry| &entry.event)
                .take(kept)
                .eq(&events[..kept]),
            "from {seq}"
        );
        let ended = drive(engine.take_over(&id()).await.unwrap(), script).await;
        assert_eq!(
            (ended.state.stage, &ended.state.artifacts),
            (whole.state.stage, &whole.state.artifacts)
        );
        assert_eq!(engine.verify(&id()).await.unwrap().flaw(), None);
    }
}
