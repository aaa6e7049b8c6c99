//! A client of the Agent Client Protocol, version 1, for one prompt.
//!
//! It reads the prompt on stdin, and prints JSON objects that have one field each: `session` with its id, `update` with
//! each of the session's updates, `denied` with a tool that it did not permit, `usage` after a turn that another
//! follows, `export` with what OpenCode tells only that way, and last `result` or `error`.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use gatefold_core::{Tools, WorkflowTool};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::opencode_export::Export;
use crate::json::{items, text};

/// The first argument with which the program must call [`run_acp_client`].
pub(crate) const ACP_CLIENT_COMMAND: &str = "gatefold-acp-client";
pub(super) const AUTHENTICATION_REQUIRED: i64 = -32000;
const METHOD_NOT_FOUND: i64 = -32601;
const LOOK_FOR_STOP: Duration = Duration::from_millis(50);
/// How long the agent gets to save its session once its stdin is closed.
const TIME_TO_EXIT: Duration = Duration::from_secs(2);
const EXPORT_TRIES: usize = 3;
const MOST_NUDGES: usize = 5;
const NUDGE: &str =
    "That tool is not permitted in this task. Go on without it, and then give your final reply.";

#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub(super) session: Option<String>,
    pub(super) tools: Tools,
    pub(super) may_fetch: bool,
    pub(super) servers: std::collections::BTreeMap<String, gatefold_core::spec::McpServer>,
    /// Set if the session is to name those servers, to the variables that they need.
    pub(super) server_variables: Option<Vec<String>>,
    pub(super) stop_file: String,
    pub(super) needs_export: bool,
}

/// `arguments` are the path of the order, the agent's program, and that program's arguments.
pub(crate) fn run_acp_client(arguments: &[OsString], mut output: impl Write) -> io::Result<()> {
    let [order, program, arguments @ ..] = arguments else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let order: Order = serde_json::from_slice(&std::fs::read(order)?)?;
    let prompt = io::read_to_string(io::stdin())?;
    let mut agent = Command::new(program)
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let (to_agent, from_agent) = agent
        .stdin
        .take()
        .zip(agent.stdout.take())
        .ok_or(io::ErrorKind::BrokenPipe)?;
    let (send, messages) = mpsc::channel();
    std::thread::spawn(move || {
        let lines = BufReader::new(from_agent).split(b'\n').map_while(Result::ok);
        // Some programs also print their logs here.
        let mut objects = lines.filter(|line| line.trim_ascii_start().starts_with(b"{"));
        objects.try_for_each(|line| send.send(serde_json::from_slice(&line)))
    });
    let mut has_exited = || Ok(agent.try_wait()?.is_some());
    let mut client = Client {
        order,
        to_agent: Box::new(to_agent),
        has_exited: &mut has_exited,
        messages,
        output: &mut output,
        requests: 0,
        session: None,
        was_just_denied: false,
    };
    let mut last = match client.converse(&prompt)? {
        Ok(result) => json!({ "result": result }),
        Err(error) => json!({ "error": error }),
    };
    // A cancelled agent has only moments left.
    if last["result"]["stopReason"] != "cancelled"
        && let Err(why) = client.print_export(program)?
        && last["result"]["stopReason"] == "end_turn"
    {
        last = json!({ "error": { "message": format!("the reply may have been cut off, since {why}") } });
    }
    client.print(&last)?;
    drop(client);
    let closed = Instant::now();
    while agent.try_wait()?.is_none() && closed.elapsed() < TIME_TO_EXIT {
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

/// What the client of a phase without tools says to an agent that sends these messages.
#[cfg(feature = "testing")]
pub fn acp_answers(said: Vec<Value>) -> Vec<u8> {
    let (send, messages) = mpsc::channel();
    _ = said
        .into_iter()
        .try_for_each(move |message| send.send(Ok(message)));
    let order = Order {
        session: None,
        tools: Tools::None,
        may_fetch: false,
        servers: Default::default(),
        server_variables: None,
        stop_file: String::new(),
        needs_export: false,
    };
    let mut answers = Vec::new();
    _ = Client {
        order,
        to_agent: Box::new(&mut answers),
        has_exited: &mut || Ok(true),
        messages,
        output: &mut io::sink(),
        requests: 0,
        session: None,
        was_just_denied: false,
    }
    .converse("a prompt");
    answers
}

struct Client<'o> {
    order: Order,
    to_agent: Box<dyn Write + 'o>,
    has_exited: &'o mut dyn FnMut() -> io::Result<bool>,
    messages: Receiver<serde_json::Result<Value>>,
    output: &'o mut dyn Write,
    requests: u64,
    /// Set once the prompt is sent. Loading a session replays its old updates, which are not this call's.
    session: Option<String>,
    /// The agent has said nothing since a tool was denied.
    was_just_denied: bool,
}

/// The agent's result, or its error.
type Answer = Result<Value, Value>;

impl Client<'_> {
    fn converse(&mut self, prompt: &str) -> io::Result<Answer> {
        let session = match self.open_session()? {
            Ok(session) => text(&session).to_owned(),
            error => return Ok(error),
        };
        self.print(&json!({ "session": session }))?;
        self.session = Some(session.clone());
        let request =
            |text: &str| json!({ "sessionId": session, "prompt": [{ "type": "text", "text": text }] });
        let mut answer = self.ask("session/prompt", request(prompt))?;
        // Some agents end their turn at the first denial.
        for nudges in 0.. {
            match &answer {
                Ok(result)
                    if result["stopReason"] == "end_turn" && std::mem::take(&mut self.was_just_denied) =>
                {
                    self.print(&json!({ "usage": result["usage"] }))?;
                }
                _ => break,
            }
            if nudges == MOST_NUDGES {
                return Ok(Err(
                    json!({ "message": "the agent keeps asking for tools that the phase does not permit" }),
                ));
            }
            answer = self.ask("session/prompt", request(NUDGE))?;
        }
        Ok(answer)
    }

    /// The inner error says why the export has failed.
    fn print_export(&mut self, program: &OsStr) -> io::Result<Result<(), String>> {
        let Some(session) = self.session.clone().filter(|_| self.order.needs_export) else {
            return Ok(Ok(()));
        };
        let export = || Export::of(program, &session);
        match (1..EXPORT_TRIES).fold(export(), |tried, _| tried.or_else(|_| export())) {
            Ok(export) => self.print(&json!({ "export": export })).map(Ok),
            Err(why) => Ok(Err(format!("`opencode export {session}` failed: {why}"))),
        }
    }

    /// The result is the session's id.
    fn open_session(&mut self) -> io::Result<Answer> {
        let introduction = json!({
            "protocolVersion": 1,
            "clientCapabilities": {},
            "clientInfo": { "name": "gatefold", "version": env!("CARGO_PKG_VERSION") },
        });
        let agent = match self.ask("initialize", introduction)? {
            Ok(agent) if agent["protocolVersion"] == 1 => agent,
            Ok(_) => {
                return Ok(Err(
                    json!({ "message": "the agent does not speak version 1 of the protocol" }),
                ));
            }
            error => return Ok(error),
        };
        let mut request = json!({ "cwd": std::env::current_dir()?, "mcpServers": self.servers() });
        let Some(session) = self.order.session.clone() else {
            return Ok(self
                .ask("session/new", request)?
                .map(|new| new["sessionId"].clone()));
        };
        let capabilities = &agent["agentCapabilities"];
        let method = match capabilities["sessionCapabilities"]["resume"].is_object() {
            _ if capabilities["loadSession"] == true => "session/load",
            true => "session/resume",
            false => return Ok(Err(json!({ "message": "the agent cannot continue a session" }))),
        };
        request["sessionId"] = session.clone().into();
        Ok(self.ask(method, request)?.map(|_| session.into()))
    }

    fn servers(&self) -> Value {
        let Some(names) = &self.order.server_variables else {
            return json!([]);
        };
        let servers = self.order.servers.iter().map(|(name, server)| {
            let inherited = names.iter().filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)));
            let env = inherited.chain(server.env.clone()).map(|(name, value)| json!({ "name": name, "value": value }));
            json!({ "name": name, "command": server.command, "args": server.args, "env": Vec::from_iter(env) })
        });
        servers.collect()
    }

    /// Sends a request, and serves the agent until it answers.
    fn ask(&mut self, method: &str, params: Value) -> io::Result<Answer> {
        self.requests += 1;
        self.send(json!({ "id": self.requests, "method": method, "params": params }))?;
        let mut is_cancelled = false;
        loop {
            if !is_cancelled && self.session.is_some() && Path::new(&self.order.stop_file).exists() {
                is_cancelled = true;
                self.send(json!({ "method": "session/cancel", "params": { "sessionId": self.session } }))?;
            }
            let has_exited = (self.has_exited)()?;
            let mut message = match self.messages.recv_timeout(LOOK_FOR_STOP) {
                // The line may be a part of the reply, which would then be incomplete.
                Ok(message) => message
                    .map_err(|error| io::Error::other(format!("the agent sent invalid JSON: {error}")))?,
                // A process that the agent has started may hold its output open.
                Err(RecvTimeoutError::Timeout) if !has_exited => continue,
                Err(_) => return Err(io::Error::other("the agent ended without an answer")),
            };
            // OpenCode's `usage` covers only its last request. Without an export, the usage must count as unknown.
            if let Some(usage) = message
                .pointer_mut("/result/usage")
                .filter(|_| self.order.needs_export)
            {
                *usage = Value::Null;
            }
            if message["method"].is_string() {
                self.serve(&message, is_cancelled)?;
            } else if message["id"] == self.requests && is_cancelled {
                // Some agents call a cancelled turn an ended one, or an error.
                return Ok(Ok(
                    json!({ "stopReason": "cancelled", "usage": message["result"]["usage"] }),
                ));
            } else if message["id"] == self.requests {
                return Ok(message
                    .get("error")
                    .cloned()
                    .map_or(Ok(message["result"].take()), Err));
            }
        }
    }

    fn serve(&mut self, message: &Value, is_cancelled: bool) -> io::Result<()> {
        let (id, params) = (&message["id"], &message["params"]);
        match text(&message["method"]) {
            "session/update" if self.session.as_deref() == params["sessionId"].as_str() => {
                let update = &params["update"];
                let is_speech = update["sessionUpdate"] == "agent_message_chunk"
                    && !text(&update["content"]["text"]).is_empty();
                self.was_just_denied &= !is_speech;
                self.print(&json!({ "update": update }))
            }
            "session/request_permission" => {
                let outcome = if is_cancelled {
                    None
                } else {
                    self.choose_option(params)?
                };
                let outcome = outcome.unwrap_or(json!({ "outcome": "cancelled" }));
                self.send(json!({ "id": id, "result": { "outcome": outcome } }))
            }
            _ if id.is_null() => Ok(()),
            _ => self.send(
                json!({ "id": id, "error": { "code": METHOD_NOT_FOUND, "message": "Method not found" } }),
            ),
        }
    }

    /// Never chooses an option that lasts, since the agent would write that into the user's settings.
    fn choose_option(&mut self, request: &Value) -> io::Result<Option<Value>> {
        let call = &request["toolCall"];
        let title = text(&call["title"]);
        let is_of_server = |name: &String| match name.as_str() {
            "gatefold" => {
                title.contains(name) && WorkflowTool::ALL.iter().any(|tool| title.contains(tool.name()))
            }
            _ => title.trim_start_matches("mcp__").starts_with(&format!("{name}_")),
        };
        let is_permitted = match (self.order.tools, text(&call["kind"])) {
            (Tools::Write, _) | (_, "think") | (Tools::Read, "read" | "search") => true,
            (_, "fetch") => self.order.may_fetch,
            (_, "other" | "") => self.order.servers.keys().any(is_of_server),
            _ => false,
        };
        let offered = |kind: &str| items(&request["options"]).find(|option| option["kind"] == kind);
        let allowed = offered("allow_once").filter(|_| is_permitted);
        if allowed.is_none() {
            self.was_just_denied = true;
            self.print(&json!({ "denied": title }))?;
        } else {
            // Some agents tell a tool's input only in this request.
            let update =
                json!({ "sessionUpdate": "tool_call_update", "title": title, "rawInput": call["rawInput"] });
            self.print(&json!({ "update": update }))?;
        }
        let option = allowed.or(offered("reject_once"));
        Ok(option.map(|option| json!({ "outcome": "selected", "optionId": option["optionId"] })))
    }

    fn send(&mut self, mut message: Value) -> io::Result<()> {
        message["jsonrpc"] = "2.0".into();
        self.to_agent.write_all(format!("{message}\n").as_bytes())
    }

    fn print(&mut self, line: &Value) -> io::Result<()> {
        self.output.write_all(format!("{line}\n").as_bytes())?;
        self.output.flush()
    }
}
