//! A scripted model on loopback, behind the protocols of Anthropic, OpenAI (two) and Gemini.

use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse, Response};
use serde_json::{Value, json};

/// When a subscription's usage limit ends, in seconds since 1970: 2096-10-02T07:06:40Z.
const LIMIT_RESETS: &str = "4000000000";

/// What the model does with one request.
pub(crate) enum Turn {
    Say(String),
    Use(&'static str, Value),
    /// Uses whatever the program calls its shell.
    Shell(&'static str),
    /// A reply that ends at the limit of output tokens, in Gemini's protocol or OpenAI's chat protocol.
    Cut(&'static str),
    Refuse(u16),
    ContextFull,
}

/// One request, as far as a script cares.
#[derive(Clone)]
pub(crate) struct Asked {
    /// All the user's text in the conversation.
    pub(crate) prompt: String,
    /// The whole conversation as JSON, with the results of tools.
    pub(crate) conversation: String,
    pub(crate) tools: Vec<String>,
    /// The model's own earlier messages.
    pub(crate) earlier_turns: usize,
    pub(crate) authorization: String,
}

/// Every reply reports 100 fresh input tokens, 40 cached ones and 10 of output.
pub(crate) struct FakeModel {
    address: SocketAddr,
    /// The server stops when this is dropped.
    _runtime: tokio::runtime::Runtime,
    pub(crate) answered: Arc<Mutex<Vec<Asked>>>,
}

/// Turns a tool call or a text into the events of a stream.
type Protocol = fn(Result<(&str, Value), String>, usize, &Value) -> Vec<Value>;

/// The end of the path, the protocol, and the name and argument of its program's shell tool.
const ROUTES: [(&str, Protocol, &str, &str); 4] = [
    ("/messages", anthropic, "Bash", "command"),
    ("/responses", responses, "exec_command", "cmd"),
    ("/completions", chat, "bash", "command"),
    (":streamGenerateContent", gemini, "run_shell_command", "command"),
];

impl FakeModel {
    pub(crate) fn start(script: impl FnMut(&Asked) -> Turn + Send + 'static) -> Self {
        let answered = Arc::<Mutex<Vec<Asked>>>::default();
        let (script, log) = (Arc::new(Mutex::new(script)), answered.clone());
        let answer = async move |uri: Uri, headers: HeaderMap, body: Bytes| {
            let Some((_, protocol, shell, argument)) =
                ROUTES.iter().find(|(end, ..)| uri.path().ends_with(end))
            else {
                return respond(Err((404, "no such path")));
            };
            let body: Value = serde_json::from_slice(&body).unwrap_or_default();
            let authorization = headers.get("authorization").and_then(|value| value.to_str().ok());
            let asked = read(&body, authorization.unwrap_or_default().to_owned());
            let turn = script.lock().unwrap()(&asked);
            let is_cut = matches!(turn, Turn::Cut(_));
            let said = match turn {
                // OpenCode passes on only the message.
                Turn::Refuse(401) => return respond(Err((401, "Incorrect API key provided"))),
                Turn::Refuse(status) => return respond(Err((status, "scripted failure"))),
                Turn::ContextFull => {
                    return respond(Err((400, "prompt is too long: 300000 tokens > 200000 maximum")));
                }
                Turn::Cut(text) => Err(text.to_owned()),
                Turn::Say(text) => Err(text),
                Turn::Use(tool, input) => Ok((tool, input)),
                Turn::Shell(command) if uri.path().ends_with("/completions") => {
                    let is_qwen = asked.tools.iter().any(|tool| tool == "run_shell_command");
                    let shell = if is_qwen { "run_shell_command" } else { *shell };
                    Ok((shell, json!({ *argument: command, "description": "A command" })))
                }
                Turn::Shell(command) => Ok((*shell, json!({ *argument: command }))),
            };
            let mut log = log.lock().unwrap();
            log.push(asked);
            let mut events = protocol(said, log.len(), &body["model"]);
            if is_cut && uri.path().ends_with("Content") {
                events[0]["candidates"][0]["finishReason"] = "MAX_TOKENS".into();
            } else if is_cut {
                events[0]["choices"][0]["finish_reason"] = "length".into();
            }
            respond(Ok(events.iter().map(server_sent).collect()))
        };
        let routes = axum::Router::new()
            .fallback(answer)
            .layer(DefaultBodyLimit::disable());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        listener.set_nonblocking(true).unwrap();
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        runtime.spawn(async { axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await });
        Self {
            address,
            _runtime: runtime,
            answered,
        }
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

fn respond(reply: Result<String, (u16, &str)>) -> Response {
    let (status, kind, text) = match reply {
        Ok(stream) => (200, "text/event-stream", stream),
        Err((status, message)) => {
            let error = json!({ "type": "api_error", "code": status, "message": message });
            (
                status,
                "application/json",
                json!({ "type": "error", "error": error }).to_string(),
            )
        }
    };
    let mut headers = vec![("content-type", kind)];
    if status == 429 {
        headers.extend([
            ("anthropic-ratelimit-unified-status", "rejected"),
            ("anthropic-ratelimit-unified-reset", LIMIT_RESETS),
        ]);
    }
    (
        StatusCode::from_u16(status).unwrap(),
        AppendHeaders(headers),
        axum::body::Body::from(text),
    )
        .into_response()
}

fn server_sent(event: &Value) -> String {
    let name = event["type"]
        .as_str()
        .map(|name| format!("event: {name}\n"))
        .unwrap_or_default();
    format!(
        "{name}data: {}\n\n",
        event.as_str().map_or_else(|| event.to_string(), str::to_owned)
    )
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn read(body: &Value, authorization: String) -> Asked {
    let messages = || {
        ["messages", "input", "contents"]
            .into_iter()
            .flat_map(|key| items(&body[key]))
    };
    let texts = messages()
        .filter(|message| message["role"] == "user")
        .flat_map(|message| {
            items(&message["content"])
                .chain(items(&message["parts"]))
                .map(|block| &block["text"])
                .chain([&message["content"]])
        });
    let is_own = |message: &&Value| {
        message["role"] == "assistant" || message["role"] == "model" || message["type"] == "function_call"
    };
    let tools = items(&body["tools"])
        .flat_map(|tool| items(&tool["functionDeclarations"]).chain([tool, &tool["function"]]));
    Asked {
        prompt: texts.filter_map(Value::as_str).collect::<Vec<_>>().join("\n"),
        tools: tools
            .filter_map(|tool| tool["name"].as_str())
            .map(str::to_owned)
            .collect(),
        conversation: messages().map(Value::to_string).collect(),
        earlier_turns: messages().filter(is_own).count(),
        authorization,
    }
}

fn anthropic(said: Result<(&str, Value), String>, number: usize, model: &Value) -> Vec<Value> {
    let (block, delta, stop) = match said {
        Err(text) => (
            json!({ "type": "text", "text": "" }),
            json!({ "type": "text_delta", "text": text }),
            "end_turn",
        ),
        Ok((name, input)) => (
            json!({ "type": "tool_use", "id": format!("toolu_{number}"), "name": name, "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": input.to_string() }),
            "tool_use",
        ),
    };
    let usage = json!({ "input_tokens": 100, "cache_read_input_tokens": 40, "output_tokens": 1 });
    let id = format!("msg_{number}");
    let message = json!({ "id": id, "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage });
    vec![
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop }, "usage": { "output_tokens": 10 } }),
        json!({ "type": "message_stop" }),
    ]
}

fn responses(said: Result<(&str, Value), String>, number: usize, _: &Value) -> Vec<Value> {
    let id = format!("item_{number}");
    let item = match said {
        Err(text) => {
            json!({ "type": "message", "id": id, "role": "assistant", "content": [{ "type": "output_text", "text": text }] })
        }
        Ok((name, input)) => {
            let (namespace, name) = name
                .rsplit_once("__")
                .map_or((None, name), |(server, name)| (Some(server), name));
            json!({ "type": "function_call", "call_id": id, "namespace": namespace, "name": name, "arguments": input.to_string() })
        }
    };
    let cached = json!({ "cached_tokens": 40 });
    let usage = json!({ "input_tokens": 140, "input_tokens_details": cached, "output_tokens": 10, "total_tokens": 150 });
    vec![
        json!({ "type": "response.created", "response": { "id": id } }),
        json!({ "type": "response.output_item.done", "output_index": 0, "item": item }),
        json!({ "type": "response.completed", "response": { "id": id, "usage": usage } }),
    ]
}

fn chat(said: Result<(&str, Value), String>, number: usize, model: &Value) -> Vec<Value> {
    let id = format!("chat_{number}");
    let (delta, finish) = match said {
        Err(text) => (json!({ "role": "assistant", "content": text }), "stop"),
        Ok((name, input)) => {
            let function = json!({ "name": name, "arguments": input.to_string() });
            let call = json!({ "index": 0, "id": id, "type": "function", "function": function });
            (json!({ "role": "assistant", "tool_calls": [call] }), "tool_calls")
        }
    };
    let cached = json!({ "cached_tokens": 40 });
    let usage = json!({ "prompt_tokens": 140, "prompt_tokens_details": cached, "completion_tokens": 10, "total_tokens": 150 });
    let choice = json!({ "index": 0, "delta": delta, "finish_reason": finish });
    vec![
        json!({ "id": id, "object": "chat.completion.chunk", "model": model, "choices": [choice], "usage": usage }),
        json!("[DONE]"),
    ]
}

fn gemini(said: Result<(&str, Value), String>, _: usize, _: &Value) -> Vec<Value> {
    let part = said.map_or_else(
        |text| json!({ "text": text }),
        |(name, input)| json!({ "functionCall": { "name": name, "args": input } }),
    );
    let usage = json!({ "promptTokenCount": 140, "cachedContentTokenCount": 40, "candidatesTokenCount": 10, "totalTokenCount": 150 });
    let candidate = json!({ "content": { "role": "model", "parts": [part] }, "finishReason": "STOP" });
    vec![json!({ "candidates": [candidate], "usageMetadata": usage })]
}
