//! `ui` and `export --html`.

mod in_browser;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::test_project::{Running, TestProject, eventually};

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

    /// A view of the run `r`.
    #[track_caller]
    fn view(&self, view: &Value) -> Value {
        let encoded = String::from_iter(view.to_string().bytes().map(|byte| format!("%{byte:02x}")));
        let (status, response) = self.ask(&format!("GET /runs/r?view={encoded}"), &OWN, "");
        assert_eq!(status, 200, "{response}");
        serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap()
    }

    /// An approval of the files that a review shows now.
    fn approval(&self, wait: &str) -> String {
        let shown = &self.view(&json!({ "review": [wait, null] }))["shown"];
        json!({ "action": { "respond": [wait, { "decide": { "outcome": "approved" } }] }, "shown": shown })
            .to_string()
    }
}

const OWN: [&str; 2] = ["Host: ADDRESS", "Authorization: Bearer TOKEN"];
const RESUME: &str = r#"{"action": "resume"}"#;

#[test]
fn the_server_answers_only_its_own_page_with_the_token() {
    let project = TestProject::new();
    let ui = Ui::start(&project, &[]);
    assert!(
        ui.url.starts_with("http://127.0.0.1:") && ui.ask("GET /runs", &OWN, "").1.contains(r#""runs":[]"#)
    );
    assert!(!project.store().exists());
    project.reviewed("r", 1);
    for (head, status) in [
        (&["Host: ADDRESS"][..], 401),
        (&["Host: ADDRESS", "Authorization: Bearer TOKEN0"], 401),
        (&["Host: localhost.example.invalid", OWN[1]], 403),
        (&[OWN[0], OWN[1], "Origin: http://localhost:1"], 403),
        (&[OWN[0], OWN[1], "Origin: null"], 403),
    ] {
        for request in ["GET /", "GET /runs/r", "GET /nonesuch", "POST /runs/r"] {
            assert_eq!(ui.ask(request, head, RESUME).0, status, "{request} {head:?}");
        }
    }
    assert_eq!(ui.ask("GET /?token=TOKEN", &OWN[..1], "").0, 200);
    let option_as_tree = "GET /runs/r?view=%7B%22files%22:[%22--output=made%22,%22HEAD%22]%7D";
    assert!(ui.ask(option_as_tree, &OWN, "").1.contains("not on this machine"));
    for unfit in [json!("answer"), json!({ "decide": { "outcome": "approved" } })] {
        let unseen = json!({ "action": { "respond": ["w1", unfit] }, "text": "yes" });
        assert_eq!(ui.ask("POST /runs/r", &OWN, &unseen.to_string()).0, 409);
    }
    assert_eq!(
        (
            project.status()["status"].as_str(),
            project.root.join("made").exists()
        ),
        (Some("waiting"), false)
    );
    assert_eq!(
        ui.ask(
            "POST /runs/r",
            &[OWN[0], OWN[1], "Origin: http://ADDRESS"],
            &ui.approval("w1")
        )
        .0,
        200
    );
    assert_eq!(project.events("person_responded")[0]["by"], "tester");
    eventually("the run has gone on", || {
        project.status()["status"] == "completed"
    });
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
        assert_eq!(ui.view(&json!("run"))["waits"][0]["text"], "Publish this?");
        for action in [&ui.approval("w1"), RESUME] {
            let (status, response) = ui.ask("POST /runs/r", &OWN, action);
            assert!(status == 409 && response.contains(why), "{response}");
        }
    }
    assert_eq!(project.status()["status"], "waiting");
}

#[test]
fn a_response_passes_no_other_checkpoint_and_starts_no_imported_run() {
    let project = TestProject::new();
    let outer = project.notes.join("outer.toml").display().to_string();
    project.put_note(
        "outer.toml",
        "format = 1\nname = 'outer'\nphase = [{ name = 'each', mode = 'inner', for_each = '[1, 2]' }]",
    );
    project.put_note(
        "inner.toml",
        "format = 1\nname = 'inner'\nphase = [{ name = 'a', write = 'x' }, { name = 'b', write = 'y' }]",
    );
    project
        .run(&["run", &outer, "g", "--id=r", "--pause-after=each/a"])
        .exits(3);
    let elsewhere = TestProject::new();
    elsewhere.put_note("r.jsonl", &project.gatefold("export r").stdout);
    elsewhere.gatefold("import ../notes/r.jsonl").exits(0);

    for (project, status) in [(project, "waiting"), (elsewhere, "imported")] {
        let ui = Ui::start(&project, &[]);
        assert_eq!(ui.ask("POST /runs/r", &OWN, &ui.approval("w1")).0, 200);
        eventually("the run is at rest", || project.status()["status"] == status);
        assert_eq!(project.status()["waiting"][0]["id"], "w2");
    }
}

#[test]
fn each_file_of_a_change_has_its_own_lines() {
    let project = TestProject::new().hook(
        r#"mv old new; rm link; ln -s README link; chmod +x script; printf '\0' >binary; : >empty
        printf 'diff --git a/x b/x\r\nlast' >"$(printf 'odd\nname\377')"; sed 's/^9$/nine/' numbers >n; mv n numbers"#,
    );
    project.shell(
        "seq 20 >numbers; seq 50 60 >old; echo text >link; echo true >script; git add .; git commit -qm more",
    );
    project
        .run_mode("{ name = 'a', agent = 'x', prompt = 'p' }")
        .exits(0);
    let ui = Ui::start(&project, &[]);
    let change = &ui.view(&json!({ "review": [null, null] }))["change"];
    let files = ui.view(&json!({ "files": change }));
    let described = files
        .as_array()
        .unwrap()
        .iter()
        .enumerate()
        .map(|(position, file)| {
            let lines = ui.view(&json!({ "lines": [change, position, 0] }));
            let added = lines
                .as_array()
                .unwrap()
                .iter()
                .filter(|line| line["kind"] == "added");
            json!([
                file["path"],
                file["notes"],
                Vec::from_iter(added.map(|line| [&line["new"], &line["pieces"][0]]))
            ])
        });
    assert_eq!(
        Value::from_iter(described),
        json!([
            ["binary", ["new", "binary"], []],
            ["empty", ["new"], []],
            ["link", ["symbolic link"], [[1, "README\n"]]],
            ["new", ["renamed from old"], []],
            ["numbers", [], [[9, "nine\n"]]],
            [
                "odd<U+000A>name\u{fffd}",
                ["new"],
                [[1, "diff --git a/x b/x␍\n"], [2, "last\n"]]
            ],
            ["script", ["executable"], []],
        ])
    );
}

#[test]
fn no_copy_of_a_runs_files_has_its_secret() {
    let mut project = TestProject::new().hook(r#"echo "key=$MY_ID" >"f-$MY_ID.txt""#);
    project.environment.insert("MY_ID", "acme-47110815".into());
    project
        .run_mode("{ name = 'a', agent = 'x', prompt = 'p', secrets = ['MY_ID'] }")
        .exits(0);
    for (value, has_files) in [("acme-47110815", true), ("a rotated value", false), ("", false)] {
        project.environment.insert("MY_ID", value.into());
        let page = project.gatefold("export r --html").exits(0).stdout;
        let summary = project.gatefold("summary r").exits(0).stdout;
        assert_eq!([page.contains("key="), summary.contains(".txt")], [has_files; 2]);
        assert!(!(page + &summary).contains("47110815"));
        if !has_files {
            assert_eq!(
                project
                    .gatefold("export r --files")
                    .says("cannot be masked")
                    .stdout,
                ""
            );
        }
    }
}

#[test]
fn markdown_changes_no_word_and_hides_none() {
    let reply = "5. `__init__` or __init__, a*b*c &#x202e;\n9. *x*\n\n|a|\n|-|\n|b|extra|\n";
    let project = TestProject::new().hook(r#"cat "$NOTES/reply"; exit"#);
    project.put_note("reply", reply);
    project
        .run_mode("{ name = 'a', agent = 'x', prompt = 'p', artifact = 'a.md' }")
        .exits(0);
    let ui = Ui::start(&project, &[]);
    let pieces = ui.view(&json!({ "markdown": ui.view(&json!("artifacts"))[0]["text"] }));
    let shown =
        pieces
            .as_array()
            .unwrap()
            .iter()
            .map(|piece| match (piece.as_str(), piece["number"].as_u64()) {
                (Some(text), _) => text.to_owned(),
                (_, number) => number.map(|number| format!("#{number} ")).unwrap_or_default(),
            });
    assert_eq!(
        String::from_iter(shown),
        "#5 __init__ or __init__, a*b*c #9 xab|extra|"
    );
}
