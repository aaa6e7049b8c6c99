//! The checks of listings and of expected keys.

use gatefold_core::{Hash, Occupancy, Time};

use super::{Pair, commit, id};
use crate::{Head, Listing, RunState, Search, Store, StoreError};

fn listing(workflow: &str, started: u64) -> Listing {
    Listing {
        workflow: workflow.into(),
        state: RunState::Running,
        outcome: None,
        started: Time(started),
        ended: None,
        labels: [("tenant".into(), format!("it's {}", started % 2))].into(),
        is_child: false,
        admitted: None,
    }
}

async fn list(store: &dyn Store, run: &str, listing: Option<Listing>) {
    let run = id(run);
    let after = store.head(&run).await.unwrap();
    store
        .append(commit(&run, after, &["event"]).with_listing(listing))
        .await
        .unwrap();
}

pub async fn listings_are_searched_in_pages((one, other): Pair) {
    let found = async |search: Search| {
        let hits = other
            .search(Search {
                limit: search.limit.max(2),
                ..search
            })
            .await
            .unwrap();
        Vec::from_iter(hits.iter().map(|(run, _)| run.as_str())).join(" ")
    };
    let all = Search {
        limit: 10,
        ..Search::default()
    };
    assert_eq!(found(all.clone()).await, "");
    list(&*one, "old", None).await;
    list(&*one, "a", Some(listing("order@1", 1))).await;
    list(&*one, "b:1", Some(listing("order@2", 2))).await;
    list(
        &*one,
        "c",
        Some(Listing {
            is_child: true,
            ..listing("orders@1", 2)
        }),
    )
    .await;
    let failed = Listing {
        state: RunState::Failed,
        ended: Some(Time(5)),
        ..listing("order@1", 1)
    };
    list(&*one, "a", Some(failed.clone())).await;
    list(&*one, "a", None).await;

    assert_eq!(found(Search::default()).await, "c b:1");
    assert_eq!(
        found(Search {
            after: Some((Time(2), id("c"))),
            ..Search::default()
        })
        .await,
        "b:1 a"
    );
    assert_eq!(
        found(Search {
            workflow: Some("order".into()),
            ..all.clone()
        })
        .await,
        "b:1 a old"
    );
    assert_eq!(
        found(Search {
            workflow: Some("order@2".into()),
            ..all.clone()
        })
        .await,
        "b:1 old"
    );
    assert_eq!(
        found(Search {
            labels: failed.labels.clone(),
            ..all.clone()
        })
        .await,
        "a old"
    );
    assert_eq!(
        found(Search {
            since: Some(Time(2)),
            without_children: true,
            ..all.clone()
        })
        .await,
        "b:1 old"
    );
    assert_eq!(
        found(Search {
            ended_before: Some(Time(5)),
            ..all.clone()
        })
        .await,
        "old"
    );
    assert_eq!(
        found(Search {
            ended_before: Some(Time(6)),
            ..all.clone()
        })
        .await,
        "a old"
    );
    let of_failed = Search {
        states: vec![RunState::Failed, RunState::Stalled],
        ..all.clone()
    };
    assert_eq!(
        other.search(of_failed).await.unwrap(),
        [(id("a"), Some(failed)), (id("old"), None)]
    );
    one.delete(&id("a")).await.unwrap();
    assert_eq!(found(all).await, "c b:1 old");
}

pub async fn a_queues_occupancy_follows_its_listings((one, other): Pair) {
    let admitted = |queue: &str, until, ended| {
        Some(Listing {
            admitted: Some((queue.into(), Time(until))),
            ended,
            ..listing("f@1", 1)
        })
    };
    let occupancy = async |now| {
        let Occupancy {
            unfinished,
            recent,
            first_expiry,
        } = other.occupancy("mail", Time(now)).await.unwrap();
        (unfinished, recent, first_expiry)
    };
    assert_eq!(occupancy(0).await, (0, 0, None));
    for (run, queue, until) in [("a", "mail", 10), ("b", "mail", 20), ("c", "other", 30)] {
        list(&*one, run, admitted(queue, until, None)).await;
    }
    assert_eq!(occupancy(9).await, (2, 2, Some(Time(10))));
    list(&*one, "b", admitted("mail", 20, Some(Time(3)))).await;
    assert_eq!(occupancy(10).await, (1, 1, Some(Time(20))));
    one.delete(&id("a")).await.unwrap();
    assert_eq!(occupancy(20).await, (0, 0, None));
}

pub async fn one_of_many_commits_that_expect_a_key_wins((one, other): Pair) {
    let key = Hash::of(b"key");
    for round in 0..5 {
        let found = one.find(key).await.unwrap();
        let mut racers = tokio::task::JoinSet::new();
        for number in 0..8 {
            let store = if number % 2 == 0 {
                one.clone()
            } else {
                other.clone()
            };
            let swap = commit(&id(&format!("r{round}-{number}")), Head::default(), &["event"])
                .with_keys(vec![(key, 1)]);
            let swap = swap.expecting(Some((key, found.clone())));
            racers.spawn(async move { (store.append(swap.clone()).await, swap) });
        }
        let (winners, losers): (Vec<_>, Vec<_>) = racers
            .join_all()
            .await
            .into_iter()
            .partition(|(result, _)| result.is_ok());
        let [(head, swap)] = &winners[..] else {
            panic!("{} have won", winners.len())
        };
        assert!(
            losers
                .iter()
                .all(|(result, _)| matches!(result, Err(StoreError::Conflict { .. })))
        );
        assert_eq!(other.find(key).await.unwrap(), Some((swap.run().clone(), 1)));
        assert_eq!(other.append(swap.clone()).await, *head, "a repeat is harmless");
    }
    assert_eq!(one.list().await.unwrap().len(), 5);
}
