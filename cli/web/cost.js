// A chart of time and cost by phase.

import { html, keyed, sync, table } from "./dom.js";
import { fetchView } from "./source.js";

/** @import { Context, Spent, Tab, Views } from "./types" */

/** @param {Views["cost"][1]} cost */
function costTable({ phases, total }) {
  /** @type {(spent: Spent, field: "seconds" | "reported_cost_usd", words: string) => HTMLElement} */
  const measure = (spent, field, words) => {
    const [bar, most] = [html("span", field), Math.max(...phases.map(([, own]) => own[field]))];
    bar.style.width = spent === total || most === 0 ? "0" : `${(100 * spent[field]) / most}%`;
    return html("div", "measure", [html("span", "", [words]), html("span", "track", [bar])]);
  };
  /** @type {(name: string, spent: Spent) => import("./types").Child[]} */
  const row = (name, spent) => [
    name,
    measure(spent, "seconds", spent.time),
    spent.attempts > 0 && measure(spent, "reported_cost_usd", spent.cost),
    ...[spent.attempts, spent.input_tokens, spent.cached_tokens, spent.output_tokens].map((count) =>
      count ? count.toLocaleString() : "",
    ),
  ];
  const rows = phases.map(([path, spent]) => row(path || "(outside the phases)", spent));
  return table(["Phase", "Time", "Cost", "Agent calls", "Tokens in", "Cached", "Out"], [...rows, row("In all", total)]);
}

/**
 * @param {Context} context
 * @returns {Tab}
 */
export function costTab(context) {
  const element = html("div", "card figures");
  return {
    element,
    update: async () => sync(element, [keyed("", await fetchView(context.run.run, "cost"), costTable)]),
  };
}
