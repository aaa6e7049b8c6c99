//! Any text as a request to the sandbox's proxy, as an ACP agent's messages, and as a `.env` file.

#![no_main]

use std::sync::LazyLock;

use gatefold::internal::Secrets;
use gatefold_adapters::testing::{acp_answers, proxied};
use gatefold_adapters::with_env_files;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

static ENV_FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Some((host, request)) = proxied(format!("{text}\r\nProxy-Authorization: own\r\n\r\n").as_bytes()) {
        assert!(text.to_lowercase().contains(&host));
        assert!(request.is_none_or(|request| !request.contains("\nProxy-Authorization")));
    }

    let opening = [
        json!({ "id": 1, "result": { "protocolVersion": 1 } }),
        json!({ "id": 2, "result": { "sessionId": "s" } }),
    ];
    let own = text
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .filter(Value::is_object);
    let options = json!([{ "kind": "allow_once", "optionId": "allowed" }]);
    let params = json!({ "toolCall": { "kind": "edit", "title": text }, "options": options });
    let edit = json!({ "id": "edit", "method": "session/request_permission", "params": params });
    let answers = acp_answers(opening.into_iter().chain(own).chain([edit]).collect());
    let last = String::from_utf8(answers)
        .unwrap()
        .lines()
        .last()
        .map(serde_json::from_str::<Value>);
    let last = last.unwrap().unwrap();
    assert!(text.contains("allowed") || last["result"]["outcome"]["optionId"] != "allowed");

    std::fs::write(ENV_FILE.path(), format!("API_KEY=made-up-0001\n{text}")).unwrap();
    let secrets = with_env_files(Secrets::default(), &[ENV_FILE.path().to_owned()]);
    assert!(secrets.found_in("made-up-0001").is_some());
});
