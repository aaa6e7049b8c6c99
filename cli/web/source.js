// Where the page gets its runs: from the server, or from the file that it is itself.

/** @import { Embedded, Summary, Trees, View } from "./types" */

/** @type {Embedded | null} */
export const embedded = JSON.parse(document.getElementById("embedded")?.textContent ?? "null");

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
  return response;
}

/** @param {string} run */
const pathOf = (run) => `/runs/${encodeURIComponent(run)}`;

export const source = {
  /** @type {() => Promise<Summary[]>} */
  runs: async () => (await ask("/runs")).json(),

  /** @type {(run: string, after: number) => Promise<View>} */
  view: async (run, after) => embedded?.view ?? (await ask(`${pathOf(run)}?after=${after}`)).json(),

  /** @type {(run: string, hash: string) => Promise<string>} */
  text: async (run, hash) => embedded?.texts[hash] ?? (await ask(`${pathOf(run)}/texts/${hash}`)).text(),

  /** @type {(run: string, trees: Trees) => Promise<string>} */
  diff: async (run, trees) => {
    if (!embedded) return (await ask(`${pathOf(run)}/diffs/${trees.map(encodeURIComponent).join("/")}`)).text();
    return embedded.diffs[trees.join("/")] ?? Promise.reject(new Error("These files were not at hand for the export."));
  },

  /** @type {(run: string, wait: string, response: unknown, text: string) => Promise<unknown>} */
  respond: (run, wait, response, text) => ask(`${pathOf(run)}/waits/${wait}`, { response, text }),

  /** @type {(run: string) => Promise<unknown>} */
  resume: (run) => ask(`${pathOf(run)}/resume`, {}),
};

/**
 * Calls `look` again and again, until it returns false or the page goes elsewhere.
 * @param {AbortSignal} leaving
 * @param {HTMLElement} trouble Shows why the latest look failed.
 * @param {() => Promise<boolean>} look
 */
export async function keepLooking(leaving, trouble, look) {
  for (let goesOn = true; goesOn && !leaving.aborted; ) {
    try {
      goesOn = await look();
      trouble.textContent = "";
    } catch (error) {
      trouble.textContent = error instanceof Error ? error.message : String(error);
    }
    await new Promise((wake) => setTimeout(wake, document.hidden ? 5000 : 700));
  }
}
