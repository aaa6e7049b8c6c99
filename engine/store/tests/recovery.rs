//! The local store after its files were lost, torn or damaged.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use gatefold_core::{Hash, RunId};
use gatefold_store::{Commit, LocalStore, Store, StoreError};

struct Fixture(tempfile::TempDir);

fn id(name: &str) -> RunId {
    name.parse().unwrap()
}

/// Appends the event, with a blob of the same bytes.
async fn append(store: &LocalStore, run: &str, event: &str) -> Result<(), StoreError> {
    let commit = Commit::new(id(run), store.head(&id(run)).await?, [event.into()]).with_blobs([event.into()]);
    store.append(commit).await.map(drop)
}

async fn events(store: &LocalStore, run: &str) -> Result<Vec<String>, StoreError> {
    let mut events = Vec::new();
    loop {
        let page = store.read(&id(run), events.len() as u64).await?;
        if page.is_empty() {
            return Ok(events);
        }
        for record in page {
            assert_eq!(
                store.blob(&id(run), Hash::of(&record.bytes)).await?.as_ref(),
                Some(&record.bytes)
            );
            events.push(String::from_utf8(record.bytes).unwrap());
        }
    }
}

impl Fixture {
    async fn with(commits: &[(&str, &str)]) -> Self {
        let fixture = Self(tempfile::tempdir().unwrap());
        let store = fixture.open().await;
        for (run, event) in commits {
            append(&store, run, event).await.unwrap();
        }
        fixture
    }

    async fn open(&self) -> LocalStore {
        LocalStore::open(self.0.path()).await.unwrap()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn journal(&self) -> Vec<u8> {
        fs::read(self.path("journal")).unwrap()
    }

    fn flip(&self, needle: &str) {
        let mut journal = self.journal();
        let at = journal
            .windows(needle.len())
            .position(|window| window == needle.as_bytes())
            .unwrap();
        journal[at] ^= 1;
        fs::write(self.path("journal"), journal).unwrap();
    }
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] })
        .collect()
}

#[tokio::test]
async fn a_tail_torn_at_any_byte_is_dropped_and_the_log_goes_on() {
    let fixture = Fixture::with(&[("a", "one")]).await;
    let kept = fixture.journal().len();
    append(&fixture.open().await, "a", "two").await.unwrap();
    let whole = fixture.journal();
    for cut in kept..whole.len() {
        // A tear leaves the file short, or as long as it was meant to be with zeroes for the rest.
        let mut torn = whole[..cut].to_vec();
        torn.resize(if cut % 2 == 0 { cut } else { whole.len() + 100 }, 0);
        fs::write(fixture.path("journal"), &torn).unwrap();
        let store = fixture.open().await;
        assert_eq!(events(&store, "a").await.unwrap(), ["one"], "cut at {cut}");
        assert_eq!(store.damage().await.unwrap(), []);
        assert_eq!(fixture.journal(), torn, "reading must not write");
        append(&store, "a", "three").await.unwrap();
        assert_eq!(events(&store, "a").await.unwrap(), ["one", "three"]);
    }
    fs::remove_dir_all(fixture.path("index")).unwrap();
    assert_eq!(
        events(&fixture.open().await, "a").await.unwrap(),
        ["one", "three"]
    );
}

#[tokio::test]
async fn damage_in_the_middle_is_reported_and_spares_other_runs() {
    let commits = [
        ("hit", "first"),
        ("spared", "x"),
        ("hit", "second"),
        ("hit", "third"),
        ("spared", "y"),
    ];
    // The last event of a run is the hard case: no later event of the run shows the gap.
    for (victim, readable) in [("first", 0), ("second", 1), ("third", 2)] {
        for keep_index in [true, false] {
            let fixture = Fixture::with(&commits).await;
            fixture.flip(victim);
            let damaged = fixture.journal();
            if !keep_index {
                fs::remove_dir_all(fixture.path("index")).unwrap();
            }
            let store = fixture.open().await;
            let Err(StoreError::Damaged { run, damage, .. }) = events(&store, "hit").await else {
                panic!("damage to {victim} went unnoticed");
            };
            assert_eq!(run, id("hit"));
            assert!(
                damage.path.ends_with("journal") && damaged[damage.offset as usize..].starts_with(b"\xffGF")
            );
            assert_eq!(
                store.read(&id("hit"), 0).await.map_or(0, |page| page.len()),
                readable
            );
            if !keep_index {
                assert_eq!(store.damage().await.unwrap(), [damage]);
                assert!(matches!(
                    append(&store, "hit", "more").await,
                    Err(StoreError::Damaged { .. })
                ));
            }
            append(&store, "spared", "z").await.unwrap();
            assert_eq!(events(&store, "spared").await.unwrap(), ["x", "y", "z"]);
            assert!(
                fixture.journal().starts_with(&damaged),
                "the file must never be cut"
            );
        }
    }
}

#[tokio::test]
async fn a_thorough_reader_finds_damage_beside_an_entry_while_the_index_is_still_there() {
    let fixture = Fixture::with(&[("a", "one"), ("b", "two")]).await;
    let mut journal = fixture.journal();
    let first_frame = journal.windows(4).position(|four| four == b"\xffGF\xfe").unwrap();
    journal[first_frame + 8] ^= 1;
    fs::write(fixture.path("journal"), journal).unwrap();
    let store = fixture.open().await;
    assert!(matches!(
        store.read_thoroughly(&id("a"), 0).await,
        Err(StoreError::Damaged { .. })
    ));
    assert_eq!(store.read_thoroughly(&id("b"), 0).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_snapshot_that_is_garbled_or_of_another_history_is_not_given() {
    let fixture = Fixture::with(&[]).await;
    let (store, file) = (fixture.open().await, fixture.path("index/states/a"));
    let commit =
        Commit::new(id("a"), Default::default(), [b"one".to_vec()]).with_snapshot(Some(b"state".to_vec()));
    store.append(commit).await.unwrap();
    assert!(store.snapshot(&id("a")).await.unwrap().is_some());
    let whole = fs::read(&file).unwrap();
    let mut garbled = whole.clone();
    garbled[whole.len() - 5] ^= 1;
    fs::write(&file, garbled).unwrap();
    assert_eq!(store.snapshot(&id("a")).await.unwrap(), None);

    store.delete(&id("a")).await.unwrap();
    append(&store, "a", "another").await.unwrap();
    fs::write(&file, whole).unwrap();
    assert_eq!(store.snapshot(&id("a")).await.unwrap(), None);
}

#[tokio::test]
async fn a_frame_inside_a_text_is_not_taken_for_a_real_one() {
    let fixture = Fixture::with(&[("a", "one")]).await;
    let store = fixture.open().await;
    let copy_of_itself =
        Commit::new(id("b"), Default::default(), [b"x".to_vec()]).with_blobs([fixture.journal()]);
    store.append(copy_of_itself.with_snapshot(None)).await.unwrap();
    drop(store);
    let mut journal = fixture.journal();
    let second_frame = journal
        .windows(4)
        .enumerate()
        .filter(|(_, four)| four == b"\xffGF\xfe")
        .nth(1)
        .unwrap()
        .0;
    journal[second_frame] = 0;
    fs::write(fixture.path("journal"), journal).unwrap();
    let store = fixture.open().await;
    assert_eq!(
        (store.list().await.unwrap(), store.damage().await.unwrap()),
        (vec![id("a")], vec![])
    );
}

#[tokio::test]
async fn a_garbled_index_loses_nothing() {
    let written: Vec<String> = (0..400).map(|number| format!("event {number}")).collect();
    let fixture = Fixture::with(
        &written
            .iter()
            .map(|event| ("a", event.as_str()))
            .collect::<Vec<_>>(),
    )
    .await;
    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..40 {
        let store = fixture.open().await;
        let note_of_a_killed_owner = fs::read(fixture.path("index.state")).unwrap();
        drop(store);
        for file in files(&fixture.path("index")) {
            let mut bytes = fs::read(&file).unwrap();
            let used = bytes.iter().rposition(|byte| *byte != 0).unwrap_or(0);
            match random.u8(..5) {
                0 => random.fill(&mut bytes),
                1 => bytes.truncate(random.usize(..=used)),
                2 | 3 if used > 0 => (0..3).for_each(|_| bytes[random.usize(..used)] ^= random.u8(1..)),
                _ => continue,
            }
            fs::write(file, bytes).unwrap();
        }
        if round % 4 != 0 {
            fs::write(fixture.path("index.state"), note_of_a_killed_owner).unwrap();
        }
        assert_eq!(
            events(&fixture.open().await, "a").await.unwrap(),
            written,
            "round {round}"
        );
    }
}

#[tokio::test]
async fn an_index_that_is_behind_or_foreign_is_not_believed() {
    let (fixture, other) = (
        Fixture::with(&[("a", "one")]).await,
        Fixture::with(&[("b", "uno")]).await,
    );
    let shorter = fixture.journal();
    append(&fixture.open().await, "a", "two").await.unwrap();
    let longer = fixture.journal();
    for (journal, run, expected) in [
        (shorter, "a", &["one"][..]),
        (longer, "a", &["one", "two"]),
        (other.journal(), "b", &["uno"]),
    ] {
        fs::write(fixture.path("journal"), journal).unwrap();
        let store = fixture.open().await;
        assert_eq!(store.list().await.unwrap(), [id(run)]);
        assert_eq!(events(&store, run).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn a_snapshot_outlives_its_process_but_not_a_reboot() {
    let fixture = Fixture::with(&[]).await;
    let commit =
        Commit::new(id("a"), Default::default(), [b"one".to_vec()]).with_snapshot(Some(b"state".to_vec()));
    let head = fixture.open().await.append(commit).await.unwrap();
    assert_eq!(
        fixture.open().await.snapshot(&id("a")).await.unwrap(),
        Some((head, b"state".to_vec()))
    );

    let note = fs::read_to_string(fixture.path("index.state")).unwrap();
    fs::write(
        fixture.path("index.state"),
        format!("another boot\n{}", note.lines().last().unwrap()),
    )
    .unwrap();
    let store = fixture.open().await;
    assert_eq!(
        (
            store.snapshot(&id("a")).await.unwrap(),
            store.head(&id("a")).await.unwrap()
        ),
        (None, head)
    );
}

#[tokio::test]
async fn a_guest_takes_over_from_an_owner_that_left() {
    let fixture = Fixture::with(&[("a", "one")]).await;
    let (owner, guest) = (fixture.open().await, fixture.open().await);
    let _lease = guest.lease(&id("a")).await.unwrap();
    append(&guest, "a", "two").await.unwrap();
    drop(owner);
    append(&guest, "a", "three").await.unwrap();
    let newcomer = fixture.open().await;
    assert_eq!(events(&newcomer, "a").await.unwrap(), ["one", "two", "three"]);
    assert!(
        newcomer.driver(&id("a")).await.unwrap().is_some(),
        "a lease outlives the store's owner"
    );
}

#[tokio::test]
async fn a_repeated_blob_is_stored_once() {
    let fixture = Fixture::with(&[]).await;
    let store = fixture.open().await;
    for _ in 0..10 {
        let head = store.head(&id("a")).await.unwrap();
        store
            .append(Commit::new(id("a"), head, [vec![1]]).with_blobs(vec![vec![9; 100_000]; 2]))
            .await
            .unwrap();
    }
    assert!((100_000..102_000).contains(&fixture.journal().len()));
}

#[tokio::test]
async fn only_a_store_or_an_empty_folder_is_opened() {
    let fixture = Fixture::with(&[]).await;
    assert_eq!(
        fs::metadata(fixture.0.path()).unwrap().permissions().mode() & 0o777,
        0o700
    );
    fs::write(fixture.path("journal"), "dear diary, today was a long day indeed").unwrap();
    let error = LocalStore::open(fixture.0.path()).await.err().unwrap();
    assert!(error.to_string().contains("is not a journal"), "{error}");

    let project = tempfile::tempdir().unwrap();
    fs::write(project.path().join("main.c"), "").unwrap();
    let error = LocalStore::open(project.path()).await.err().unwrap();
    assert!(error.to_string().contains("holds other files"), "{error}");
    assert_eq!(files(project.path()).len(), 1);
}

#[tokio::test]
async fn a_damaged_header_is_survived_if_the_stores_id_is_intact() {
    let fixture = Fixture::with(&[("a", "one")]).await;
    fixture.flip("GATEFOLD");
    assert_eq!(events(&fixture.open().await, "a").await.unwrap(), ["one"]);
}

#[tokio::test]
async fn commits_that_wait_together_share_a_frame() {
    let fixture = Fixture::with(&[]).await;
    let (store, mut writers) = (
        std::sync::Arc::new(fixture.open().await),
        tokio::task::JoinSet::new(),
    );
    for (run, store) in std::iter::repeat_n(store, 64).enumerate() {
        writers.spawn(async move {
            for _ in 0..10 {
                append(&store, &run.to_string(), "event").await.unwrap();
            }
        });
    }
    writers.join_all().await;
    let frames = fixture
        .journal()
        .windows(4)
        .filter(|four| four == b"\xffGF\xfe")
        .count();
    assert!((10..640).contains(&frames), "{frames} frames for 640 commits");
}

#[tokio::test]
async fn short_lived_processes_leave_sled_shut_and_lose_nothing_by_it() {
    let fixture = Fixture::with(&[("b", "b"), ("a", "a")]).await;
    let opened = || {
        fs::metadata(fixture.path("index.state"))
            .unwrap()
            .modified()
            .unwrap()
    };
    let (before, mut expected) = (opened(), [vec!["a".to_owned()], vec!["b".to_owned()]]);
    append(&fixture.open().await, "a", "again").await.unwrap();
    expected[0].push("again".into());
    assert_eq!(opened(), before);

    // Each turn to the other run needs the whole index, which is behind the excerpt by then.
    for (step, (run, commits)) in [(0, 1), (1, 1), (1, 300), (1, 2), (0, 1), (0, 1)]
        .into_iter()
        .enumerate()
    {
        let (store, name) = (fixture.open().await, ["a", "b"][run]);
        for commit in 0..commits {
            expected[run].push(format!("{step}.{commit}"));
            append(&store, name, expected[run].last().unwrap()).await.unwrap();
        }
        assert_eq!(events(&store, name).await.unwrap(), expected[run]);
    }
    fixture.open().await.delete(&id("a")).await.unwrap();
    append(&fixture.open().await, "a", "anew").await.unwrap();
    let store = fixture.open().await;
    assert_eq!(events(&store, "a").await.unwrap(), ["anew"]);
    assert_eq!(events(&store, "b").await.unwrap(), expected[1]);
}
