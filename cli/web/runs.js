// The inbox, and below it all the runs.

import { addressWith, currentAddress, runAddress } from "./address.js";
import { badge, button, counted, fill, html, keyed, link, quiet, sync } from "./dom.js";
import { fetchRuns, inTurn, poll } from "./source.js";
import { cannotGoOn, resumeForm, waitForm, waitTitle } from "./waits.js";

/** @import { Context, Run, RunList, Wait } from "./types" */

const PAGE_RUNS = 50;
const FILTERS = { all: "All", unfinished: "Unfinished", done: "Done", not_done: "Not done", cancelled: "Cancelled" };

/**
 * The server stops after it has looked at many runs, so this asks again until it has enough.
 * @param {import("./address.js").Query} query
 * @param {number} wanted
 * @param {(list: RunList, isWhole: boolean) => boolean} show Returns false if the list is no longer wanted.
 */
async function gather(query, wanted, show) {
  /** @type {RunList} */
  let list = await fetchRuns(query);
  while (list.next && list.runs.length < wanted) {
    if (!show(list, false)) return;
    const more = await fetchRuns({ ...query, after: list.next });
    list = { runs: list.runs.concat(more.runs), next: more.next };
  }
  show(list, true);
}

/**
 * An approval is given only beside what it is about.
 * @param {Context} context
 * @param {Wait} wait
 */
function inboxWait(context, wait) {
  const address = runAddress(context.run.run, "review", { wait: wait.id });
  const needsReview = wait.verbs.includes("approve");
  return html("div", "inbox-wait", [
    html("div", "", [
      link(address, waitTitle(wait), "reason"),
      wait.text && html("p", wait.kind === "question" ? "excerpt whole" : "excerpt", [wait.text.trim()]),
    ]),
    needsReview ? link(address, ["Review"], "button primary") : waitForm(context, wait),
  ]);
}

/**
 * @param {Run} run
 * @param {Context["refresh"]} refresh
 */
function inboxRows(run, refresh) {
  const [context, more] = [{ run, refresh }, run.wait_count - run.waits?.length];
  const title = () =>
    html("h2", "", [link(runAddress(run.run), [run.run]), html("span", "clipped", [run.error ?? run.goal])]);
  if (run.error) return [keyed(run.run, null, title)];
  return [
    keyed(run.run, null, title),
    run.needs && keyed(run.run, run.needs, cannotGoOn),
    ...run.waits.map((wait) => keyed(run.run, [wait.id], () => inboxWait(context, wait))),
    more > 0 && keyed(run.run, more, () => link(runAddress(run.run, "review"), [counted(more, "more wait")], "more")),
    run.actions.includes("resume") && keyed(run.run, "resume", () => resumeForm(context)),
  ];
}

/** @param {Run} run */
function runRow({ run, error, badge: standing, goal, mode, phase, spent, updated }) {
  const name = link(runAddress(run), [run], "name");
  if (error)
    return html("div", "", [name, badge({ word: "unreadable", tone: "failed" }), html("span", "clipped", [error])]);
  return html("div", "", [
    name,
    badge(standing),
    html("span", "clipped", [goal]),
    html("span", "clipped", [
      link(addressWith({ mode, after: null }), [mode], "mode"),
      phase && html("small", "clipped", [phase]),
    ]),
    html("span", "quiet", [spent.attempts > 0 && spent.cost.replace(/^cost /, "")]),
    html("span", "quiet", [new Date(updated).toLocaleString([], { dateStyle: "medium", timeStyle: "short" })]),
  ]);
}

/** @param {HTMLElement} trouble */
function inbox(trouble) {
  const element = html("section", "card inbox", [], { "aria-label": "Inbox" });
  let wanted = PAGE_RUNS;
  const showMore = () => {
    wanted += PAGE_RUNS;
    refresh();
  };
  /** @type {(list: RunList, isWhole: boolean) => boolean} */
  const show = ({ runs, next }, isWhole) => {
    if (isWhole)
      sync(element, [
        ...runs.flatMap((run) => inboxRows(run, refresh)),
        next && keyed("", "more", () => button("more", ["Show more"], showMore)),
        runs.length === 0 && keyed("", "Nothing waits for you.", quiet),
      ]);
    return element.isConnected;
  };
  /** @type {() => Promise<unknown>} */
  const refresh = inTurn(() => gather({ show: "inbox" }, wanted, show), trouble);
  return { element, refresh };
}

/** @param {HTMLElement} trouble */
function runList(trouble) {
  const label = "Search ids, goals and modes";
  const field = html("input", "", [], { type: "search", placeholder: label, "aria-label": label });
  const [filters, list] = [
    html("nav", "tabs", [], { "aria-label": "Filters" }),
    html("section", "card runs", [], { "aria-label": "Runs" }),
  ];
  field.addEventListener("input", () => location.replace(addressWith({ words: field.value || null, after: null })));
  /** The address whose runs are listed. */
  let listed = "?";
  const look = async () => {
    const [{ params }, address] = [currentAddress(), location.hash];
    const [chosen, mode] = [params.get("show") ?? "all", params.get("mode")];
    if (field !== document.activeElement) field.value = params.get("words") ?? "";
    const filter = (/** @type {string[]} */ [show, name]) =>
      keyed(name, [addressWith({ show, after: null }), show === chosen], ([href, isChosen]) =>
        html("a", "", [name], { href: `${href}`, "aria-current": `${isChosen}`, "data-focus": name }),
      );
    const anyMode = addressWith({ mode: null, after: null });
    sync(filters, [
      ...Object.entries(FILTERS).map(filter),
      mode && keyed(mode, anyMode, () => link(anyMode, [`${mode} ×`])),
    ]);
    const none = params.size
      ? "No run matches."
      : "There are no runs here yet. Start one with `gatefold run MODE GOAL`.";
    await gather(Object.fromEntries(params), PAGE_RUNS, ({ runs, next }, isWhole) => {
      if (address !== location.hash) return false;
      if (!isWhole && address === listed) return true;
      sync(list, [
        ...runs.map((run) => keyed(address, run, runRow)),
        !isWhole && keyed("", "Searching…", quiet),
        isWhole && next && keyed("older", addressWith({ after: next }), (href) => link(href, ["Older runs"], "more")),
        isWhole && runs.length === 0 && keyed("", none, quiet),
      ]);
      if (isWhole) listed = address;
      return true;
    });
  };
  return { elements: [html("div", "toolbar", [filters, field]), list], refresh: inTurn(look, trouble) };
}

/**
 * Returns what to call when the address changes within the list.
 * @param {HTMLElement} main
 * @param {AbortSignal} leaving
 */
export function showRuns(main, leaving) {
  const trouble = html("p", "problem", [], { role: "alert" });
  const [waiting, all] = [inbox(trouble), runList(trouble)];
  document.title = "Runs · Gatefold";
  fill(main, [trouble, html("h1", "", ["Inbox"]), waiting.element, html("h1", "", ["Runs"]), ...all.elements]);
  poll(leaving, waiting.refresh, 1500);
  poll(leaving, all.refresh, 2000);
  return all.refresh;
}
