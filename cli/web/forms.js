// Forms that act on a run, and the notice that says what came of it.

import { runAddress } from "./address.js";
import { draftsOf, removeDrafts } from "./comments.js";
import { button, fill, html, problem } from "./dom.js";
import { postAction } from "./source.js";

/** @import { Acted, Child, Context, LineComment, Shown } from "./types" */
/**
 * `action` may be a function that gives it.
 * @typedef {{ label: string, action: unknown, takesComments?: (comment: LineComment) => boolean }} Choice
 * @typedef {{ choices: Choice[], field?: HTMLTextAreaElement | null, shown?: () => Shown, done?: () => void }} Form
 */

export const notice = html("div", "notice", [], { role: "status" });

/** @param {Acted} result */
function announce({ acted, remarks }) {
  const close = button("plain", ["×"], () => fill(notice, []), { "aria-label": "Dismiss" });
  const stuck = acted.problem && problem(`It is recorded, but the run cannot go on: ${acted.problem}`);
  fill(notice, [html("div", "", [html("p", "", [[acted.message, ...remarks].join("\n")]), stuck]), close]);
}

/** @param {string} label */
export function textField(label, value = "") {
  const field = html("textarea", "", [value], { rows: 1, placeholder: label, "aria-label": label });
  field.addEventListener("input", () => field.toggleAttribute("data-typed", field.value !== value));
  return field;
}

/** What was typed into a form that has gone, since the run has changed elsewhere. */
export const unsent = html("div", "stack unsent");
addEventListener("outdated", (event) => {
  const text = event instanceof CustomEvent ? event.detail.value : "";
  /** @type {HTMLElement} */
  const card = html("section", "warning stack", [
    html("p", "", ["The run has changed elsewhere, so this text of yours was not sent or saved."], { role: "alert" }),
    html("textarea", "", [text], { "aria-label": "Your unsent text", readonly: "" }),
    html("div", "", [button("", ["Discard it"], () => card.remove())]),
  ]);
  unsent.append(card);
  card.scrollIntoView();
});

/**
 * The first choice is the usual one.
 * @param {Context} context
 * @param {Form} form
 * @param {Child[]} more Further buttons.
 */
export function actionForm(context, { choices, field, shown, done }, more = []) {
  const trouble = html("div");
  let isBusy = false;
  const send = async (/** @type {Choice} */ { action, takesComments }) => {
    const unsaved = document.querySelector(".editor[data-typed]");
    if (unsaved && unsaved !== field) throw new Error("Save or discard your edit first.");
    const comments = draftsOf(context.run).filter((draft) => takesComments?.(draft));
    const chosen = typeof action === "function" ? action() : action;
    const result = await postAction(context.run.run, {
      action: chosen,
      text: field?.value,
      comments,
      shown: shown?.(),
    });
    removeDrafts(context.run, comments);
    if (field) field.value = "";
    field?.removeAttribute("data-typed");
    announce(result);
    notice.dataset.run = result.acted.started ?? context.run.run;
    done?.();
    if (result.acted.started) location.hash = runAddress(result.acted.started);
  };
  /** @type {(choice: Choice, click: MouseEvent) => Promise<void>} */
  const press = async (choice, click) => {
    // The second click of a double click could land on the form of the next wait.
    if (isBusy || click.detail > 1) return;
    isBusy = true;
    form.setAttribute("aria-busy", "true");
    fill(trouble, []);
    const problems = await send(choice).then(
      () => [],
      (error) => [problem(error)],
    );
    await context.refresh();
    // Only now does the form take the click that would correct it.
    fill(trouble, problems);
    form.removeAttribute("aria-busy");
    isBusy = false;
  };
  const buttons = choices.map((choice, position) =>
    button(position ? "" : "primary", [choice.label], (click) => press(choice, click)),
  );
  const form = html("div", "form", [field, html("div", "buttons", [...buttons, ...more]), trouble]);
  return form;
}

/**
 * @param {string} title
 * @param {(close: () => void) => Child[]} content
 */
export function openDialog(title, content) {
  const dialog = html("dialog", "", [], { "aria-label": title });
  fill(dialog, [html("h2", "", [title]), ...content(() => dialog.close())]);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * A button that asks before it acts.
 * @param {Context} context
 * @param {{ label: string, about: string, field?: string, choice: Choice }} asking
 */
export function dialogButton(context, { label, about, field, choice }) {
  const content = (/** @type {() => void} */ close) => [
    html("p", "", [about]),
    actionForm(context, { choices: [choice], field: field ? textField(field) : null, done: close }, [
      button("", ["Close"], close, field ? {} : { autofocus: "" }),
    ]),
  ];
  return button("", [label], () => openDialog(label, content));
}
