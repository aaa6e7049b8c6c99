//! The library's examples as real processes, and the command line on their stores.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use rustix::process::Signal;
use serde_json::json;

use crate::test_project::{Running, TestProject, eventually, example};

fn first_line(process: &mut Running) -> String {
    let mut line = String::new();
    BufReader::new(process.child().stdout.as_mut().unwrap())
        .read_line(&mut line)
        .unwrap();
    line
}

#[test]
fn the_readmes_example_is_killed_and_finishes_without_charging_again() {
    let (_, code) = include_str!("../../../engine/runtime/examples/start.rs")
        .split_once("\n\n")
        .unwrap();
    assert!(include_str!("../../../README.md").contains(code));
    let mut project = TestProject::without_git("shop");
    project.environment.insert("GATEFOLD_STORE", "orders".into());
    let start = || Running::start(&mut project.program(&example("start")));
    let mut first = start();
    assert_eq!(first_line(&mut first), "charging 1999 cents\n");
    eventually("the charge is recorded", || {
        project.gatefold("log order").stdout.contains("sleeps for")
    });
    first.kill();
    let second = start().finish().exits(0).says("shipped for payment");
    assert!(!second.stdout.contains("charging"));
    assert_eq!(start().finish().exits(0).stdout.lines().count(), 1);

    let status = project.gatefold("status order --json").exits(0).json();
    assert_eq!(
        json!([status["status"], status["handler"]]),
        json!(["completed", "order@1"])
    );
    assert_eq!(status["result"], second.stdout.lines().last().unwrap());
    project.gatefold("verify order").exits(0).says("is consistent");
    project
        .gatefold("why order charge")
        .exits(0)
        .says("step[charge] gave `done`");
    project.gatefold("whatif order").exits(0).says("the same");
    project.gatefold("analyze order").exits(0).says("charge");
}

struct Service {
    process: Running,
    address: String,
}

impl Service {
    fn start(project: &TestProject) -> Self {
        let mut process = Running::start(
            project
                .program(&example("service"))
                .args(["refunds", "127.0.0.1:0"]),
        );
        let address = first_line(&mut process)
            .trim()
            .strip_prefix("listening on ")
            .unwrap()
            .to_owned();
        Self { process, address }
    }

    fn ask(&self, request: &str, body: &str) -> String {
        let (mut stream, mut response) = (TcpStream::connect(&self.address).unwrap(), String::new());
        let head = "Host: shop\r\nConnection: close\r\nContent-Type: application/json\r\nContent-Length";
        write!(
            stream,
            "{request} HTTP/1.1\r\n{head}: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        stream.read_to_string(&mut response).unwrap();
        format!(
            "{} {}",
            &response[9..12],
            response.split_once("\r\n\r\n").unwrap().1
        )
    }
}

#[test]
fn a_live_service_takes_decisions_from_its_route_and_from_the_command_line() {
    let mut project = TestProject::without_git("shop");
    project.environment.insert("GATEFOLD_STORE", "refunds".into());
    let mut service = Service::start(&project);
    for id in ["q", "r", "s", "t", "r"] {
        assert!(
            service
                .ask(&format!("PUT /refunds/{id}"), "250")
                .contains("Refund 250 cents?")
        );
    }
    assert!(service.ask("PUT /refunds/r", "999").starts_with("409"));
    assert_eq!(
        service.ask("POST /refunds/q/approve", r#""the boss""#),
        "200 refunded, as the boss approved"
    );

    project
        .gatefold("status r")
        .exits(0)
        .says("main/approval[manager] asks for approval")
        .says("approve r w1");
    project.gatefold("signal r note 5").exits(0);
    project.gatefold("signal r note {").exits(2);
    project.gatefold("approve r --as clerk").exits(0);
    eventually("the service goes on", || {
        project.status()["result"] == "refunded, as clerk approved"
    });
    project.gatefold("why r").exits(0).says("clerk said so");
    project.gatefold("export r --html").exits(0).says("refund@1");

    service.process.signal(Signal::TERM);
    assert_eq!(
        service
            .process
            .finish()
            .exits(0)
            .stdout
            .matches("paying 250 cents")
            .count(),
        2
    );
    project
        .gatefold("reject s --reason late")
        .exits(0)
        .says("needs a running program that has registered `refund@1`");
    project.gatefold("resume s").exits(1).says("`refund@1`");
    project.gatefold("cancel t").exits(0);
    let service = Service::start(&project);
    eventually("the rejection is acted on", || {
        service
            .ask("GET /refunds/s", "")
            .contains("rejected `manager`: late")
    });
    assert_eq!(service.ask("GET /refunds/t", ""), r#"200 "cancelled""#);
}
