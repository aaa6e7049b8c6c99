//! The MCP server: the tools of a lead, or of a hosted run, on stdin and stdout.

use gatefold_adapters::hosts::call_id;
use gatefold_project::context::ProjectOptions;
use gatefold_project::hosting::{Caller, ToolReply, tool_definitions, use_hosted_tool};
use gatefold_project::{Error, Result};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;

struct Server {
    conversation: Option<String>,
    options: ProjectOptions,
    tools: Vec<Tool>,
}

pub(crate) async fn serve(conversation: Option<String>, options: ProjectOptions) -> Result<()> {
    let definitions = if Caller::is_present() {
        Caller::find(&options).await?.definitions().await?
    } else {
        tool_definitions()
    };
    let tools = serde_json::from_value(definitions).map_err(std::io::Error::other)?;
    let broken = |error: &dyn std::fmt::Display| {
        Error::refused(
            format!("the MCP connection failed: {error}"),
            "have an MCP client start this command",
        )
    };
    let serving = Server {
        conversation,
        options,
        tools,
    }
    .serve(rmcp::transport::stdio())
    .await
    .map_err(|error| broken(&error))?;
    serving.waiting().await.map_err(|error| broken(&error))?;
    Ok(())
}

impl Server {
    /// Opens the store only for this call, so that a suspended host blocks no other process.
    async fn use_tool(&self, name: &str, call: String, input: &Value) -> Result<ToolReply> {
        if Caller::is_present() {
            let answer = Caller::find(&self.options)
                .await?
                .use_tool(name, input.clone())
                .await?;
            return Ok(if answer["ok"] == true {
                Ok(answer.to_string())
            } else {
                Err(answer.to_string())
            });
        }
        use_hosted_tool(
            self.options.locate()?,
            self.conversation.as_deref(),
            name,
            call,
            input,
        )
        .await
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
        // Inside a run's call, the engine denies an unknown tool, so that the denial is logged.
        if !Caller::is_present() && self.tools.iter().all(|tool| tool.name != request.name) {
            return Err(ErrorData::invalid_params(
                format!("there is no tool {:?}", request.name),
                None,
            ));
        }
        let call = call_id(
            context
                .meta
                .get("claudecode/toolUseId")
                .and_then(Value::as_str)
                .unwrap_or_default(),
        );
        let told = self
            .use_tool(&request.name, call, &request.arguments.unwrap_or_default().into())
            .await;
        Ok(match told.unwrap_or_else(|error| Err(error.describe())) {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(text) => CallToolResult::error(vec![ContentBlock::text(text)]),
        }
        .into())
    }
}
