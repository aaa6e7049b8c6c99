// What a run needs from a person.

import { folded, html, withCode } from "./dom.js";
import { actionForm, dialogButton, textField } from "./forms.js";
import { plainText, recordedText } from "./text.js";

/** @import { Context, Shown, Wait } from "./types" */
/** @import { Choice } from "./forms.js" */

/** @type {Record<string, string>} */
const APPROVALS = { checkpoint: "Go on", protected: "Approve these changes" };

/** @param {Wait} wait */
export function waitTitle({ label, reason, deadline }) {
  return [
    html("strong", "", [label]),
    ...withCode(` ${reason}`),
    deadline && `, by ${new Date(deadline).toLocaleString()}`,
  ];
}

/**
 * @param {Wait} wait
 * @returns {Choice[]}
 */
function choicesOf({ id, kind, verbs, choices, budget, worktree }) {
  /** @type {(label: string, response: unknown) => Choice} */
  const responding = (label, response) => ({ label, action: { respond: [id, response] } });
  /** @type {(label: string, response: unknown) => Choice} */
  const sendsBack = (label, response) => ({
    ...responding(label, response),
    takesComments: (comment) => comment.worktree === worktree,
  });
  /** @type {Record<string, Choice[]>} */
  const byVerb = {
    approve: [responding(APPROVALS[kind] ?? "Approve", { decide: { outcome: "approved" } })],
    reject: ["rejected", ...choices].map((outcome, position) =>
      sendsBack(position ? outcome : "Reject", { decide: { outcome } }),
    ),
    answer: [responding("Answer", "answer")],
    extend: [
      budget === null
        ? sendsBack("Allow one more round", { extend: { rounds: 1 } })
        : { label: "Raise the budget", action: { budget: id } },
    ],
    retry: [sendsBack(verbs.includes("approve") ? "Run it again" : "Retry", "retry")],
  };
  return verbs.flatMap((verb) => byVerb[verb] ?? []);
}

/** @param {Wait} wait */
function fieldOf({ verbs, budget }) {
  if (budget !== null) return textField("How much more", budget);
  if (verbs.includes("answer")) return textField("Your answer");
  return verbs.includes("reject") ? textField("A remark, or your reason for rejecting") : null;
}

/**
 * @param {Context} context
 * @param {string} worktree
 */
export function dropButton(context, worktree) {
  const about = "The task is given up, and so are the tasks that wait for it.";
  return dialogButton(context, { label: "Drop", about, choice: { label: "Drop it", action: { drop_item: worktree } } });
}

/**
 * @param {Context} context
 * @param {Wait} wait
 * @param {() => Shown} [shown]
 */
export function waitForm(context, wait, shown) {
  const choices = choicesOf(wait);
  const drop = wait.verbs.includes("drop") && wait.worktree && dropButton(context, wait.worktree);
  if (choices.length) return actionForm(context, { choices, field: fieldOf(wait), shown }, [drop]);
  return wait.verbs.length > 0 && html("p", "quiet", ["In a terminal: ", html("code", "", [wait.next[0]])]);
}

/**
 * @param {Context} context
 * @param {Wait} wait
 */
function overrideForm(context, wait) {
  const outcome = html("input", "", [], { placeholder: "The outcome", "aria-label": "The outcome" });
  const action = () => ({ respond: [wait.id, { settle: { outcome: outcome.value.trim() } }] });
  return html("div", "form", [
    html("p", "quiet", ["The phase ends with the outcome that you name. That never counts as its pass."]),
    outcome,
    actionForm(context, { choices: [{ label: "Override", action }], field: textField("Your reason") }),
  ]);
}

/**
 * @param {Context} context
 * @param {Wait} wait
 * @param {() => Shown} shown
 */
export function waitCard(context, wait, shown) {
  const text = wait.question ? recordedText(context.run.run, wait.question, true) : wait.text && plainText(wait.text);
  return html("section", `card wait ${wait.kind}`, [
    html("h2", "", waitTitle(wait)),
    text,
    waitForm(context, wait, shown),
    wait.verbs.includes("settle") && folded(["Override…"], () => overrideForm(context, wait), "quiet"),
  ]);
}

/** @param {Context} context */
export function resumeForm(context) {
  const isImported = context.run.badge.word === "imported";
  const words = isImported
    ? "The run was imported. Resume it only if you trust its commands."
    : "The run can go on, and nothing is driving it.";
  return html("div", "resume", [
    html("p", "", [words]),
    actionForm(context, { choices: [{ label: "Resume", action: "resume" }] }),
  ]);
}

/** @param {string} why */
export function cannotGoOn(why) {
  return html("p", "warning", withCode(`It cannot go on from here: ${why}`));
}
