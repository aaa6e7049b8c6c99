//! Any change to an export. What still verifies has the same events.

#![no_main]

use std::io::Write;
use std::sync::{Arc, LazyLock};

use gatefold::Engine;
use gatefold::internal::{ExportFile, NewRun, Variation};
use gatefold_core::Limits;
use gatefold_store::{Head, MemoryStore};

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap()
        .block_on(work)
}

static ORIGINAL: LazyLock<(Vec<u8>, Head)> = LazyLock::new(|| {
    let mode = "format = 1\nname = 'm'\nphase = [{ name = 'a', approve = '?' }]";
    let workflow = gatefold_modes::load_texts(&[("m.toml", mode)], &Limits::default()).unwrap();
    let (engine, mut export) = (Engine::new(Arc::new(MemoryStore::new())), Vec::new());
    let new = NewRun::new("r".parse().unwrap(), workflow.into(), "a \"goal\"\n");
    let head = block_on(async {
        engine
            .export(&engine.start(new).await?.run().id, &mut export)
            .await
    });
    (export, head.unwrap())
});

libfuzzer_sys::fuzz_target!(|splices: Vec<(u16, u8, &[u8])>| {
    let (mut bytes, head) = ORIGINAL.clone();
    for (at, length, with) in splices {
        let at = usize::from(at) % (bytes.len() + 1);
        bytes.splice(
            at..bytes.len().min(at + usize::from(length)),
            with.iter().copied(),
        );
    }
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(&bytes).unwrap();
    let Ok(export) = ExportFile::open(file, &Limits::default()) else {
        return;
    };
    let (id, engine) = (export.run().clone(), Engine::new(Arc::new(export)));
    block_on(async {
        let audit = engine.verify(&id).await.unwrap();
        if audit.flaw().is_none() {
            assert_eq!(audit.head, head);
            assert!(
                engine
                    .what_if(&id, &Variation::default(), &mut Default::default())
                    .await
                    .unwrap()
                    .difference
                    .is_none()
            );
        }
    });
});
