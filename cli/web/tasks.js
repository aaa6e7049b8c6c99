// A lead's tasks, or a function's steps, as a tree.

import { runAddress } from "./address.js";
import { badge, html, keyed, link, quiet, sync } from "./dom.js";
import { fetchView } from "./source.js";

/** @import { Context, Tab, Task } from "./types" */

/**
 * @param {Context} context
 * @param {Task} task
 */
function taskRow({ run }, { id, role, depth, message, opened, ended, outcome, passed }) {
  const open = run.has_ended ? "unfinished" : "under way";
  const tone = outcome ? (passed ? "passed" : "failed") : run.has_ended ? "idle" : "running";
  const row = link(runAddress(run.run, "timeline", { event: ended ?? opened }), [
    html("strong", "", [`${id} ${role}`]),
    html("span", "clipped", [message]),
    badge({ word: outcome ?? open, tone }),
  ]);
  row.style.setProperty("--depth", `${depth}`);
  row.classList.toggle("nested", depth > 0);
  return row;
}

/**
 * @param {Context} context
 * @returns {Tab}
 */
export function tasksTab(context) {
  const [{ run }, element] = [context.run, html("div", "card rows")];
  const update = async (/** @type {URLSearchParams} */ params) => {
    const page = Math.max(Math.floor(Number(params.get("page"))) || 0, 0);
    const { tasks, pages } = await fetchView(run, "tasks", page);
    /** @type {(label: string, to: number) => import("./types").Keyed} */
    const turn = (label, to) => keyed(label, to, () => link(runAddress(run, "tasks", { page: to }), [label], "more"));
    const rows = tasks.flatMap((task) => [
      task.depth === 0 && keyed("lead", task.lead, (lead) => html("h3", "", [`Asked by ${lead}`])),
      keyed(`${context.run.has_ended}`, task, () => taskRow(context, task)),
    ]);
    sync(element, [
      page > 0 && turn("Earlier tasks", page - 1),
      ...rows,
      page + 1 < pages && turn("Later tasks", page + 1),
      pages === 0 && keyed("none", "No task has been asked for.", quiet),
    ]);
  };
  return { element, update };
}
