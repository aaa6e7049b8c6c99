//! How long the page's server takes for a large run, a large change and a large store, against small ones.
//!
//! Each measurement has a server of its own, so nothing is cached.

#![allow(clippy::print_stdout)]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use gatefold::{BoxError, Context, Engine, Worker};
use gatefold_test_support::measure::{median, scratch, timed};
use serde_json::{Value, json};
use tokio::task::JoinSet;

const GATEFOLD: &str = env!("CARGO_BIN_EXE_gatefold");
const REPEATS: usize = 7;
/// So many rounds of a phase that writes a note, and then a change of so many files.
const MODE: &str = r#"format = 1
name = "m"
inputs = { rounds = 1, files = 1 }
phase = [
    { name = "note", write = "{{ round }}", max_rounds = "rounds", on = { done = "note", exhausted = "build" } },
    { name = "build", routed = true, tools = "write", run = 'for n in $(seq $GATEFOLD_INPUT_FILES); do seq $n 999 | head -50 >$n.txt; done', on.pass = "sign" },
    { name = "sign", routed = true, approve = "Good?", on.approved = "end" },
]"#;

struct Server(Child, String);

impl Server {
    fn start(project: &Path) -> Self {
        let mut command = Command::new(GATEFOLD);
        let mut child = command
            .arg("ui")
            .current_dir(project)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut url = String::new();
        BufReader::new(child.stdout.as_mut().unwrap())
            .read_line(&mut url)
            .unwrap();
        Self(child, url.trim().to_owned())
    }

    fn get(&self, path: &str) -> Value {
        let (address, token) = self.1.strip_prefix("http://").unwrap().split_once("/?").unwrap();
        let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
        let request = format!("GET {path}&{token} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n");
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut response).unwrap();
        serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1)
            .unwrap_or_else(|_| panic!("{response}"))
    }

    fn view(&self, view: &Value) -> Value {
        self.get(&format!(
            "/runs/r?view={}",
            String::from_iter(view.to_string().bytes().map(|byte| format!("%{byte:02x}")))
        ))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// All that the page asks for to show the decision, the first file and the last events.
fn open_run(server: &Server) {
    let events = server.view(&json!("run"))["events"].as_u64().unwrap();
    let size = server.view(&json!("mode"))["page_events"].as_u64().unwrap();
    let change = &server.view(&json!({ "review": ["w1", null] }))["change"];
    server.view(&json!({ "files": change }));
    server.view(&json!({ "lines": [change, 0, 0] }));
    server.view(&json!({ "events": (events - 1) / size }));
}

fn evidence(server: &Server) {
    server.view(&json!({ "evidence": null }));
}

fn open_list(server: &Server) {
    server.get("/runs?show=inbox");
    assert_eq!(server.get("/runs?show=all")["runs"].as_array().unwrap().len(), 50);
}

fn search_every_goal(server: &Server) {
    let mut page = server.get("/runs?words=nowhere");
    while let Some(next) = page["next"].as_str() {
        page = server.get(&format!("/runs?words=nowhere&after={next}"));
    }
}

fn with_run(rounds: u32, files: u32) -> tempfile::TempDir {
    let folder = scratch();
    std::fs::write(folder.path().join("m.toml"), MODE).unwrap();
    let start = format!(
        "git init -q && git add . && git -c user.name=a -c user.email=a@example.invalid commit -qm first
        '{GATEFOLD}' run ./m.toml g --id=r --sandbox=off --input=rounds={rounds} --input=files={files} >/dev/null 2>&1; [ $? = 3 ]"
    );
    timed(folder.path(), "sh", &["-c", &start], "");
    folder
}

async fn with_runs(runs: u32) -> tempfile::TempDir {
    let folder = scratch();
    timed(folder.path(), "git", &["init", "-q"], "");
    let worker = Worker::new(Engine::open(folder.path().join(".git/gatefold")).await.unwrap());
    let function = worker
        .register("f@1", async |_: Context, number: u32| Ok::<_, BoxError>(number))
        .unwrap();
    for batch in Vec::from_iter(0..runs).chunks(64) {
        let run = |&number: &u32| {
            let function = function.clone();
            async move {
                function
                    .start(&number.to_string(), &number)
                    .await
                    .unwrap()
                    .result::<u32>()
                    .await
                    .unwrap()
            }
        };
        JoinSet::from_iter(batch.iter().map(run)).join_all().await;
    }
    assert!(worker.shutdown(Duration::from_secs(5)).await);
    folder
}

fn compare(what: &str, ask: fn(&Server), small: &Path, large: &Path) {
    let millis = |project| {
        let (server, began) = (Server::start(project), Instant::now());
        ask(&server);
        began.elapsed().as_secs_f64() * 1e3
    };
    let pairs = Vec::from_iter((0..REPEATS).map(|_| (millis(small), millis(large))));
    let ratio = median(pairs.iter().map(|(small, large)| large / small));
    println!(
        "{what}: {ratio:.1} times as long ({:.0} ms)",
        median(pairs.iter().map(|(_, large)| *large))
    );
}

#[tokio::main]
async fn main() {
    let [small, long, wide] =
        [(100, 1), (25_000, 1), (100, 500)].map(|(rounds, files)| with_run(rounds, files));
    let events = [&small, &long].map(|run| Server::start(run.path()).view(&json!("run"))["events"].take());
    compare(
        &format!("opening {} events against {}", events[1], events[0]),
        open_run,
        small.path(),
        long.path(),
    );
    compare("their evidence", evidence, small.path(), long.path());
    compare("opening 500 files against 1", open_run, small.path(), wide.path());
    let (few, many) = (with_runs(100).await, with_runs(10_000).await);
    compare(
        "listing 10,000 runs against 100",
        open_list,
        few.path(),
        many.path(),
    );
    compare(
        "searching all their goals",
        search_every_goal,
        few.path(),
        many.path(),
    );
}
