//! The behaviour that every [`Store`] must have, as checks that panic when it does not.
//!
//! [`conformance_tests!`](crate::conformance_tests) makes a test of each.

mod listings;

use std::sync::Arc;
use std::time::Duration;

use gatefold_core::{Hash, RunId, Time};
pub use listings::*;

use crate::{Claim, ClaimRequest, Commit, Head, QueueEntry, Record, Store, StoreError};

/// Two handles on one empty store. They may be the same handle.
pub type Pair = (Arc<dyn Store>, Arc<dyn Store>);

/// Declares one test for each check. Takes attributes for the tests, then an expression in parentheses. Each
/// async test evaluates the expression to a [`Pair`](crate::conformance::Pair) and a value to keep alive
/// until the test ends.
#[macro_export]
macro_rules! conformance_tests {
    ($(#[$attribute:meta])* ($open:expr)) => {
        $crate::conformance_tests! { [$(#[$attribute])*] $open;
            an_unknown_run_is_empty events_come_back_in_order_and_chained a_stale_commit_changes_nothing
            a_repeated_commit_is_harmless one_of_many_racing_commits_wins many_runs_append_at_once
            blobs_belong_to_their_run a_snapshot_names_its_head runs_are_listed_by_last_append
            a_watcher_wakes_on_append_and_on_delete a_run_has_one_driver a_former_driver_cannot_append
            a_deleted_run_is_gone_and_its_id_is_free a_key_finds_the_latest_event_of_a_living_run
            due_runs_are_claimed_once_and_in_order a_queue_entry_lasts_until_the_next_commit a_new_queue_entry_wakes_a_worker
            listings_are_searched_in_pages a_queues_occupancy_follows_its_listings one_of_many_commits_that_expect_a_key_wins
        }
    };
    (@one [$($attribute:tt)*] $open:expr; $check:ident) => {
        #[tokio::test]
        $($attribute)*
        async fn $check() {
            let (pair, _kept) = $open;
            $crate::conformance::$check(pair).await;
        }
    };
    ($attributes:tt $open:expr; $($check:ident)*) => {$(
        $crate::conformance_tests! { @one $attributes $open; $check }
    )*};
}

fn id(name: &str) -> RunId {
    name.parse().unwrap()
}

fn commit(run: &RunId, after: Head, events: &[&str]) -> Commit {
    Commit::new(
        run.clone(),
        after,
        events.iter().map(|event| event.as_bytes().to_vec()),
    )
}

async fn read_all(store: &dyn Store, run: &RunId, mut after: u64) -> Vec<Record> {
    let mut records = Vec::new();
    loop {
        let page = store.read(run, after).await.unwrap();
        let Some(last) = page.last() else { return records };
        after = last.head.seq;
        records.extend(page);
    }
}

async fn events(store: &dyn Store, run: &RunId) -> Vec<String> {
    read_all(store, run, 0)
        .await
        .into_iter()
        .map(|record| String::from_utf8(record.bytes).unwrap())
        .collect()
}

/// A store may take a moment to learn that a lease was dropped.
async fn until_free(store: &dyn Store, run: &RunId) {
    let freed = async {
        while store.driver(run).await.unwrap().is_some() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(10), freed)
        .await
        .expect("the lease is let go");
}

async fn enqueue(store: &dyn Store, run: &str, queue_entry: Option<(&str, u64)>) {
    let queue_entry = queue_entry.map(|(queue, due)| QueueEntry {
        queue: queue.into(),
        due: Time(due),
    });
    let head = store.head(&id(run)).await.unwrap();
    store
        .append(commit(&id(run), head, &["event"]).with_queue_entry(queue_entry))
        .await
        .unwrap();
}

fn request(now: u64, most: usize) -> ClaimRequest {
    ClaimRequest::new(vec!["a".into(), "b".into()], Time(now), most)
}

fn claimed(claim: &Claim) -> Vec<&str> {
    claim.runs.iter().map(|(run, _)| run.as_str()).collect()
}

pub async fn an_unknown_run_is_empty((store, _): Pair) {
    let run = id("nobody");
    assert_eq!(
        store.append(commit(&run, Head::default(), &[])).await,
        Ok(Head::default())
    );
    assert_eq!(store.head(&run).await, Ok(Head::default()));
    assert_eq!(store.read(&run, 0).await, Ok(Vec::new()));
    assert_eq!(store.blob(&run, Hash::of(b"")).await, Ok(None));
    assert_eq!(store.snapshot(&run).await, Ok(None));
    assert_eq!(store.driver(&run).await, Ok(None));
    assert_eq!(store.list().await, Ok(Vec::new()));
    assert_eq!(store.latest().await, Ok(None));
}

pub async fn events_come_back_in_order_and_chained((writer, reader): Pair) {
    let run = id("long");
    let written: Vec<String> = (0..3000).map(|number| format!("event {number}")).collect();
    let mut head = Head::default();
    for chunk in written.chunks(7) {
        head = writer
            .append(commit(
                &run,
                head,
                &chunk.iter().map(String::as_str).collect::<Vec<_>>(),
            ))
            .await
            .unwrap();
    }
    assert_eq!(events(&*reader, &run).await, written);
    let records = read_all(&*reader, &run, 0).await;
    let mut chained = Head::default();
    for record in &records {
        chained = chained.then(&run, &record.bytes);
        assert_eq!(record.head, chained);
    }
    assert_eq!((chained, reader.head(&run).await), (head, Ok(head)));
    for after in [1, 6, 7, 8, 2999, 3000] {
        assert_eq!(read_all(&*reader, &run, after).await, records[after as usize..]);
    }
    assert_eq!(reader.read(&run, u64::MAX).await, Ok(Vec::new()));
}

pub async fn a_stale_commit_changes_nothing((first, second): Pair) {
    let run = id("raced");
    let head = first.append(commit(&run, Head::default(), &["a"])).await.unwrap();
    let ahead = Head { seq: 5, ..head };
    let forked = Head {
        hash: Hash::of(b"another history"),
        ..head
    };
    for after in [Head::default(), ahead, forked] {
        let stale = commit(&run, after, &["b"]).with_blobs([b"blob".to_vec()]);
        assert_eq!(
            second.append(stale).await,
            Err(StoreError::Conflict { run: run.clone() })
        );
    }
    assert_eq!(events(&*second, &run).await, ["a"]);
    assert_eq!(second.blob(&run, Hash::of(b"blob")).await, Ok(None));
}

pub async fn a_repeated_commit_is_harmless((first, second): Pair) {
    let run = id("repeated");
    let opening = commit(&run, Head::default(), &["a", "b"]);
    let head = first.append(opening.clone()).await.unwrap();
    assert_eq!(second.append(opening.clone()).await, Ok(head));
    first.append(commit(&run, head, &["c"])).await.unwrap();
    assert_eq!(second.append(opening).await, Ok(head));
    assert_eq!(events(&*first, &run).await, ["a", "b", "c"]);
}

pub async fn one_of_many_racing_commits_wins((first, second): Pair) {
    let run = id("contested");
    let mut racers = tokio::task::JoinSet::new();
    for (number, store) in [&first, &second]
        .into_iter()
        .cycle()
        .take(20)
        .cloned()
        .enumerate()
    {
        let racing = commit(&run, Head::default(), &[&number.to_string()]);
        racers.spawn(async move { store.append(racing).await.ok().map(|_| number.to_string()) });
    }
    let winners: Vec<String> = racers.join_all().await.into_iter().flatten().collect();
    assert_eq!(winners.len(), 1);
    assert_eq!(events(&*first, &run).await, winners);
}

pub async fn many_runs_append_at_once((first, second): Pair) {
    let mut writers = tokio::task::JoinSet::new();
    for (number, store) in [&first, &second]
        .into_iter()
        .cycle()
        .take(32)
        .cloned()
        .enumerate()
    {
        writers.spawn(async move {
            let run = id(&format!("run-{number}"));
            let mut head = Head::default();
            let written: Vec<_> = (0..10).map(|step| format!("{number}/{step}")).collect();
            for event in &written {
                head = store.append(commit(&run, head, &[event])).await.unwrap();
            }
            (run, written)
        });
    }
    for (run, written) in writers.join_all().await {
        assert_eq!(events(&*second, &run).await, written);
    }
}

pub async fn blobs_belong_to_their_run((writer, reader): Pair) {
    let run = id("owner");
    let other = id("other");
    let blobs = [Vec::new(), vec![0, 255, 10], vec![7; 3 << 20]];
    let head = writer
        .append(commit(&run, Head::default(), &["a"]).with_blobs(blobs.clone()))
        .await
        .unwrap();
    writer
        .append(commit(&run, head, &["b"]).with_blobs(blobs.clone()))
        .await
        .unwrap();
    writer
        .append(commit(&other, Head::default(), &["a"]))
        .await
        .unwrap();
    for blob in blobs {
        assert_eq!(reader.blob(&other, Hash::of(&blob)).await, Ok(None));
        assert!(reader.blob(&run, Hash::of(&blob)).await == Ok(Some(blob)));
    }
}

pub async fn a_snapshot_names_its_head((writer, reader): Pair) {
    let run = id("snapped");
    let mut head = Head::default();
    for snapshot in [b"old", b"new"] {
        head = writer
            .append(commit(&run, head, &["a"]).with_snapshot(Some(snapshot.to_vec())))
            .await
            .unwrap();
    }
    writer.append(commit(&run, head, &["b"])).await.unwrap();
    assert_eq!(reader.snapshot(&run).await, Ok(Some((head, b"new".to_vec()))));
}

pub async fn runs_are_listed_by_last_append((writer, reader): Pair) {
    for name in ["b", "c", "a", "c"] {
        let head = writer.head(&id(name)).await.unwrap();
        writer.append(commit(&id(name), head, &["event"])).await.unwrap();
    }
    assert_eq!(reader.list().await, Ok(["b", "a", "c"].map(id).to_vec()));
    assert_eq!(reader.latest().await, Ok(Some(id("c"))));
    writer.delete(&id("c")).await.unwrap();
    assert_eq!(reader.latest().await, Ok(Some(id("a"))));
}

pub async fn a_watcher_wakes_on_append_and_on_delete((writer, watcher): Pair) {
    let run = id("watched");
    let head = writer
        .append(commit(&run, Head::default(), &["a"]))
        .await
        .unwrap();
    assert_eq!(watcher.watch(&run, 0).await, Ok(head));
    let mut watching = watcher.watch(&run, 1);
    writer
        .append(commit(&id("unrelated"), Head::default(), &["a", "b"]))
        .await
        .unwrap();
    assert!(
        tokio::time::timeout(Duration::from_millis(50), &mut watching)
            .await
            .is_err()
    );
    let head = writer.append(commit(&run, head, &["b"])).await.unwrap();
    assert_eq!(watching.await, Ok(head));

    let mut watching = watcher.watch(&run, 2);
    for _ in 0..2 {
        let early = tokio::time::timeout(Duration::from_millis(50), &mut watching).await;
        assert!(early.is_err());
        let repeated = commit(&run, Head::default(), &["a"]);
        writer.append(repeated).await.unwrap();
    }
    writer.delete(&run).await.unwrap();
    assert_eq!(watching.await, Ok(Head::default()));
}

pub async fn a_run_has_one_driver((first, second): Pair) {
    let run = id("driven");
    let lease = first.lease(&run).await.unwrap();
    let holder = second.driver(&run).await.unwrap().expect("the lease shows");
    assert_eq!(holder.pid, Some(std::process::id()));
    assert_eq!(
        second.lease(&run).await.unwrap_err(),
        StoreError::Leased {
            run: run.clone(),
            holder
        }
    );
    second.lease(&id("another")).await.unwrap();
    drop(lease);
    until_free(&*second, &run).await;
    second.lease(&run).await.unwrap();
}

pub async fn a_former_driver_cannot_append((first, second): Pair) {
    let run = id("handed-over");
    let former = first.lease(&run).await.unwrap().token();
    until_free(&*second, &run).await;
    let lease = second.lease(&run).await.unwrap();
    let late = commit(&run, Head::default(), &["late"]).under(Some(former));
    assert_eq!(
        first.append(late).await,
        Err(StoreError::LeaseLost { run: run.clone() })
    );
    let head = second
        .append(commit(&run, Head::default(), &["driver"]).under(Some(lease.token())))
        .await
        .unwrap();
    // A person's decision needs no lease.
    first.append(commit(&run, head, &["person"])).await.unwrap();
    assert_eq!(events(&*first, &run).await, ["driver", "person"]);
}

pub async fn a_deleted_run_is_gone_and_its_id_is_free((writer, reader): Pair) {
    let gone = id("gone");
    let reused = id("reused");
    let kept = id("kept");
    let mut head = Head::default();
    for run in [&gone, &reused, &kept] {
        let first = commit(run, Head::default(), &["old"])
            .with_blobs([b"old".to_vec()])
            .with_snapshot(Some(Vec::new()));
        head = writer.append(first).await.unwrap();
    }
    for run in [&gone, &reused, &gone] {
        writer.delete(run).await.unwrap();
    }
    writer
        .append(commit(&reused, Head::default(), &["new"]))
        .await
        .unwrap();
    for _before_and_after_compacting in 0..2 {
        assert_eq!(reader.list().await, Ok(vec![kept.clone(), reused.clone()]));
        assert_eq!(
            (reader.head(&gone).await, reader.read(&gone, 0).await),
            (Ok(Head::default()), Ok(Vec::new()))
        );
        assert_eq!(events(&*reader, &reused).await, ["new"]);
        assert_eq!(
            (
                reader.blob(&reused, Hash::of(b"old")).await,
                reader.snapshot(&reused).await
            ),
            (Ok(None), Ok(None))
        );
        assert_eq!(
            reader.blob(&kept, Hash::of(b"old")).await,
            Ok(Some(b"old".to_vec()))
        );
        reader.compact().await.unwrap();
    }
    writer.append(commit(&kept, head, &["more"])).await.unwrap();
    assert_eq!(events(&*reader, &kept).await, ["old", "more"]);
}

pub async fn a_key_finds_the_latest_event_of_a_living_run((store, other): Pair) {
    let key = Hash::of(b"key");
    assert_eq!(other.find(key).await.unwrap(), None);
    for (run, seq) in [("a", 1), ("b", 2)] {
        store
            .append(commit(&id(run), Head::default(), &["one", "two"]).with_keys(vec![(key, seq)]))
            .await
            .unwrap();
        assert_eq!(other.find(key).await.unwrap(), Some((id(run), seq)));
    }
    store.compact().await.unwrap();
    assert_eq!(other.find(key).await.unwrap(), Some((id("b"), 2)));
    store.delete(&id("b")).await.unwrap();
    store
        .append(commit(&id("b"), Head::default(), &["other", "events"]))
        .await
        .unwrap();
    assert_ne!(other.find(key).await.unwrap(), Some((id("b"), 2)));
}

pub async fn due_runs_are_claimed_once_and_in_order((first, second): Pair) {
    let queues = [
        ("late", "a", 50),
        ("third", "a", 20),
        ("first", "b", 0),
        ("second", "a", 0),
        ("other", "c", 0),
        ("never", "a", u64::MAX),
    ];
    for (run, queue, due) in queues {
        enqueue(&*first, run, Some((queue, due))).await;
    }
    let early = first.claim(request(20, 2)).await.unwrap();
    assert_eq!(
        (claimed(&early), early.next_due),
        (vec!["first", "second"], Some(Time(50)))
    );
    let rest = second.claim(request(20, 2)).await.unwrap();
    assert_eq!((claimed(&rest), rest.poll_after.is_some()), (vec!["third"], true));
    assert!(second.lease(&id("first")).await.is_err());
    drop(early);
    until_free(&*second, &id("first")).await;
    until_free(&*second, &id("second")).await;
    let picky = ClaimRequest {
        except: vec![id("first")],
        ..request(50, 9)
    };
    assert_eq!(claimed(&second.claim(picky).await.unwrap()), ["second", "late"]);
}

pub async fn a_queue_entry_lasts_until_the_next_commit((writer, worker): Pair) {
    for run in ["done", "moved", "deleted", "kept"] {
        enqueue(&*writer, run, Some(("a", 10))).await;
    }
    assert_eq!(
        worker.claim(request(0, 9)).await.unwrap().next_due,
        Some(Time(10))
    );
    enqueue(&*writer, "done", None).await;
    enqueue(&*writer, "moved", Some(("c", 10))).await;
    writer.delete(&id("deleted")).await.unwrap();
    for _before_and_after_compacting in 0..2 {
        assert_eq!(claimed(&worker.claim(request(10, 9)).await.unwrap()), ["kept"]);
        writer.compact().await.unwrap();
    }
}

pub async fn a_new_queue_entry_wakes_a_worker((writer, worker): Pair) {
    let idle = worker.claim(request(0, 9)).await.unwrap();
    assert_eq!((idle.next_due, idle.poll_after), (None, None));
    let mut watching = worker.watch_queues(idle.version);
    enqueue(&*writer, "waiting", None).await;
    assert!(
        tokio::time::timeout(Duration::from_millis(50), &mut watching)
            .await
            .is_err()
    );
    enqueue(&*writer, "due", Some(("a", 0))).await;
    watching.await.unwrap();
    worker.watch_queues(idle.version).await.unwrap();
}
