//! How a confined agent uses its workflow tools without the store. `gatefold tool` inside the sandbox sends its request
//! to the call's supervisor, which runs `gatefold tool` outside.

use std::io::{self, BufReader, Read, Seek, Write};
use std::net::{Shutdown, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::variables::Variables;
use crate::variables::{CHANNEL_VARIABLE, PASS_VARIABLE, RUN_VARIABLE};

/// The length of the pass, which comes before the request.
const PASS_BYTES: usize = 32;

#[derive(Serialize, Deserialize)]
struct Request {
    /// None asks for the tools' definitions.
    tool: Option<String>,
    input: Value,
}

/// The agent's end.
pub struct ToolChannel {
    address: String,
    pass: String,
}

impl ToolChannel {
    /// The channel of the confined call that this process is in.
    pub fn present() -> Option<Self> {
        Some(Self {
            address: std::env::var(CHANNEL_VARIABLE).ok()?,
            pass: std::env::var(PASS_VARIABLE).ok()?,
        })
    }

    /// The inner error is what the engine refused with.
    pub fn ask(&self, tool: Option<String>, input: Value) -> io::Result<Result<Value, String>> {
        let mut server = TcpStream::connect(&self.address)?;
        server.write_all(self.pass.as_bytes())?;
        server.write_all(&serde_json::to_vec(&Request { tool, input })?)?;
        server.shutdown(Shutdown::Write)?;
        Ok(serde_json::from_reader(BufReader::new(server))?)
    }
}

/// The supervisor's end. It serves one call, and only a client that has that call's pass.
pub(super) struct ToolServer {
    run: String,
    pass: String,
    workspace: PathBuf,
}

impl ToolServer {
    pub(super) fn new(variables: &Variables, workspace: &Path) -> Self {
        let value = |name| variables.get(name).unwrap_or_default().to_owned();
        Self {
            run: value(RUN_VARIABLE),
            pass: value(PASS_VARIABLE),
            workspace: workspace.to_owned(),
        }
    }

    pub(super) fn answer(&self, mut client: TcpStream) -> io::Result<()> {
        let mut pass = [0; PASS_BYTES];
        client.read_exact(&mut pass)?;
        if pass != self.pass.as_bytes() {
            return Ok(());
        }
        let request = serde_json::from_reader(BufReader::new(&client))?;
        let answer = self
            .run_tool(request)
            .unwrap_or_else(|error| Err(error.to_string()));
        client.write_all(&serde_json::to_vec(&answer)?)
    }

    fn run_tool(&self, request: Request) -> io::Result<Result<Value, String>> {
        let mut input = tempfile::tempfile()?;
        input.write_all(&serde_json::to_vec(&request.input)?)?;
        input.rewind()?;
        let mut errors = tempfile::tempfile()?;
        let mut child = crate::program::command()?
            .args(["tool", "--"])
            .args(request.tool)
            .env(RUN_VARIABLE, &self.run)
            .env(PASS_VARIABLE, &self.pass)
            .env_remove(CHANNEL_VARIABLE)
            .current_dir(&self.workspace)
            .stdin(input)
            .stdout(Stdio::piped())
            .stderr(errors.try_clone()?)
            .spawn()?;
        // The supervisor reaps all of its children elsewhere, so only the output says how it went.
        if let Some(Ok(answer)) = child
            .stdout
            .take()
            .map(|stdout| serde_json::from_reader(BufReader::new(stdout)))
        {
            return Ok(Ok(answer));
        }
        errors.rewind()?;
        Ok(Err(io::read_to_string(errors)?))
    }
}
