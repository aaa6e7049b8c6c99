//! The example `jobs`, killed and redeployed under load.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};

use gatefold_test_support::postgres::Server;
use rustix::process::Signal;
use serde_json::Value;

use crate::test_project::*;

const JOBS: usize = 24;
const STARTS_PER_SECOND: usize = 3;

struct Service {
    process: Running,
    address: String,
}

fn deploy(project: &TestProject) -> Service {
    let arguments = [
        &project.environment["GATEFOLD_STORE"],
        "127.0.0.1:0",
        "../shipped",
    ];
    let mut process = Running::start(
        project
            .program(&example("jobs"))
            .args(arguments)
            .stderr(std::process::Stdio::inherit()),
    );
    let greeting = BufReader::new(process.child().stdout.as_mut().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    Service {
        process,
        address: greeting.rsplit(' ').next().unwrap().to_owned(),
    }
}

#[test]
#[ignore = "needs PostgreSQL; .ci/run installs it"]
fn nothing_is_lost_or_doubled() {
    let server = Server::start();
    let mut project = TestProject::new().hook("CLEAN_ROUND=1; sleep 0.2");
    project.environment.insert("GATEFOLD_STORE", server.url(""));
    project.settings(
        r#"agent = "own"
        agents.own.command = 'sh "$NOTES/agent.sh"'"#,
    );
    let curl =
        |service: &Service, rest: &str| project.shell(&format!("curl -s {}/jobs/{rest}", service.address));
    let mut services = [deploy(&project), deploy(&project)];
    let mut deploys = 0;
    let mut redeploy = |services: &mut [Service; 2]| {
        deploys += 1;
        let old = &mut services[deploys % 2];
        old.process.signal(if deploys % 3 == 0 {
            Signal::TERM
        } else {
            Signal::KILL
        });
        std::mem::replace(old, deploy(&project)).process.finish();
    };
    for job in 0..JOBS {
        // A client that is unsure sends its request again.
        for service in &services {
            curl(service, &format!("job:{job} -f -X PUT --json '\"goal {job}\"'"));
        }
        if job % 6 == 5 {
            redeploy(&mut services);
        }
    }
    for job in 0..JOBS {
        eventually("the job waits for approval", || {
            curl(&services[0], &format!("job:{job}")).contains("\"approval\"")
        });
        curl(
            &services[1],
            &format!("job:{job}/approve -f --json '\"the maintainer\"'"),
        );
        if job % 3 == 0 {
            redeploy(&mut services);
        }
    }

    let mut admissions = Vec::new();
    for job in 0..JOBS {
        let news = curl(&services[0], &format!("job:{job}/progress -f"));
        assert!(
            news.starts_with("building\n") && news.contains("passed its review"),
            "{news}"
        );
        assert_eq!(curl(&services[1], &format!("job:{job}")), "\"completed\"");
        let log = project.gatefold(&format!("log job:{job} --json")).stdout;
        let events = log
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap());
        admissions.extend(events.filter_map(|event| event["counts_until"].as_u64()));
    }
    admissions.sort();
    assert_eq!(admissions.len(), JOBS);
    assert!(
        admissions
            .windows(STARTS_PER_SECOND + 1)
            .all(|starts| starts[STARTS_PER_SECOND] - starts[0] >= 1000),
        "{admissions:?}"
    );
    let shipped = project.shell("cat ../shipped/* | cut -d ' ' -f 1");
    assert_eq!(
        (
            shipped.lines().count(),
            BTreeSet::from_iter(shipped.lines()).len()
        ),
        (JOBS, JOBS)
    );
    assert_eq!(
        project.calls().len(),
        2 * JOBS,
        "one builder and one reviewer for each job"
    );
    assert_eq!(
        project
            .shell("cat .gatefold/worktrees/*/built.txt | wc -l; git status --short")
            .trim(),
        JOBS.to_string()
    );
    let runs = project.gatefold("runs --json").json();
    assert_eq!(runs.as_array().unwrap().len(), 2 * JOBS);
    for run in runs.as_array().unwrap() {
        project.run(&["verify", run["run"].as_str().unwrap()]).exits(0);
    }
}
