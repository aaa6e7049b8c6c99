// Restate's server and its Node.js SDK. The arguments and the output are described in main.rs.

import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http2";
import { setTimeout as sleep } from "node:timers/promises";
import * as restate from "@restatedev/restate-sdk";

const folder = process.argv[2];
const [runs, steps, hangAt] = process.argv.slice(3, 6).map(Number);
const [NODE, ADMIN, INGRESS, SERVICE] = [1, 2, 3, 4].map((offset) => `127.0.0.1:${24700 + offset}`);

/** @param {string} address */
const listening = (address) => `bind-address = "${address}"\nadvertised-address = "http://${address}"`;
writeFileSync(
  `${folder}/restate.toml`,
  `base-dir = "${folder}/data"
node-name = "only"
disable-telemetry = true
log-filter = "error"
listen-mode = "tcp"
bind-ip = "127.0.0.1"
advertised-host = "127.0.0.1"
${listening(NODE)}
[admin]
${listening(ADMIN)}
[ingress]
${listening(INGRESS)}`,
);
spawn("restate-server", ["-c", `${folder}/restate.toml`], { stdio: "ignore" });

/** @param {number} number */
async function work(number) {
  if (number === hangAt) {
    console.log("reached");
    await new Promise(() => {});
  }
  return randomBytes(768).toString("base64");
}

/** @type {(context: restate.WorkflowContext, count: number) => Promise<number>} */
const run = async (context, count) => {
  for (let number = 0; number < count; number++) await context.run(() => work(number));
  return count;
};
const services = [restate.workflow({ name: "Steps", handlers: { run } })];
createServer(restate.createEndpointHandler({ services, logger: () => {} })).listen(24704, "127.0.0.1");

/**
 * Tries until the server is up.
 * @param {string} url
 * @param {unknown} value
 */
async function post(url, value) {
  const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(value) };
  for (;;) {
    const response = await fetch(`http://${url}`, request).catch(() => undefined);
    if (response?.ok) return response.json();
    await sleep(20);
  }
}

/** @type {(prefix: string, length: number, count: number) => Promise<unknown[]>} */
const runAll = (prefix, length, count) =>
  Promise.all(Array.from({ length }, (_, number) => post(`${INGRESS}/Steps/${prefix}${number}/run`, count)));

// After a restart the server goes on by itself.
if (process.argv[6] === "new") {
  await post(`${ADMIN}/deployments`, { uri: `http://${SERVICE}` });
  // So that every partition is ready before the clock starts.
  await runAll("empty", 128, 0);
  const began = performance.now();
  if ((await runAll("run", runs, steps)).some((count) => count !== steps)) throw new Error("a wrong result");
  console.log(`took ${(performance.now() - began) / 1000}`);
}
