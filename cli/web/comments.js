// Comments on lines. The browser keeps them until an action takes them to the agents.

import { button, html, keyed, quiet, sync } from "./dom.js";

/** @import { LineComment, Run } from "./types" */

const draftsKey = (/** @type {Run} */ { run, started }) => `comments ${run} ${started}`;

/** @param {LineComment} comment */
export const placeOf = ({ worktree, path, line, is_removed, code }) =>
  JSON.stringify([worktree, path, line, is_removed, code]);

/**
 * @param {Run} run
 * @returns {LineComment[]}
 */
export function draftsOf(run) {
  return JSON.parse(localStorage.getItem(draftsKey(run)) ?? "[]");
}

/**
 * @param {Run} run
 * @param {LineComment[]} drafts
 */
function keepDrafts(run, drafts) {
  if (drafts.length) localStorage.setItem(draftsKey(run), JSON.stringify(drafts));
  else localStorage.removeItem(draftsKey(run));
  dispatchEvent(new Event("drafts"));
}

/**
 * @param {Run} run
 * @param {LineComment[]} comments
 */
export function removeDrafts(run, comments) {
  const places = comments.map(placeOf);
  for (const editor of document.querySelectorAll(".comment")) {
    if (places.includes(editor.getAttribute("data-place") ?? "")) editor.remove();
  }
  keepDrafts(
    run,
    draftsOf(run).filter((draft) => !places.includes(placeOf(draft))),
  );
}

/**
 * @param {Run} run
 * @param {LineComment} comment
 * @param {HTMLElement} opener Gets the focus back.
 */
export function commentEditor(run, comment, opener) {
  const label = `Comment on line ${comment.line}`;
  const field = html("textarea", "", [comment.text], { "aria-label": label, placeholder: label });
  field.addEventListener("input", () => {
    const others = draftsOf(run).filter((draft) => placeOf(draft) !== placeOf(comment));
    keepDrafts(run, field.value.trim() ? [...others, { ...comment, text: field.value }] : others);
  });
  const remove = () => {
    removeDrafts(run, [comment]);
    opener.focus();
  };
  return html("div", "comment", [field, button("", ["Remove"], remove)], { "data-place": placeOf(comment) });
}

/**
 * All of a run's comments, since some may be on lines that are not on the screen.
 * @param {Run} run
 * @param {AbortSignal} leaving
 */
export function draftList(run, leaving) {
  const list = html("section", "card drafts");
  const row = (/** @type {LineComment} */ draft) =>
    html("div", "draft", [
      html("p", "", [
        draft.item && html("strong", "", [`${draft.item} `]),
        html("code", "", [`${draft.path}:${draft.line}`]),
        ` ${draft.text}`,
      ]),
      button("plain", ["×"], () => removeDrafts(run, [draft]), { "aria-label": "Remove this comment" }),
    ]);
  const show = () => {
    const drafts = draftsOf(run);
    const note = "Your comments go to the agents when you send this work back, tell them something or follow up.";
    sync(list, [...drafts.map((draft) => keyed("", draft, row)), drafts.length > 0 && keyed("note", note, quiet)]);
  };
  // Another tab has sent or removed some.
  const dropOthers = () => {
    const places = draftsOf(run).map(placeOf);
    for (const editor of document.querySelectorAll(".comment")) {
      if (editor.querySelector("textarea")?.value && !places.includes(editor.getAttribute("data-place") ?? ""))
        editor.remove();
    }
    show();
  };
  addEventListener("drafts", show, { signal: leaving });
  addEventListener("storage", dropOthers, { signal: leaving });
  show();
  return list;
}
