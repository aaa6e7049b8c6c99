// The list of runs, and going from it to one run. What follows `#` in the address is the run.

import { badge, cost, fill, html, table } from "./dom.js";
import { RunPage } from "./run.js";
import { embedded, keepLooking, source } from "./source.js";

/** @import { Summary } from "./types" */

const main = html("main");
let visit = new AbortController();

/** @param {Summary} summary */
function runRow({ run, status, error, mode, phase, goal, usage, updated }) {
  const link = html("a", "", [run], { href: `#${run}` });
  if (error) return [link, badge(status), html("span", "clipped", [error]), "", "", ""];
  const where = html("span", "", [mode, phase && html("small", "", [phase])]);
  const when = new Date(updated).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  return [
    link,
    badge(status),
    html("span", "clipped", [goal.slice(0, 300)]),
    where,
    cost(usage.reported_cost_usd, usage.cost_usd !== null),
    when,
  ];
}

/** @param {AbortSignal} leaving */
function showRuns(leaving) {
  const [trouble, list] = [html("p", "problem", [], { role: "alert" }), html("section", "card runs")];
  const hint = ["There are no runs here yet. Start one with ", html("code", "", ["gatefold run MODE GOAL"]), "."];
  let shown = "";
  document.title = "Runs · Gatefold";
  fill(main, [trouble, html("h1", "", ["Runs"]), list]);
  keepLooking(leaving, trouble, async () => {
    const runs = await source.runs();
    // Those that need a person come first.
    runs.sort((a, b) => Number(b.status === "waiting") - Number(a.status === "waiting"));
    const titles = ["Run", "Status", "Goal", "Mode", "Cost", "Updated"];
    if (shown !== JSON.stringify(runs))
      fill(list, [runs.length ? table(titles, runs.map(runRow)) : html("p", "empty", hint)]);
    shown = JSON.stringify(runs);
    return true;
  });
}

function navigate() {
  visit.abort();
  visit = new AbortController();
  const run = embedded?.view.summary.run ?? location.hash.slice(1);
  main.className = run ? "run" : "";
  if (run) new RunPage(main, run, visit.signal);
  else showRuns(visit.signal);
}

const beside = embedded
  ? html("span", "quiet", ["A copy that can only be read"])
  : html("a", "", ["All runs"], { href: "#" });
document.body.append(html("header", "", [html("span", "brand", ["Gatefold"]), beside]), main);
addEventListener("hashchange", navigate);
navigate();
