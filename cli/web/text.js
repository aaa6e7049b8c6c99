// Showing what an agent or a command has written.

import { button, fill, html, later } from "./dom.js";
import { fetchView } from "./source.js";

/** @import { Piece } from "./types" */

/** None of these can load, run or lead to anything. Any other name is a kind of token. */
const INERT_TAGS = "p h3 h4 h5 blockquote pre code ol ul li table tr td em strong del small hr span".split(" ");

/**
 * @param {HTMLElement} root
 * @param {Piece[]} pieces
 */
export function withPieces(root, pieces) {
  let parent = root;
  for (const piece of pieces) {
    if (typeof piece === "string") parent.append(piece);
    else if (piece === null) parent = parent.parentElement ?? root;
    else {
      const isTag = INERT_TAGS.includes(piece.open);
      parent = parent.appendChild(isTag ? document.createElement(piece.open) : html("span", `token-${piece.open}`));
      if (piece.number !== undefined) parent.setAttribute("value", `${piece.number}`);
    }
  }
  return root;
}

/** @param {string} text */
export function plainText(text) {
  return html("pre", "text", [text.trimEnd()]);
}

/**
 * @param {string} run
 * @param {string} hash
 * @param {boolean} isMarkdown
 */
export function recordedText(run, hash, isMarkdown) {
  const plain = async () => [plainText(await fetchView(run, "text", hash))];
  if (!isMarkdown) return later("", plain());
  const rendered = async () => [withPieces(html("div", "markdown"), await fetchView(run, "markdown", hash))];
  const body = html("div", "", [later("", rendered())]);
  const toggle = button("plain toggle", ["Source"], () => {
    const showsSource = toggle.ariaPressed !== "true";
    toggle.ariaPressed = `${showsSource}`;
    fill(body, [later("", showsSource ? plain() : rendered())]);
  });
  toggle.ariaPressed = "false";
  return html("div", "recorded", [body, toggle]);
}
