//! The one suite, on every store.

use std::sync::Arc;

use gatefold_store::conformance::Pair;
use gatefold_store::{LocalStore, MemoryStore, conformance_tests};

/// The first handle owns the store, and the second reaches it over the socket.
async fn local(inner: &str) -> (Pair, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let open = async || Arc::new(LocalStore::open(folder.path().join(inner)).await.unwrap());
    ((open().await, open().await), folder)
}

mod memory {
    use super::*;
    conformance_tests!(
        ({
            let store = Arc::new(MemoryStore::new());
            ((store.clone() as _, store as _), ())
        })
    );
}

mod local_from_its_owner {
    use super::*;
    conformance_tests!((local("store").await));
}

mod local_from_a_guest_in_a_deep_folder {
    use super::*;
    conformance_tests!(
        ({
            let ((owner, guest), folder) = local(&"deep/".repeat(40)).await;
            ((guest, owner), folder)
        })
    );
}
