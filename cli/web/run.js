// One run: its heading, its tabs, and keeping them up to date.

import { actionButtons } from "./actions.js";
import { currentAddress, runAddress } from "./address.js";
import { artifactsTab } from "./artifacts.js";
import { costTab } from "./cost.js";
import { badge, counted, fill, html, keyed, link, sync } from "./dom.js";
import { itemsTab } from "./items.js";
import { ReviewTab } from "./review.js";
import { embedded, fetchView, inTurn, poll } from "./source.js";
import { tasksTab } from "./tasks.js";
import { TimelineTab } from "./timeline.js";
import { cannotGoOn, resumeForm } from "./waits.js";

/** @import { Context, Modes, Run, Tab } from "./types" */

/** @type {Record<string, (context: Context, leaving: AbortSignal, modes: Modes) => Tab>} */
const TABS = {
  review: (context, leaving) => new ReviewTab(context, leaving),
  timeline: (context, leaving, modes) => new TimelineTab(context, leaving, modes),
  items: itemsTab,
  tasks: tasksTab,
  artifacts: artifactsTab,
  cost: costTab,
};

/**
 * @param {Run} run
 * @param {Modes} modes
 */
function firstTab(run, modes) {
  if (run.waits.some((wait) => wait.worktree) && modes.has_items) return "items";
  return run.waits.length || (run.has_ended && run.has_files) ? "review" : "timeline";
}

/**
 * Returns what to call when the address changes within the run.
 * @param {HTMLElement} main
 * @param {string} id
 * @param {AbortSignal} leaving
 */
export function showRun(main, id, leaving) {
  const [trouble, tabTrouble] = [0, 1].map(() => html("p", "problem", [], { role: "alert" }));
  const [title, figures, notes] = [html("div", "title"), html("dl"), html("div", "stack")];
  const [nav, tools] = [html("nav", "tabs", [], { "aria-label": "Views of the run" }), html("div", "buttons")];
  const body = html("div", "tab");
  const heading = html("section", "heading", [title, figures]);
  fill(main, [trouble, heading, notes, html("div", "toolbar", [nav, tools]), tabTrouble, body]);
  /** A tab that was opened is kept, with what was typed into it. @type {Map<string, Tab>} */
  const tabs = new Map();
  /** @type {{ context: Context, modes: Modes } | undefined} */
  let known;

  /** Each tab is updated in turns of its own, so that a slow one does not hold up another. @type {Map<string, () => Promise<unknown>>} */
  const updates = new Map();
  const showTab = async () => {
    if (!known || leaving.aborted) return;
    const { context, modes } = known;
    const names = Object.keys(TABS).filter((own) => ({ items: modes.has_items, tasks: modes.has_tasks })[own] ?? true);
    if (!names.includes(currentAddress().tab))
      history.replaceState(null, "", runAddress(id, firstTab(context.run, modes)));
    const name = currentAddress().tab;
    const tab = tabs.get(name) ?? TABS[name](context, leaving, modes);
    const update = async () => currentAddress().tab === name && tab.update(currentAddress().params);
    tabs.set(name, tab);
    updates.set(name, updates.get(name) ?? inTurn(update, tabTrouble));
    sync(
      nav,
      names.map((own) => tabLink(context.run, own, own === name)),
    );
    if (body.firstChild !== tab.element) fill(body, [tab.element]);
    await updates.get(name)?.();
  };

  const look = inTurn(async () => {
    const [run, modes] = await Promise.all([fetchView(id, "run"), known?.modes ?? fetchView(id, "mode")]);
    const before = known?.context.run;
    // The run was deleted, and another has its id.
    if (before && before.started !== run.started) return location.reload();
    known ??= { context: { run, refresh: () => look().then(showTab) }, modes };
    const { context } = known;
    context.run = run;
    document.title = `${id}: ${run.badge.word} · Gatefold`;
    sync(title, titleOf(run));
    sync(figures, figuresOf(run));
    sync(notes, [
      ...run.warnings.map((words) => keyed("warning", words, () => html("p", "warning", [words]))),
      run.needs && keyed("needs", run.needs, cannotGoOn),
      run.actions.includes("resume") && keyed("resume", run.badge.word, () => resumeForm(context)),
    ]);
    sync(tools, actionButtons(context));
    if (before?.head !== run.head || before.badge.word !== run.badge.word) showTab();
  }, trouble);
  poll(leaving, look, 700);
  return showTab;
}

/**
 * @param {Run} run
 * @param {string} name
 * @param {boolean} isChosen
 */
function tabLink({ run, waits }, name, isChosen) {
  const count = name === "review" ? waits.length : 0;
  return keyed(name, [isChosen, count], () => {
    const waiting = count > 0 && badge({ word: `${count}`, tone: "waiting" });
    const made = link(runAddress(run, name), [name[0].toUpperCase() + name.slice(1), waiting]);
    made.ariaCurrent = isChosen ? "page" : "false";
    return made;
  });
}

/** @param {Run} run */
function titleOf({ run, badge: standing, mode, goal, branch, follows, follow_ups, head, activity, budgets }) {
  const other = (/** @type {string} */ id) => (embedded ? id : link(runAddress(id), [id]));
  const facts = () =>
    html("p", "quiet", [
      [mode, branch && `on the branch ${branch}`, ...budgets, `head ${head.slice(0, 12)}`].filter(Boolean).join(" · "),
      ...(follows ? [" · follows ", other(follows)] : []),
      ...follow_ups.flatMap((id) => [" · followed by ", other(id)]),
    ]);
  return [
    keyed("name", standing, () => html("h1", "", [run, badge(standing)])),
    keyed("goal", null, () => html("p", "goal", [goal])),
    keyed("facts", [head, budgets], facts),
    // The line is kept while the run works, so that what is below does not jump.
    standing.tone === "running" && keyed("activity", activity, () => html("p", "quiet clipped", [activity ?? "…"])),
  ];
}

/** @param {Run} run */
function figuresOf({ spent }) {
  const tokens = spent.input_tokens + spent.cached_tokens + spent.output_tokens;
  const all = {
    Agents: counted(spent.attempts, "call"),
    "Time in calls": spent.time,
    Tokens: tokens || !spent.attempts_without_usage ? tokens.toLocaleString() : "unknown",
    Cost: spent.cost.replace(/^cost /, ""),
  };
  return Object.entries(all).map(([name, value]) =>
    keyed(name, value, () => html("div", "", [html("dt", "", [name]), html("dd", "", [value])])),
  );
}
