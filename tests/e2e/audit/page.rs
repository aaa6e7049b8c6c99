//! `ui` and `export --html`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use crate::test_project::{GATEFOLD, Running, TestProject};

const HOSTILE: &str =
    r#"</script><script>window.pwned = 1</script><img src=x onerror="window.pwned = 1"><!--<script> &amp;"#;

struct Ui {
    _process: Running,
    url: String,
}

impl Ui {
    fn start(project: &TestProject, arguments: &[&str]) -> Self {
        let (mut process, mut url) = (project.start(&[&["ui"], arguments].concat()), String::new());
        BufReader::new(process.child().stdout.as_mut().unwrap())
            .read_line(&mut url)
            .unwrap();
        Self {
            _process: process,
            url: url.trim().to_owned(),
        }
    }

    /// In `head`, ADDRESS and TOKEN stand for the server's.
    fn ask(&self, request: &str, head: &[&str], body: &str) -> (u16, String) {
        let (address, token) = self
            .url
            .strip_prefix("http://")
            .unwrap()
            .split_once("/?token=")
            .unwrap();
        let own = format!(
            "Connection: close\r\nContent-Type: application/json\r\nContent-Length: {}",
            body.len()
        );
        let request = format!(
            "{request} HTTP/1.1\r\n{}\r\n{own}\r\n\r\n{body}",
            head.join("\r\n")
        );
        let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
        stream
            .write_all(
                request
                    .replace("ADDRESS", address)
                    .replace("TOKEN", &token[..32])
                    .as_bytes(),
            )
            .unwrap();
        stream.read_to_string(&mut response).unwrap();
        (response[9..12].parse().unwrap(), response)
    }
}

const OWN: [&str; 2] = ["Host: ADDRESS", "Authorization: Bearer TOKEN"];
const APPROVE: &str = r#"{"response": {"decide": {"outcome": "approved"}}, "text": ""}"#;

#[test]
fn the_server_answers_only_its_own_page_with_the_token() {
    let project = TestProject::new();
    let ui = Ui::start(&project, &[]);
    assert!(ui.url.starts_with("http://127.0.0.1:") && ui.ask("GET /runs", &OWN, "").1.ends_with("[]"));
    assert!(!project.store().exists());
    project.reviewed("r", 1);
    for (head, status) in [
        (&["Host: ADDRESS"][..], 401),
        (&["Host: ADDRESS", "Authorization: Bearer TOKEN0"], 401),
        (&["Host: localhost.example.invalid", OWN[1]], 403),
        (&[OWN[0], OWN[1], "Origin: http://localhost:1"], 403),
        (&[OWN[0], OWN[1], "Origin: null"], 403),
    ] {
        for request in [
            "GET /",
            "GET /runs/r",
            "GET /nonesuch",
            "POST /runs/r/waits/w1",
            "POST /runs/r/resume",
        ] {
            assert_eq!(ui.ask(request, head, APPROVE).0, status, "{request} {head:?}");
        }
    }
    assert_eq!(ui.ask("GET /?token=TOKEN", &OWN[..1], "").0, 200);
    assert_eq!(ui.ask("GET /runs/r/diffs/--output=made/HEAD", &OWN, "").0, 409);
    assert_eq!(
        ui.ask(
            "POST /runs/r/waits/w1",
            &OWN,
            r#"{"response": "answer", "text": "yes"}"#
        )
        .0,
        409
    );
    assert_eq!(
        (
            project.status()["status"].as_str(),
            project.root.join("made").exists()
        ),
        (Some("waiting"), false)
    );
    assert_eq!(
        ui.ask(
            "POST /runs/r/waits/w1",
            &[OWN[0], OWN[1], "Origin: http://ADDRESS"],
            APPROVE
        )
        .0,
        200
    );
    assert_eq!(project.events("person_responded")[0]["by"], "tester");
}

#[test]
fn a_server_that_an_agent_started_or_that_shows_a_file_takes_no_decision() {
    let mut project = TestProject::new();
    project.put_note("r.jsonl", &project.reviewed("r", 1).gatefold("export r").stdout);
    let of_file = Ui::start(&project, &["../notes/r.jsonl"]);
    project.environment.insert("GATEFOLD_CALL", "some call".into());
    for (ui, why) in [
        (of_file, "can only be read"),
        (Ui::start(&project, &[]), "only a person"),
    ] {
        assert!(ui.ask("GET /runs/r", &OWN, "").1.contains("Publish this?"));
        for request in ["POST /runs/r/waits/w1", "POST /runs/r/resume"] {
            let (status, response) = ui.ask(request, &OWN, APPROVE);
            assert!(status == 409 && response.contains(why), "{response}");
        }
    }
    assert_eq!(project.status()["status"], "waiting");
}

#[test]
#[ignore = "needs Chromium and playwright-core, which .ci/run installs"]
fn in_a_browser_a_live_run_is_watched_and_approved_and_a_reply_stays_text() {
    let tools = std::env::var("GATEFOLD_TEST_AGENTS").expect("set by .ci/run");
    let project = TestProject::new().hook(r#"hold; cat "$NOTES/hostile" | tee page.html; exit"#);
    project.put_note("hostile", HOSTILE);
    project.put_note("browser.mjs", include_str!("browser.mjs"));
    let _run = project.start_mode(
        "{ name = 'build', agent = 'a', prompt = 'p', artifact = 'reply.html' }, { name = 'sign', approve = '{{ phases.build.text }}' },
         { name = 'colour', ask = 'Which?' }, { name = 'publish', run = 'true', requires = ['sign'] }",
    );
    project.held();
    let browse = |arguments: &[&str]| {
        let mut node = project.program(&format!("{tools}/node"));
        Running::start(
            node.arg(project.notes.join("browser.mjs"))
                .arg(&tools)
                .args(arguments),
        )
        .finish()
        .exits(0);
    };
    browse(&["live", &Ui::start(&project, &[]).url]);
    assert_eq!(project.status()["status"], "completed");
    project
        .gatefold("why r")
        .says("tester said so")
        .says("fine by me");

    project.shell(&format!("'{GATEFOLD}' export r --html >\"$NOTES/r.html\""));
    browse(&["copy", &format!("file://{}/r.html", project.notes.display())]);
}
