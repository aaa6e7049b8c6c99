// Where the page gets its views: from the server, or from the file that it is itself.

import { queryOf } from "./address.js";

/** @import { Acted, ActionRequest, Embedded, RunList, Views } from "./types" */

/** @type {Embedded | null} */
export const embedded = JSON.parse(document.getElementById("embedded")?.textContent ?? "null");
const EMBEDDED_VIEWS = new Map(embedded?.views.map(([asked, content]) => [JSON.stringify(asked), content]));

/**
 * @param {string} path
 * @param {object} [body] Makes it a POST.
 */
async function ask(path, body) {
  const token = new URLSearchParams(location.search).get("token");
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const request = body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers };
  const response = await fetch(path, request).catch(() => {
    throw new Error("The server does not answer. Start `gatefold ui` again, and open its new address.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/**
 * @template {keyof Views} Name
 * @param {string} run
 * @param {Name} name
 * @param {Views[Name][0]} values
 * @returns {Promise<Views[Name][1]>}
 */
export async function fetchView(run, name, ...values) {
  const view = JSON.stringify(values.length ? { [name]: values.length > 1 ? values : values.at(0) } : name);
  if (!embedded) return ask(`/runs/${encodeURIComponent(run)}${queryOf({ view })}`);
  const content = EMBEDDED_VIEWS.get(view) ?? { Err: "This copy does not have that." };
  if (content.Err) throw new Error(content.Err);
  return /** @type {Views[Name][1]} */ (content.Ok);
}

/**
 * @param {import("./address.js").Query} query
 * @returns {Promise<RunList>}
 */
export function fetchRuns(query) {
  return ask(`/runs${queryOf(query)}`);
}

/**
 * @param {string} run
 * @param {ActionRequest} request
 * @returns {Promise<Acted>}
 */
export function postAction(run, request) {
  return ask(`/runs/${encodeURIComponent(run)}`, request);
}

/**
 * Calls to the returned function run `work` one at a time. Those that come while one is waiting share its turn.
 * @param {() => Promise<unknown>} work
 * @param {HTMLElement} trouble Shows why the latest call failed.
 */
export function inTurn(work, trouble) {
  /** @type {Promise<unknown>} */
  let last = Promise.resolve();
  let isWaiting = false;
  const take = async () => {
    isWaiting = false;
    const why = await work().then(
      () => "",
      (error) => error.message,
    );
    if (trouble.textContent !== why) trouble.textContent = why;
  };
  return () => {
    if (!isWaiting) last = last.then(take);
    isWaiting = true;
    return last;
  };
}

/**
 * Calls `look` again and again, until the page goes elsewhere. A slow look is repeated less often.
 * @param {AbortSignal} leaving
 * @param {() => Promise<unknown>} look
 * @param {number} millis
 */
export async function poll(leaving, look, millis) {
  do {
    const began = performance.now();
    await look();
    const pause = Math.max(document.hidden ? 5000 : millis, 3 * (performance.now() - began));
    await new Promise((wake) => setTimeout(wake, pause));
  } while (!leaving.aborted && !embedded);
}
