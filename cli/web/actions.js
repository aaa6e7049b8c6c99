// What a person can do with a run, whatever it waits for.

import { button, fill, html, keyed, later, problem } from "./dom.js";
import { actionForm, dialogButton, openDialog } from "./forms.js";
import { fetchView } from "./source.js";
import { plainText } from "./text.js";

/** @import { Context, Keyed } from "./types" */

/** @type {Record<string, { label: string, about: string, field?: string, confirm: string }>} */
const DIALOGS = {
  tell: {
    label: "Tell the agents",
    about: "Every agent that is called from now on gets this, with your comments on lines.",
    field: "Your message",
    confirm: "Send",
  },
  budget: {
    label: "Add budget",
    about: "Such as usd=5,tokens=2M,time=8h.",
    field: "How much more",
    confirm: "Add",
  },
  add_item: {
    label: "Add a task",
    about: "Write it as a line of the list, such as: docs: Describe the flag (after flag)",
    field: "The task",
    confirm: "Add",
  },
  cancel: { label: "Cancel run", about: "Its calls are stopped, and it cannot be resumed.", confirm: "Cancel it" },
};

/** @param {string} run */
function showSummary(run) {
  const [summary, result] = [fetchView(run, "summary"), html("span", "quiet", [], { role: "status" })];
  const copy = () =>
    summary
      .then((text) => navigator.clipboard.writeText(text))
      .then(
        () => fill(result, ["Copied."]),
        (error) => fill(result, [problem(error)]),
      );
  openDialog("Summary", (close) => [
    html("div", "buttons", [button("primary", ["Copy"], copy), button("", ["Close"], close), result]),
    later(
      "",
      summary.then((text) => [plainText(text)]),
    ),
  ]);
}

/**
 * @param {Context} context
 * @returns {Keyed[]}
 */
export function actionButtons(context) {
  const { run, actions } = context.run;
  const dialogs = Object.entries(DIALOGS).map(([name, { confirm, ...asking }]) => {
    const choice = {
      label: confirm,
      action: name === "budget" ? { budget: null } : name,
      takesComments: () => name === "tell",
    };
    return actions.includes(name) && keyed(name, null, () => dialogButton(context, { ...asking, choice }));
  });
  const now = { choices: [{ label: "Try again now", action: "end_delays" }] };
  return [
    actions.includes("end_delays") && keyed("end_delays", null, () => actionForm(context, now)),
    keyed("summary", null, () => button("", ["Summary"], () => showSummary(run))),
    ...dialogs,
  ];
}
