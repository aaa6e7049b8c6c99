// The tabs beside the timeline. Each shows the run as of the chosen event.

import { cost, duration, fill, html, problem, table } from "./dom.js";
import { source } from "./source.js";

/** @import { Child, Moment, Spent, Step, Trees, View } from "./types" */
/** @typedef {{ view: View, step: Step, moment: Moment }} Focus */

/** More would make the page slow. */
const SHOWN_LINES = 5000;

/** @type {Record<string, string>} */
const TEXT_TITLES = {
  mode_entered: "Goal",
  call_started: "Prompt",
  call_ended: "Reply or output",
  outcome_reached: "What it was read from",
  phase_entered: "Feedback",
  wait_opened: "What the person is shown",
};

/**
 * @param {Promise<string>} loading
 * @param {(line: string, number: number) => string} classOf
 */
function lines(loading, classOf = () => "") {
  const block = html("pre", "text");
  const show = (/** @type {string} */ text) => {
    const all = text.replace(/\r?\n$/, "").split(/\r\n|\r|\n/);
    const shown = all.slice(0, SHOWN_LINES).map((line, index) => html("span", classOf(line, index + 1), [`${line}\n`]));
    const more = all.length - SHOWN_LINES;
    fill(block, [...shown, more > 0 && html("span", "hunk", [`${more} more lines, which the command line shows`])]);
  };
  loading.then(show, (error) => block.replaceWith(problem(error)));
  return block;
}

/**
 * @param {string} run
 * @param {Trees} trees
 */
function diffLines(run, trees) {
  return lines(source.diff(run, trees), (line) => {
    if (/^(diff |index |--- |\+\+\+ |@@|new file|deleted file)/.test(line)) return "hunk";
    return { "+": "added", "-": "removed" }[line[0]] ?? "";
  });
}

/**
 * What is inside is fetched only once it is opened.
 * @param {Child[]} title
 * @param {() => Child} inside
 */
function folded(title, inside, isOpen = false) {
  const details = html("details", "", [html("summary", "", title)]);
  details.addEventListener("toggle", () => details.append(inside() || ""), { once: true });
  details.open = isOpen;
  return details;
}

/**
 * The line that a gate read. It is counted in one plain reply, so it is marked only where that is the whole text.
 * @param {Focus} focus
 */
function verdictLine({ view, step }) {
  const { outcome, seq } = step.event;
  const replied = view.steps[seq - 2]?.event.ending?.replied;
  const isWhole = replied && (replied.replies.length > 1 || replied.replies[0] === replied.output);
  return isWhole && typeof outcome === "object" && typeof outcome.cause === "object" ? outcome.cause.marker?.line : 0;
}

/** @param {Focus} focus */
function eventPanel(focus) {
  const [{ event, label, words, text, change }, run] = [focus.step, focus.view.summary.run];
  const marked = verdictLine(focus);
  const title = TEXT_TITLES[event.type] ?? event.name ?? "Text";
  return [
    html("p", "quiet", [
      [`Event ${event.seq}`, label, new Date(event.time).toLocaleString()].filter(Boolean).join(" · "),
    ]),
    html("p", "sentence", [words]),
    text && html("h3", "", [title]),
    text && lines(source.text(run, text), (_, number) => (number === marked ? "verdict" : "")),
    change && html("h3", "", ["Changes to the files"]),
    change && diffLines(run, change),
    folded(["As recorded"], () => lines(Promise.resolve(JSON.stringify(event, null, 2)))),
  ];
}

/** @param {Focus} focus */
function artifactsPanel({ view, moment }) {
  const shown = [...moment.artifacts].map(([name, { event, label, text }], position) =>
    folded(
      [html("strong", "", [name]), html("span", "quiet", [` ${label}, event ${event.seq}`])],
      () => text && lines(source.text(view.summary.run, text)),
      position === moment.artifacts.size - 1,
    ),
  );
  return shown.length ? shown : [html("p", "quiet", ["Nothing has been written so far."])];
}

/** @param {Focus} focus */
function changesPanel({ view: { summary, change: whole }, moment }) {
  const ofCalls = moment.changes.map(({ event, label, change }) =>
    folded(
      [html("strong", "", [label]), html("span", "quiet", [` event ${event.seq}`])],
      () => change && diffLines(summary.run, change),
    ),
  );
  const ofRun = whole && folded([html("strong", "", ["The whole run"])], () => diffLines(summary.run, whole), true);
  return ofRun || ofCalls.length
    ? [ofRun, ...ofCalls]
    : [html("p", "quiet", ["No call has changed a file under git."])];
}

/** @param {Focus} focus */
function costPanel({ moment }) {
  const all = [...moment.spent.values()];
  /** @type {(name: Child, parts: Spent[]) => Child[]} */
  const row = (name, parts) => {
    /** @param {Exclude<keyof Spent, "role">} field */
    const sum = (field) => parts.reduce((total, part) => total + part[field], 0);
    const tokens = [sum("input_tokens"), sum("cached_tokens"), sum("output_tokens")].map((count) =>
      count.toLocaleString(),
    );
    return [
      name,
      `${sum("calls")}`,
      duration(sum("millis") / 1000),
      ...tokens,
      cost(sum("micros") / 1e6, !sum("unpriced")),
    ];
  };
  const rows = [...moment.spent].map(([phase, spent]) =>
    row(html("span", "", [phase, html("small", "", [spent.role ?? "command"])]), [spent]),
  );
  const titles = ["Phase", "Calls", "Time", "In", "Cached", "Out", "Cost"];
  return [html("div", "figures", [table(titles, [...rows, row("In all", all)])])];
}

/** @param {Focus} focus */
function tasksPanel({ view, step }) {
  const tasks = (view.tasks ?? []).filter((task) => task.opened <= step.event.seq);
  const rows = tasks.flatMap((task, position) => {
    const outcome = task.ended && task.ended <= step.event.seq ? task.outcome : null;
    const status = outcome ? (task.passed ? "completed" : "failed") : "running";
    const row = html("div", "task", [
      html("strong", "", [`${task.id} ${task.role} `]),
      html("span", "badge", [outcome ?? "under way"], { "data-status": status }),
      html("p", "quiet", [task.message]),
    ]);
    row.style.marginLeft = `${task.depth * 1.25}rem`;
    const isNewLead = task.depth === 0 && tasks.slice(0, position).every((other) => other.lead !== task.lead);
    return [isNewLead && html("h3", "", [`Asked by ${task.lead}`]), row];
  });
  return rows.length ? rows : [html("p", "quiet", ["No lead has asked for a task."])];
}

/** @type {Record<string, (focus: Focus) => Child[]>} */
export const PANELS = {
  Event: eventPanel,
  Tasks: tasksPanel,
  Artifacts: artifactsPanel,
  Changes: changesPanel,
  Cost: costPanel,
};
