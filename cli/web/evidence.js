// Each gate, check and approval, and whether it is about the files on the screen.

import { runAddress } from "./address.js";
import { badge, button, counted, folded, html, keyed, link, quiet, sync } from "./dom.js";
import { recordedText } from "./text.js";

/** @import { Evidence, Result } from "./types" */

/**
 * @param {string} run
 * @param {Result} result
 * @param {string | null} tree
 */
function resultRow(run, result, tree) {
  const isBound = result.judges && tree !== null;
  const isStale = isBound && result.tree !== tree;
  const about = result.tree === null ? "not bound to files" : "about other files";
  const title = [
    html("span", "what", [
      html("strong", "", [result.label]),
      html("small", "", [result.source, (result.round ?? 0) > 1 && `, round ${result.round}`]),
    ]),
    result.judges &&
      html("span", "verdict", [
        // A pass on other files is no pass of these.
        badge(isStale && result.badge.tone === "passed" ? { ...result.badge, tone: "idle" } : result.badge),
        isBound && html("small", isStale ? "stale" : "", [isStale ? about : "about these files"]),
      ]),
  ];
  const inside = () =>
    html("div", "", [
      result.text && recordedText(run, result.text, result.is_markdown),
      link(runAddress(run, "timeline", { event: result.event }), [`Event ${result.event}`], "quiet"),
    ]);
  const row = folded(title, inside, "result");
  row.dataset.event = `${result.event}`;
  return row;
}

/** @param {string} run */
export function evidenceList(run) {
  const element = html("section", "card evidence", [], { "aria-label": "Evidence" });
  let showsEarlier = false;
  /** @type {(evidence: Evidence, tree: string | null) => void} */
  const show = (evidence, tree) => {
    // A result that is being read stays when a later one comes.
    const isOpen = (/** @type {Result} */ { event }) => element.querySelector(`[data-event="${event}"][open]`);
    const results = evidence.results.filter((result) => result.is_latest || showsEarlier || isOpen(result));
    const earlier = evidence.results.length - results.length;
    const showEarlier = () => {
      showsEarlier = true;
      show(evidence, tree);
    };
    sync(element, [
      keyed("title", "Evidence", (title) => html("h2", "", [title])),
      ...results.map((result) => keyed("", [result.event, result.tree, tree], () => resultRow(run, result, tree))),
      results.length === 0 && keyed("none", "Nothing has been checked so far.", quiet),
      earlier > 0 &&
        keyed("earlier", [evidence.results.at(-1)?.event, tree], () =>
          button("more", [`Show ${counted(earlier, "earlier result")}`], showEarlier, { "data-focus": "earlier" }),
        ),
      evidence.left_out > 0 && keyed("rest", `The timeline has ${counted(evidence.left_out, "more result")}.`, quiet),
    ]);
  };
  return { element, show };
}
