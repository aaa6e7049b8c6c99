use std::sync::Arc;

use gatefold_store::{Commit, Head, PostgresStore, Store, StoreError, conformance_tests};
use gatefold_test_support::postgres::Server;

mod conformance {
    use super::*;

    conformance_tests!(
        #[ignore = "needs PostgreSQL; .ci/run installs it"]
        ({
            let server = Server::start();
            let url = server.url("");
            // At once, so that both try to create the schema.
            let (first, second) =
                tokio::try_join!(PostgresStore::open(&url), PostgresStore::open(&url)).unwrap();
            ((Arc::new(first) as _, Arc::new(second) as _), server)
        })
    );
}

async fn refusal(url: &str) -> String {
    PostgresStore::open(url)
        .await
        .err()
        .expect("it is refused")
        .to_string()
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run installs it"]
async fn tls_is_used_if_it_is_offered_and_checked_if_that_is_asked() {
    let server = Server::start();
    let trusted = format!(
        "sslmode=verify-full&sslrootcert={}",
        server.file("ca.crt").display()
    );
    for (name, parameters, encrypted) in [
        ("a", "", "t"),
        ("b", "sslmode=disable", "f"),
        ("c", "sslmode=require", "t"),
        ("d", &trusted, "t"),
    ] {
        let url = server.url(&format!("{parameters}&application_name={name}"));
        let _store = PostgresStore::open(&url).await.unwrap();
        let sql = format!(
            "SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = '{name}'"
        );
        assert_eq!(server.sql(&sql), encrypted, "{parameters}");
    }
    assert!(
        refusal(&server.url("sslmode=verify-full"))
            .await
            .contains("UnknownIssuer")
    );
    assert!(
        refusal(&server.url(&trusted).replace("localhost", "127.0.0.1"))
            .await
            .contains("not valid for name")
    );
    assert!(
        refusal(&server.url("sslrootcert=missing.crt"))
            .await
            .contains("missing.crt")
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run installs it"]
async fn a_wrong_url_or_a_newer_schema_is_refused_without_showing_the_password() {
    let server = Server::start();
    for (url, cause) in [
        (
            server.url("").replace("sesame", "sesame2"),
            "password authentication failed",
        ),
        (server.url("").replace("/postgres?", "/other?"), "does not exist"),
        (server.url("lease=soon"), "give `lease` a time"),
        (server.url("password=top@sesame"), "%40"),
        (server.url("colour=blue"), "colour"),
    ] {
        let refusal = refusal(&url).await;
        assert!(
            refusal.contains(cause) && !refusal.contains("sesame"),
            "{refusal}"
        );
    }
    PostgresStore::open(&server.url("")).await.unwrap();
    server.sql("INSERT INTO gatefold.versions VALUES (99)");
    assert!(refusal(&server.url("")).await.contains("upgrade Gatefold"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run installs it"]
async fn leases_watchers_and_commits_outlast_a_crash_of_the_server() {
    let server = Server::start();
    server.sql("ALTER DATABASE postgres SET synchronous_commit = off");
    let (run, url) = ("r".parse().unwrap(), server.url(""));
    let (driver, other) = (
        PostgresStore::open(&url).await.unwrap(),
        PostgresStore::open(&url).await.unwrap(),
    );
    let lease = driver.lease(&run).await.unwrap();
    let append = |after| {
        driver.append(Commit::new(run.clone(), after, [b"event".to_vec()]).under(Some(lease.token())))
    };
    other.lease(&run).await.unwrap_err();
    let head = append(Head::default()).await.unwrap();
    let (watched, appended) = tokio::join!(other.watch(&run, 1), async {
        server.crash_and_restart();
        assert!(matches!(other.lease(&run).await, Err(StoreError::Leased { .. })));
        append(head).await
    });
    assert_eq!((watched.unwrap().seq, appended.unwrap().seq), (2, 2));
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run installs it"]
async fn a_changed_or_missing_row_is_reported() {
    let server = Server::start();
    let (store, run) = (
        PostgresStore::open(&server.url("")).await.unwrap(),
        "r".parse().unwrap(),
    );
    let mut head = Head::default();
    for _ in 0..4 {
        head = store
            .append(Commit::new("r".parse().unwrap(), head, [b"event".to_vec()]))
            .await
            .unwrap();
    }
    server.sql("DELETE FROM gatefold.commits WHERE seq = 2; UPDATE gatefold.commits SET events = set_byte(events, 3, 0) WHERE seq = 4");
    for (after, seq) in [(0, 2), (2, 4)] {
        assert_eq!(store.read(&run, after).await.unwrap().len(), 1);
        assert!(
            matches!(store.read(&run, after + 1).await, Err(StoreError::Altered { seq: at, .. }) if at == seq)
        );
    }
}
