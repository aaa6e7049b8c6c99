// What a run needs from a person.

import { button, fill, html, problem } from "./dom.js";
import { source } from "./source.js";

/** @import { Summary, Wait } from "./types" */

const SHOWN_WAITS = 20;

/**
 * A card stays as it is while its wait is open, so that nothing that is being typed into it is lost.
 * @param {HTMLElement} place
 * @param {Summary} summary
 */
export function showWaits(place, summary) {
  const isIdle = ["interrupted", "queued", "imported", "ready"].includes(summary.status);
  const isDelayed = summary.status === "waiting" && summary.waiting.length === 0;
  const needsDriver = summary.next.length > 0 && (isIdle || isDelayed);
  const wanted = new Map(
    summary.waiting.slice(0, SHOWN_WAITS).map((wait) => [wait.id, () => waitCard(summary.run, wait)]),
  );
  if (needsDriver) wanted.set("driver", () => driverCard(summary.run));
  for (const card of place.querySelectorAll("section")) {
    if (!wanted.delete(card.dataset.wait ?? "")) card.remove();
  }
  for (const [id, make] of wanted) {
    const card = make();
    card.dataset.wait = id;
    place.append(card);
  }
}

/**
 * @param {HTMLElement} trouble
 * @param {string} classes
 * @param {string} label
 * @param {() => Promise<unknown>} action
 */
function actionButton(trouble, classes, label, action) {
  const made = button(classes, [label], async () => {
    made.disabled = true;
    fill(trouble, []);
    await action().catch((error) => fill(trouble, [problem(error)]));
    made.disabled = false;
  });
  return made;
}

/**
 * The responses that the page offers. An override or a budget takes the command line.
 * @param {Wait} wait
 * @returns {[label: string, response: unknown][]}
 */
function responsesTo({ kind, choices }) {
  /** @type {(label: string, outcome: string) => [string, unknown]} */
  const decision = (label, outcome) => [label, { decide: { outcome } }];
  /** @type {Record<string, [string, unknown][]>} */
  const byKind = {
    approval: [
      decision("Approve", "approved"),
      decision("Reject", "rejected"),
      ...choices.map((choice) => decision(choice, choice)),
    ],
    checkpoint: [decision("Go on", "approved"), ["Run it again", "retry"]],
    protected: [decision("Approve these changes", "approved"), ["Run it again", "retry"]],
    question: [["Answer", "answer"]],
    exhausted: [["Allow one more round", { extend: { rounds: 1 } }]],
    budget: [],
    sleep: [],
    signal: [],
    child: [],
  };
  return byKind[kind] ?? [["Retry", "retry"]];
}

/**
 * @param {string} run
 * @param {Wait} wait
 */
function waitCard(run, wait) {
  const hint = { approval: "A remark, or your reason for rejecting", question: "Your answer" }[wait.kind];
  const [words, trouble] = [
    html("textarea", "", [], { rows: 1, placeholder: hint ?? "", "aria-label": hint ?? "" }),
    html("div"),
  ];
  const buttons = responsesTo(wait).map(([label, response], position) =>
    actionButton(trouble, position ? "" : "primary", label, () => source.respond(run, wait.id, response, words.value)),
  );
  const deadline = wait.deadline && `, by ${new Date(wait.deadline).toLocaleString()}`;
  const canRespond = wait.next.length > 0;
  return html("section", "card wait", [
    html("h2", "", [html("code", "", [wait.phase, wait.item && `[${wait.item}]`]), ` ${wait.reason}`, deadline]),
    wait.text && html("pre", "question", [wait.text.trim()]),
    canRespond && html("div", "actions", [hint && words, ...buttons]),
    canRespond &&
      !hint &&
      html("p", "quiet", [
        "In a terminal: ",
        ...wait.next.flatMap((command, position) => [position > 0 && " or ", html("code", "", [command])]),
      ]),
    trouble,
  ]);
}

/** @param {string} run */
function driverCard(run) {
  const trouble = html("div");
  const resume = actionButton(trouble, "primary", "Resume", () => source.resume(run));
  return html("section", "card notice", [
    html("div", "actions", [html("p", "", ["The run can go on, and nothing is driving it."]), resume]),
    trouble,
  ]);
}
