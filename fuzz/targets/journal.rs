//! Recovery from any damage to a real journal. The store may refuse a run, but never shows what was not written.

#![no_main]

use gatefold_core::{Hash, RunId};
use gatefold_store::simulation::{Fate, SimulatedDisk};
use gatefold_store::{Commit, Head, LocalStore, Store, StoreError};
use libfuzzer_sys::arbitrary::{self, Arbitrary};

#[derive(Arbitrary, Debug)]
enum Step {
    Append {
        run: u8,
        events: Vec<Vec<u8>>,
        blob: Vec<u8>,
    },
    Overwrite {
        at: u16,
        with: Vec<u8>,
    },
    Copy {
        from: u16,
        to: u16,
        length: u8,
    },
    Truncate(u16),
    Compact,
}

fn damage(journal: &mut Vec<u8>, step: &Step) {
    let within = |offset: u16| usize::from(offset) % (journal.len() + 1);
    let (at, bytes) = match step {
        Step::Overwrite { at, with } => (within(*at), with.clone()),
        Step::Copy { from, to, length } => (
            within(*to),
            journal[within(*from)..]
                .iter()
                .take(usize::from(*length))
                .copied()
                .collect(),
        ),
        Step::Truncate(length) => return journal.truncate(within(*length)),
        _ => return,
    };
    journal.splice(at..journal.len().min(at + bytes.len()), bytes);
}

/// The events that can be read, and their head if they are the whole run.
async fn read(store: &LocalStore, run: &RunId) -> (Vec<Vec<u8>>, Option<Head>) {
    let (mut events, mut head) = (Vec::new(), Head::default());
    loop {
        match store.read(run, head.seq).await {
            Ok(page) if page.is_empty() => return (events, Some(head)),
            Ok(page) => {
                head = page
                    .iter()
                    .fold(head, |head, record| head.then(run, &record.bytes));
                assert_eq!(Some(head), page.last().map(|record| record.head));
                events.extend(page.into_iter().map(|record| record.bytes));
            }
            Err(StoreError::Damaged { .. }) => return (events, None),
            Err(error) => panic!("{error}"),
        }
    }
}

async fn play(steps: &[Step]) {
    let (disk, mut written) = (SimulatedDisk::new(0), [Vec::new(), Vec::new(), Vec::new()]);
    let runs = ["a", "b", "c"].map(|run| run.parse::<RunId>().unwrap());
    for step in steps {
        let store = match disk.open(|_| Fate::Works) {
            Err(StoreError::Unsupported(_)) => return,
            opened => opened.unwrap(),
        };
        let mut heads = Vec::new();
        for (run, written) in runs.iter().zip(&mut written) {
            let (events, head) = read(&store, run).await;
            assert!(
                written.starts_with(&events),
                "{run} has events that were never written"
            );
            heads.push(head);
            if head.is_some() {
                *written = events;
            }
        }
        match step {
            Step::Append { run, events, blob } => {
                let which = usize::from(*run) % runs.len();
                let Some(head) = heads[which].filter(|_| !events.is_empty()) else {
                    continue;
                };
                let commit =
                    Commit::new(runs[which].clone(), head, events.clone()).with_blobs([blob.clone()]);
                store.append(commit).await.unwrap();
                written[which].extend_from_slice(events);
                // Whatever came before, what is acknowledged now is there after a power cut.
                drop(store);
                disk.cut_power();
                let store = disk.open(|_| Fate::Works).unwrap();
                assert_eq!(read(&store, &runs[which]).await.0, written[which]);
                assert_eq!(
                    store.blob(&runs[which], Hash::of(blob)).await.unwrap().as_ref(),
                    Some(blob)
                );
            }
            Step::Compact => assert_eq!(store.compact().await.is_ok(), heads.iter().all(Option::is_some)),
            _ => {
                drop(store);
                disk.damage(|journal| damage(journal, step));
            }
        }
    }
}

libfuzzer_sys::fuzz_target!(|steps: Vec<Step>| {
    tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap()
        .block_on(play(&steps));
});
