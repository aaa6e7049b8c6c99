//! A scripted model behind the Anthropic Messages protocol, on loopback.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tiny_http::{Header, Response, Server};

/// What the model does with one request.
pub(crate) enum Turn {
    Say(String),
    Use(&'static str, Value),
    Refuse(u16),
}

/// One request, as far as a script cares.
#[derive(Clone)]
pub(crate) struct Asked {
    /// All the user's text in the conversation.
    pub(crate) prompt: String,
    pub(crate) tools: Vec<String>,
    /// The model's own earlier messages.
    pub(crate) earlier_turns: usize,
}

/// Every reply reports 100 fresh input tokens, 40 cached ones and 10 of output.
pub(crate) struct FakeModel {
    server: Arc<Server>,
    pub(crate) answered: Arc<Mutex<Vec<Asked>>>,
}

impl FakeModel {
    pub(crate) fn start(mut script: impl FnMut(&Asked) -> Turn + Send + 'static) -> Self {
        let model = Self { server: Arc::new(Server::http("127.0.0.1:0").unwrap()), answered: Arc::default() };
        let (server, answered) = (model.server.clone(), model.answered.clone());
        std::thread::spawn(move || {
            for (number, mut request) in server.incoming_requests().enumerate() {
                let body: Value = serde_json::from_reader(request.as_reader()).unwrap_or_default();
                let asked = read(&body);
                let is_message = request.url().split('?').next().unwrap().ends_with("/messages");
                let (status, kind, text) = match if is_message { script(&asked) } else { Turn::Refuse(404) } {
                    Turn::Refuse(status) => {
                        let error = json!({ "type": "error", "error": { "type": "api_error", "message": "scripted failure" } });
                        (status, "application/json", error.to_string())
                    }
                    turn => {
                        answered.lock().unwrap().push(asked);
                        (200, "text/event-stream", stream(turn, number, &body["model"]))
                    }
                };
                let kind = Header::from_bytes("content-type", kind).unwrap();
                let _ =
                    request.respond(Response::from_string(text).with_status_code(status).with_header(kind));
            }
        });
        model
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.server.server_addr())
    }
}

impl Drop for FakeModel {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn read(body: &Value) -> Asked {
    let by = |role: &'static str| items(&body["messages"]).filter(move |message| message["role"] == role);
    let texts = by("user").flat_map(|message| {
        items(&message["content"]).map(|block| &block["text"]).chain([&message["content"]])
    });
    Asked {
        prompt: texts.filter_map(Value::as_str).collect::<Vec<_>>().join("\n"),
        tools: items(&body["tools"]).filter_map(|tool| tool["name"].as_str()).map(str::to_owned).collect(),
        earlier_turns: by("assistant").count(),
    }
}

fn stream(turn: Turn, number: usize, model: &Value) -> String {
    let (block, delta, stop) = match turn {
        Turn::Say(text) => {
            (json!({ "type": "text", "text": "" }), json!({ "type": "text_delta", "text": text }), "end_turn")
        }
        Turn::Use(name, input) => (
            json!({ "type": "tool_use", "id": format!("toolu_{number}"), "name": name, "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": input.to_string() }),
            "tool_use",
        ),
        Turn::Refuse(_) => unreachable!(),
    };
    let usage = json!({ "input_tokens": 100, "cache_read_input_tokens": 40, "cache_creation_input_tokens": 0, "output_tokens": 1 });
    let message = json!({ "id": format!("msg_{number}"), "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage });
    let events = [
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop }, "usage": { "output_tokens": 10 } }),
        json!({ "type": "message_stop" }),
    ];
    events
        .iter()
        .map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()))
        .collect()
}
