// A run's artifacts, which a person may edit while it waits.

import { runAddress } from "./address.js";
import { button, html, keyed, later, link, quiet, searchable, sync } from "./dom.js";
import { actionForm, textField } from "./forms.js";
import { fetchView } from "./source.js";
import { recordedText } from "./text.js";

/** @import { Artifact, Context, Tab } from "./types" */

/**
 * @param {Context} context
 * @param {Artifact} artifact
 */
export function artifactCard(context, { name, text, is_markdown }) {
  const [run, card] = [context.run.run, html("section", "card artifact")];
  const editor = async (/** @type {string} */ hash) => {
    const field = textField(name, await fetchView(run, "source", hash));
    field.classList.add("editor");
    const discard = () => {
      field.removeAttribute("data-typed");
      show(false);
    };
    const form = {
      choices: [{ label: "Save", action: { edit_artifact: [name, hash] } }],
      field,
      done: () => show(false),
    };
    setTimeout(() => field.focus());
    return [actionForm(context, form, [button("", ["Discard"], discard)])];
  };
  const show = (/** @type {boolean} */ isEditing) => {
    const canEdit = text && !isEditing && context.run.waits.some((wait) => wait.verbs.length);
    const title = () => html("h2", "", [name, canEdit && button("", ["Edit"], () => show(true))]);
    const body = () => {
      if (!text) return quiet("This is not text. `gatefold show` prints it.");
      return isEditing ? later("", editor(text)) : recordedText(run, text, is_markdown);
    };
    sync(card, [keyed("title", canEdit, title), keyed("body", isEditing, body)]);
  };
  show(false);
  return card;
}

/**
 * @param {Context} context
 * @returns {Tab}
 */
export function artifactsTab(context) {
  const run = context.run.run;
  let chosen = "";
  const row = (/** @type {Artifact} */ { name }) =>
    keyed(name, name === chosen, (isChosen) => {
      const made = link(runAddress(run, "artifacts", { name }), [html("span", "clipped", [name])]);
      made.ariaCurrent = `${isChosen}`;
      return made;
    });
  const list = searchable(
    "artifact",
    (/** @type {Artifact} */ { name }) => name,
    (all) => all.map(row),
  );
  const body = html("div");
  const update = async (/** @type {URLSearchParams} */ params) => {
    const all = await fetchView(run, "artifacts");
    const artifact = all.find(({ name }) => name === (params.get("name") ?? chosen)) ?? all.at(0);
    chosen = artifact?.name ?? "";
    list.show(all);
    sync(body, [
      artifact
        ? keyed("artifact", artifact, (own) => artifactCard(context, own))
        : keyed("none", "Nothing has been written so far.", quiet),
    ]);
  };
  const nav = html("nav", "tree", [list.element], { "aria-label": "Artifacts" });
  return { element: html("div", "change with-tree", [nav, body]), update };
}
