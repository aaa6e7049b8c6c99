use gatefold_adapters::CALL_VARIABLE;
use gatefold_adapters::hosts::{Bindings, call_id};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;

use crate::Options;
use crate::caller::Caller;
use crate::failure::{Exit, Failure, Ran};
use crate::hosting::Seat;
use crate::hosting::tools::{self, NO_RUN, Told};
use crate::session::Session;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The conversation whose run the tools act on [default: the only one in this project that has a run]
    #[arg(long, env = "GATEFOLD_SESSION", value_name = "ID")]
    session: Option<String>,
}

struct Server {
    conversation: Option<String>,
    tools: Vec<Tool>,
}

pub(super) async fn run(arguments: Arguments) -> Ran {
    let conversation = arguments.session.or_else(|| std::env::var("CLAUDE_CODE_SESSION_ID").ok());
    let definitions =
        if Caller::is_present() { Caller::find().await?.definitions().await? } else { tools::definitions() };
    let tools = serde_json::from_value(definitions).map_err(std::io::Error::other)?;
    let broken = |error: &dyn std::fmt::Display| {
        Failure::refused(
            format!("the MCP connection failed: {error}"),
            "have an MCP client start this command",
        )
    };
    let serving = Server { conversation, tools }
        .serve(rmcp::transport::stdio())
        .await
        .map_err(|error| broken(&error))?;
    serving.waiting().await.map_err(|error| broken(&error))?;
    Ok(Exit::Done)
}

impl Server {
    /// The store is open only during a call, so that a suspended host holds nobody up.
    async fn use_tool(&self, name: &str, call: String, input: &Value) -> Result<Told, Failure> {
        if Caller::is_present() {
            let answer = Caller::find().await?.use_tool(name, input.clone()).await?;
            return Ok(if answer["ok"] == true { Ok(answer.to_string()) } else { Err(answer.to_string()) });
        }
        let session = Session::locate(&Options::default())?;
        let only =
            || <[_; 1]>::try_from(Bindings::of(&session.project).all()).ok().map(|[only]| only.session);
        let conversation =
            input["session"].as_str().map(str::to_owned).or(self.conversation.clone()).or_else(only);
        let seat = match conversation.filter(|_| std::env::var_os(CALL_VARIABLE).is_none()) {
            Some(conversation) => Seat::bound(&session, &conversation).await?,
            None => None,
        };
        match seat {
            Some(mut seat) => seat.use_tool(name, call, input).await,
            None => Ok(Err(NO_RUN.into())),
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("gatefold", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.clone()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        // A role is told what it lacks, and the log has that.
        if !Caller::is_present() && self.tools.iter().all(|tool| tool.name != request.name) {
            return Err(ErrorData::invalid_params(format!("there is no tool {:?}", request.name), None));
        }
        let call =
            call_id(context.meta.get("claudecode/toolUseId").and_then(Value::as_str).unwrap_or_default());
        let told = self.use_tool(&request.name, call, &request.arguments.unwrap_or_default().into()).await;
        Ok(match told.unwrap_or_else(|failure| Err(failure.in_words())) {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(text) => CallToolResult::error(vec![ContentBlock::text(text)]),
        }
        .into())
    }
}
