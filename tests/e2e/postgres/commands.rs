//! The command line on a database.

use gatefold::{Context, Engine, Worker};
use gatefold_test_support::postgres::Server;

use crate::durability::saved;
use crate::test_project::{AGENT, TASK, TestProject, eventually};

const SIGNED: &str = "{ name = 'a', agent = 'x', prompt = 'p' }, { name = 'sign', approve = '?' }, { name = 'b', run = 'touch shipped' }";

fn restore(server: &Server, dump: &str) {
    std::fs::write(server.file("saved.sql"), dump).unwrap();
    server.shell(&format!(
        "psql -X -v ON_ERROR_STOP=1 '{}' -f saved.sql",
        server.url("")
    ));
}

fn on(machine: &str, server: &Server) -> TestProject {
    let mut project = TestProject::new();
    project.environment.extend([
        ("GATEFOLD_STORE", server.url("")),
        ("GATEFOLD_MACHINE", machine.into()),
    ]);
    project
}

#[test]
#[ignore = "needs PostgreSQL; .ci/run installs it"]
fn a_killed_run_is_interrupted_at_once_and_its_call_is_adopted() {
    let server = Server::start();
    let project = on("one", &server).holding("loop/build 1");
    let driver = project.start(&TASK);
    project.held();
    project
        .gatefold("resume r")
        .exits(1)
        .says("is being driven by process");
    driver.kill();
    eventually("its lease is gone", || {
        project.status()["status"] == "interrupted"
    });
    project.gatefold("resume r --detach").exits(0);
    project.release();
    eventually("it completes", || project.status()["status"] == "completed");
    assert_eq!(
        project
            .calls()
            .iter()
            .filter(|call| call.contains("build.1"))
            .count(),
        1
    );
    for command in ["verify r", "diff r", "why r", "runs", "delete r", "gc"] {
        project.gatefold(command).exits(0);
    }
    assert_eq!(server.sql("SELECT count(*) FROM gatefold.blobs"), "0");
    assert!(!project.store().exists());
}

#[test]
#[ignore = "needs PostgreSQL; .ci/run installs it"]
fn a_run_stays_with_its_machine_until_a_person_moves_it() {
    let server = Server::start();
    let (one, two) = (on("one", &server), on("two", &server));
    one.run_mode(SIGNED).exits(3);
    let _worker = two.start(&["worker"]);
    two.gatefold("approve r").exits(0);
    two.run(&[
        "run",
        &two.mode("{ name = 'a', run = 'true' }"),
        "goal",
        "--id=own",
        "--enqueue",
        AGENT,
    ])
    .exits(0);
    eventually("the worker drives its own", || {
        two.gatefold("status own --json").json()["status"] == "completed"
    });
    two.gatefold("status r")
        .exits(0)
        .says("queued")
        .says("one, which has its files")
        .says("resume r --here");
    two.gatefold("resume r")
        .exits(1)
        .says("has its files on the machine one");

    two.gatefold("resume r --here").exits(0);
    assert!(two.root.join("shipped").exists() && !one.root.join("shipped").exists());
    assert_eq!(
        (two.status()["machine"].as_str(), two.calls().len()),
        (Some("two"), 0)
    );
    one.gatefold("log r")
        .exits(0)
        .says("tester moves the run to the machine two");
    one.gatefold("verify r").exits(0);
}

#[test]
#[ignore = "needs PostgreSQL; .ci/run installs it"]
fn a_replacement_worker_does_not_repeat_a_once_command() {
    let server = Server::start();
    let mut project = on("one", &server).holding("publish 1");
    let driver = project.start_mode("{ name = 'publish', once = true, run = 'sh $NOTES/agent.sh' }");
    project.held();
    driver.kill();
    // It has the machine's name and its project, and nothing of its calls.
    project.environment.insert(
        "XDG_STATE_HOME",
        project.notes.join("new disk").display().to_string(),
    );
    let _worker = project.start(&["worker"]);
    eventually("it is in doubt", || {
        project.status()["waiting"][0]["kind"] == "in_doubt"
    });
    project.release();
    assert_eq!(project.calls().len(), 1);
}

#[test]
#[ignore = "needs PostgreSQL; .ci/run installs it"]
fn an_exported_run_goes_on_in_the_database_and_no_password_is_shown() {
    let (server, project) = (Server::start(), TestProject::new());
    project.run_mode(SIGNED).exits(3);
    project.put_note("r.jsonl", &project.gatefold("export r").stdout);
    for (command, code) in [
        ("import ../notes/r.jsonl", 0),
        ("status r", 0),
        ("status q", 1),
        ("approve r", 0),
        ("resume r", 0),
        ("verify r", 0),
    ] {
        let ran = project
            .gatefold(&format!("{command} --store {}", server.url("")))
            .exits(code);
        assert!(!(ran.stdout + &ran.stderr).contains("sesame"));
    }
    assert_eq!(
        (project.calls().len(), project.root.join("shipped").exists()),
        (1, true)
    );
    let elsewhere = on("one", &server);
    assert!(!elsewhere.gatefold("--help").exits(0).stdout.contains("sesame"));
    elsewhere
        .gatefold("start task goal --session s")
        .exits(2)
        .says("needs a local store");
}

#[test]
#[ignore = "needs PostgreSQL; .ci/run installs it"]
fn the_password_is_in_no_argument_and_no_file_and_is_masked() {
    let (server, project) = (Server::start(), TestProject::new().hook("env; hold"));
    let store = format!("--store={}", server.url(""));
    let roles = "role = [{ name = 'boss', spawns = ['w'] }, { name = 'w' }]";
    project.put_note(
        "m.toml",
        &format!("format = 1\nname = 'm'\nphase = [{{ name = 'lead', delegate = 'boss' }}]\n{roles}"),
    );
    project
        .run(&["run", "../notes/m.toml", "g", "--id=r", AGENT, "--detach", &store])
        .exits(0);
    // The agent, its shell, its supervisor and the driver.
    let family = "for _ in 1 2 3 4; do cat /proc/$p/cmdline; p=$(cut -d' ' -f4 /proc/$p/stat); [ $p -gt 1 ] || break; done";
    let arguments = project.shell(&format!("p={}; {family}", project.held()));
    assert!(
        arguments.contains("drive") && !arguments.contains("sesame"),
        "{arguments}"
    );
    project.shell("! grep -r sesame $NOTES/.local");
    project.release();
    let export = || project.run(&["export", "r", &store]).stdout;
    eventually("it ends", || export().contains("run_ended"));
    assert!(export().contains("tester:[secret ") && !export().contains("sesame"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run installs it"]
async fn an_imported_function_goes_on_and_takes_a_signal_from_the_command_line() {
    let (server, folder) = (Server::start(), tempfile::tempdir().unwrap());
    let serve = |engine: Engine, word: &'static str| {
        let function = move |context: Context, ()| async move {
            let first: String = context
                .step("first", (), async move |(), _| Ok(word.to_owned()))
                .await?;
            Ok(first + &context.signal::<String>("second").await?)
        };
        Worker::new(engine).register("f@1", function).unwrap()
    };
    let (local, shared) = (
        Engine::open(folder.path()).await.unwrap(),
        Engine::open(server.url("")).await.unwrap(),
    );
    serve(local.clone(), "local")
        .start("r", &())
        .await
        .unwrap()
        .at_rest()
        .await
        .unwrap();
    let mut export = Vec::new();
    local.export(&"r".parse().unwrap(), &mut export).await.unwrap();
    let project = on("one", &server);
    project.put_note("r.jsonl", &String::from_utf8(export).unwrap());
    project.gatefold("import ../notes/r.jsonl").exits(0);

    let run = serve(shared, "shared").start("r", &()).await.unwrap();
    project
        .gatefold("status r")
        .exits(0)
        .says("gatefold signal r second JSON");
    project.run(&["signal", "r", "second", r#"" and on""#]).exits(0);
    assert_eq!(run.result::<String>().await.unwrap(), "local and on");
    project.gatefold("verify r").exits(0);
}

#[test]
#[ignore = "needs PostgreSQL; .ci/run installs it"]
fn a_saved_database_opens_verifies_and_goes_on() {
    let server = Server::start();
    restore(&server, include_str!("../../saved/1/postgres.sql"));
    let project = on("saved", &server);
    project.gatefold("status waiting").exits(0).says("Ship it?");
    project.gatefold("approve asking").exits(0);
    project
        .gatefold("resume asking --here")
        .exits(0)
        .says("completed");
    project.run_mode(SIGNED).exits(3);
    for run in ["asking", "waiting", "r"] {
        project.run(&["verify", run]).exits(0).says("is consistent");
    }
}

#[test]
#[ignore = "needs PostgreSQL; .ci/run installs it"]
fn what_the_url_leaves_out_comes_from_libpqs_variables_and_password_file() {
    let (server, mut project) = (Server::start(), TestProject::new());
    let url = server.url("");
    let password = url.split([':', '@']).nth(2).unwrap();
    let port = server.sql("SHOW port");
    project.put_note(
        ".pgpass",
        &format!("other:*:*:*:wrong\nlocalhost:{port}:*:tester:{password}\n"),
    );
    project.shell("chmod 600 ~/.pgpass");
    project.environment.extend([
        ("GATEFOLD_STORE", "postgres:///postgres".into()),
        ("PGHOST", "localhost".into()),
        ("PGPORT", port),
        ("PGUSER", "tester".into()),
    ]);
    project.run_mode(SIGNED).exits(3);
    project.environment.insert("PGSSLMODE", "verify-full".into());
    project.gatefold("status r").exits(1).says("certificate");
    project
        .environment
        .insert("PGSSLROOTCERT", server.file("ca.crt").display().to_string());
    project.gatefold("status r").exits(0);
}

#[test]
#[ignore = "needs PostgreSQL; .ci/run installs it"]
fn a_driver_outlasts_a_server_that_is_read_only_for_a_while() {
    let server = Server::start();
    server.sql("ALTER ROLE tester SET statement_timeout = 1000");
    let project = on("one", &server).holding("a 1");
    let driver = project.start_mode(SIGNED);
    project.held();
    let set_read_only = |switch: &str| {
        server.sql(&format!(
            "ALTER SYSTEM SET default_transaction_read_only = {switch}"
        ));
        server.sql("SELECT pg_reload_conf()");
    };
    set_read_only("on");
    project.release();
    eventually("a write is refused", || {
        server.shell("cat log").contains("read-only transaction")
    });
    set_read_only("off");
    driver.finish().exits(3).says("sign");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run installs it"]
async fn the_saved_database_of_release_2_verifies_and_goes_on() {
    let server = Server::start();
    restore(&server, include_str!("../../saved/2/postgres.sql"));
    let project = on("saved", &server);
    saved::check_runs(&project, "2");
    project
        .gatefold("verify signed")
        .exits(0)
        .says("signed     `approved` in ok");
    saved::go_on_from_release_2(&project, &server.url("")).await;
}
