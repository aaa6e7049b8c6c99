//! A mock of the little of GitHub's API that the mode `pull-request` uses, on a Unix socket.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

pub(super) const URL: &str = "https://github.com/o/r/pull/1";

#[derive(Default)]
pub(super) struct Repository {
    /// Each request to create a pull request. Unlike GitHub, this takes any number for one branch.
    pub(super) created: Vec<Value>,
    /// `MERGED` or `CLOSED`.
    pub(super) ended_as: Option<&'static str>,
    /// The answers to GET requests, by their paths under the repository.
    pub(super) answers: BTreeMap<String, Value>,
    /// A pull request is created, and the answer is an error.
    pub(super) loses_answer: bool,
    pub(super) is_down: bool,
}

#[derive(Clone, Default)]
pub(super) struct Forge(Arc<Mutex<Repository>>);

impl Forge {
    pub(super) fn at(socket: &Path) -> Self {
        let (forge, listener) = (Self::default(), UnixListener::bind(socket).unwrap());
        let served = forge.clone();
        std::thread::spawn(move || {
            listener
                .incoming()
                .flatten()
                .for_each(|stream| drop(served.serve(stream)))
        });
        forge
    }

    pub(super) fn repository(&self) -> MutexGuard<'_, Repository> {
        self.0.lock().unwrap()
    }

    pub(super) fn set(&self, path: &str, answer: Value) {
        self.repository().answers.insert(path.to_owned(), answer);
    }

    fn serve(&self, mut stream: UnixStream) -> std::io::Result<()> {
        let mut reader = BufReader::new(stream.try_clone()?);
        let head = Vec::from_iter(
            reader
                .by_ref()
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty()),
        );
        let length = head
            .iter()
            .find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body)?;
        let path = head
            .first()
            .and_then(|line| line.split([' ', '?']).nth(1))
            .unwrap_or_default();
        let answer = self
            .repository()
            .answer(path, serde_json::from_slice(&body).unwrap_or_default());
        let (status, body) = answer.map_or((502, "{}".into()), |answer| (200, answer.to_string()));
        write!(
            stream,
            "HTTP/1.1 {status} X\r\nContent-Type: application/json\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}",
            body.len()
        )
    }
}

impl Repository {
    fn answer(&mut self, path: &str, request: Value) -> Option<Value> {
        if self.is_down {
            return None;
        }
        if let Some(inside) = path.strip_prefix("/repos/o/r") {
            let empty = match inside.rsplit('/').next()? {
                "" => json!({ "default_branch": "main" }),
                "check-runs" => json!({ "check_runs": [] }),
                "status" => json!({ "statuses": [] }),
                _ => json!([]),
            };
            return Some(
                self.answers
                    .get(inside.trim_start_matches('/'))
                    .cloned()
                    .unwrap_or(empty),
            );
        }
        let query = request["query"].as_str()?;
        let data = if query.contains("RepositoryInfo") {
            json!({ "repository": { "id": "R", "name": "r", "owner": { "login": "o" }, "viewerPermission": "WRITE", "defaultBranchRef": { "name": "main" } } })
        } else if query.contains("PullRequestCreate") {
            self.created.push(request["variables"]["input"].clone());
            (!self.loses_answer)
                .then(|| json!({ "createPullRequest": { "pullRequest": { "id": "P", "url": URL } } }))?
        } else {
            let own = json!({ "number": 1, "url": URL, "state": self.ended_as.unwrap_or("OPEN"), "isCrossRepository": false });
            let of_a_fork = json!({ "number": 2, "url": "https://github.com/o/r/pull/2", "state": "MERGED", "isCrossRepository": true });
            let is_list = query.contains("PullRequestList");
            let nodes = Vec::from_iter([of_a_fork, own].into_iter().take(if is_list {
                1 + self.created.len()
            } else {
                0
            }));
            json!({ "repository": { "pullRequests": { "totalCount": nodes.len(), "nodes": nodes, "pageInfo": { "hasNextPage": false } } } })
        };
        Some(json!({ "data": data }))
    }
}
