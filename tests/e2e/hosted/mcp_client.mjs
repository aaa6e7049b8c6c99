// Has the official MCP client list the tools of a server and make some calls. It prints what came back.
// Arguments: the folder in which the client is installed, the server's command line as JSON, the calls as JSON.
import { createRequire } from "node:module";

const [folder, server, calls] = process.argv.slice(2);
const require = createRequire(`${folder}/`);
const { Client } = require("@modelcontextprotocol/client");
const { StdioClientTransport } = require("@modelcontextprotocol/client/stdio");

const [command, ...args] = JSON.parse(server);
const client = new Client({ name: "test", version: "1" });
await client.connect(new StdioClientTransport({ command, args }));
const { tools } = await client.listTools();
const results = [];
for (const call of JSON.parse(calls)) results.push(await client.callTool(call));
await client.close();
console.log(JSON.stringify({ tools, results }));
