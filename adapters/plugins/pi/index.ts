// Hands pi's events to `gatefold hook pi`, and does what it answers. Every rule is in the binary.

import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import type { ExtensionAPI, ExtensionContext, ToolDefinition } from "@earendil-works/pi-coding-agent";

/** Written by `gatefold install pi`. */
interface Settings {
  program: string;
  commands: Record<string, string>;
  tools: { name: string; description: string; inputSchema: ToolDefinition["parameters"] }[];
  agents: Record<string, unknown>;
}

interface Answer {
  block?: boolean;
  reason?: string;
  input?: Record<string, unknown>;
  instructions?: string;
  notice?: string;
  footer?: string;
}

interface AgentRegistration {
  version: 1;
  name: string;
  definition: unknown;
  result?: { ok: boolean; error?: Error };
}

const settings: Settings = JSON.parse(readFileSync(new URL("settings.json", import.meta.url), "utf8"));
const ownTools: string[] = settings.tools.map((tool) => tool.name);

function callHook(payload: object, cwd: string, signal?: AbortSignal): Promise<Answer> {
  return new Promise<string>((resolve, reject) => {
    const options = { cwd, signal, maxBuffer: Number.POSITIVE_INFINITY };
    const hook = execFile(settings.program, ["hook", "pi"], options, (error, stdout) =>
      error ? reject(error) : resolve(stdout),
    );
    // If it has gone without reading, the callback says why.
    hook.stdin?.on("error", () => {}).end(JSON.stringify(payload));
  }).then(JSON.parse);
}

function callsOfTurn(ctx: ExtensionContext): string[] {
  const entry = ctx.sessionManager
    .getBranch()
    .findLast((entry) => entry.type === "message" && entry.message.role === "assistant");
  const content = entry?.type === "message" && entry.message.role === "assistant" ? entry.message.content : [];
  return content.flatMap((block) => (block.type === "toolCall" ? [block.id] : []));
}

function tellUser(ctx: ExtensionContext, text: string): void {
  if (ctx.hasUI) ctx.ui.notify(text, "warning");
  else process.stderr.write(`${text}\n`);
}

function message(content: string): { customType: string; content: string; display: boolean } {
  return { customType: "gatefold", content, display: true };
}

export default function (pi: ExtensionAPI): void {
  // Subagents and the agents of a driven run load extensions too.
  if (process.env.PI_SUBAGENT_CHILD || process.env.GATEFOLD_CALL) return;
  let bound = false;
  let agentsRegistered = false;

  function registerAgents(ctx: ExtensionContext): void {
    agentsRegistered = true;
    for (const [name, definition] of Object.entries(settings.agents)) {
      const request: AgentRegistration = { version: 1, name, definition };
      pi.events.emit("pi-subagents:runtime-agent-register:v1", request);
      if (!request.result?.ok) {
        tellUser(ctx, `Gatefold needs pi-subagents: ${request.result?.error ?? "pi install npm:pi-subagents"}`);
        return;
      }
    }
  }

  /** A conversation without a run sees neither our tools nor our subagents. */
  function setBound(ctx: ExtensionContext, isBound: boolean): void {
    bound = isBound;
    if (bound && !agentsRegistered) registerAgents(ctx);
    const others = pi.getActiveTools().filter((name) => !ownTools.includes(name));
    pi.setActiveTools(bound ? [...new Set([...others, "subagent", ...ownTools])] : others);
  }

  async function ask(ctx: ExtensionContext, payload: object, signal?: AbortSignal): Promise<Answer> {
    const session = ctx.sessionManager.getSessionId();
    const answer = await callHook({ ...payload, session }, ctx.cwd, signal);
    if (answer.notice) tellUser(ctx, answer.notice);
    if (answer.footer !== undefined) {
      ctx.ui.setStatus("gatefold", answer.footer || undefined);
      if (bound !== (answer.footer !== "")) setBound(ctx, !bound);
    }
    return answer;
  }

  pi.on("session_start", async (event, ctx) => {
    setBound(ctx, false);
    const { instructions } = await ask(ctx, { type: "session_start", reason: event.reason });
    if (instructions) pi.sendMessage(message(instructions), { deliverAs: "nextTurn" });
  });

  pi.on("session_compact", async (_event, ctx) => {
    const { instructions } = await ask(ctx, { type: "session_start", reason: "compact" });
    if (instructions) pi.sendMessage(message(instructions), { triggerTurn: false });
  });

  pi.on("input", async (event, ctx) => {
    // Another extension's message is not the user's.
    if (event.source === "extension") return;
    const { instructions } = await ask(ctx, { type: "input", text: event.text });
    if (instructions) return { action: "transform", text: `${event.text}\n\n${instructions}` };
  });

  // A handler that throws blocks the call, which is right only while there is a run.
  pi.on("tool_call", async (event, ctx) => {
    const asked = ask(ctx, { ...event, batch: callsOfTurn(ctx) });
    const answer: Answer = await (bound ? asked : asked.catch(() => ({})));
    if (answer.block) return { block: true, reason: answer.reason };
    Object.assign(event.input, answer.input);
  });

  pi.on("tool_result", async (event, ctx) => {
    if (!bound || event.toolName !== "subagent") return;
    const { instructions } = await ask(ctx, event);
    if (instructions) return { content: [...event.content, { type: "text", text: instructions }] };
  });

  pi.on("agent_before_settle", async (event, ctx) => {
    if (!bound || event.outcome !== "completed") return;
    const { reason } = await ask(ctx, { type: "stop" });
    if (reason) return { entries: [...event.entries, { type: "custom_message", ...message(reason) }], continue: true };
  });

  for (const { name, description, inputSchema } of settings.tools) {
    pi.registerTool({
      name,
      label: name,
      description,
      parameters: inputSchema,
      async execute(toolCallId, input, signal, _onUpdate, ctx) {
        const answer = await ask(ctx, { type: "tool_execute", toolName: name, toolCallId, input }, signal);
        if (answer.block) throw new Error(answer.reason);
        return { content: [{ type: "text", text: answer.instructions ?? "" }], details: {} };
      },
    });
  }

  for (const [name, description] of Object.entries(settings.commands)) {
    pi.registerCommand(name, {
      description,
      async handler(words, ctx) {
        await ctx.waitForIdle();
        const answer = await ask(ctx, { type: "input", text: `/${name} ${words}` });
        if (answer.reason) tellUser(ctx, answer.reason);
        if (!answer.instructions) return;
        pi.sendMessage(message(answer.instructions), { triggerTurn: true });
        // Without a screen, pi exits as soon as the command returns.
        if (!ctx.hasUI) await ctx.waitForIdle();
      },
    });
  }
}
