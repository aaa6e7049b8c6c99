// A change: a tree of its files, and each file's lines, which are fetched as they come into view.

import { addressWith } from "./address.js";
import { commentEditor, draftsOf, placeOf } from "./comments.js";
import { badge, button, counted, html, keyed, later, link, searchable } from "./dom.js";
import { embedded, fetchView } from "./source.js";
import { withPieces } from "./text.js";

/** @import { ChangedFile, Keyed, Line, Review, Run, Trees } from "./types" */
/** @typedef {{ run: Run, trees: Trees, protectedPaths?: string[], hasTree?: boolean, commentsOn?: Review }} Change */

const LINE_PIXELS = 20;
const MOST_GUESSED_LINES = 500;

/** @param {Change} change */
export function changeView(change) {
  /** @type {Map<string, HTMLElement>} */
  const sections = new Map();
  const content = fetchView(change.run.run, "files", change.trees).then((files) => {
    const list = html("div", "files");
    for (const [position, file] of files.entries()) {
      sections.set(file.path, list.appendChild(fileSection(change, file, position)));
    }
    return [change.hasTree && fileTree(change, files), list];
  });
  const reveal = async (/** @type {string} */ path) => {
    await content;
    // The sections are in the document only after the handler that `later` has added.
    await Promise.resolve();
    sections.get(path)?.querySelector("summary")?.focus({ preventScroll: true });
    sections.get(path)?.scrollIntoView();
  };
  return { element: later(change.hasTree ? "change with-tree" : "change", content), reveal };
}

/** @param {{ added: number, removed: number }} counts */
function lineCounts({ added, removed }) {
  return html("span", "counts", [
    added > 0 && html("ins", "", [`+${added}`]),
    removed > 0 && html("del", "", [`−${removed}`]),
  ]);
}

/**
 * @param {Change} change
 * @param {ChangedFile[]} files
 */
function fileTree({ protectedPaths = [] }, files) {
  /** @type {(element: HTMLElement, depth: number) => HTMLElement} */
  const indented = (element, depth) => {
    element.style.paddingLeft = `${8 + Math.min(depth, 8) * 12}px`;
    return element;
  };
  const positions = new Map(files.map((file, position) => [file, position]));
  const rows = (/** @type {ChangedFile[]} */ shown) =>
    shown.flatMap((file) => {
      const names = file.path.split("/");
      /** @type {Keyed[]} */
      const folders = names.slice(0, -1).map((name, depth) =>
        // A folder's key is its path, so it appears only above its first file.
        keyed("folder", names.slice(0, depth + 1), () => indented(html("p", "folder", [name]), depth)),
      );
      const row = () => {
        const name = html("span", "clipped", [names.at(-1)], { title: file.path });
        const classes = protectedPaths.includes(file.path) ? "protected" : "";
        return indented(link(addressWith({ file: file.path }), [name, lineCounts(file)], classes), names.length - 1);
      };
      return [...folders, keyed("file", positions.get(file), row)];
    });
  const tree = searchable("file", (/** @type {ChangedFile} */ file) => file.path, rows);
  tree.show(files.toSorted((a, b) => (a.path < b.path ? -1 : 1)));
  const sum = (/** @type {"added" | "removed"} */ field) => files.reduce((total, file) => total + file[field], 0);
  const total = [counted(files.length, "file"), lineCounts({ added: sum("added"), removed: sum("removed") })];
  return html("nav", "tree", [html("p", "total", total), tree.element], { "aria-label": "Files" });
}

/** @type {WeakMap<Element, () => void>} */
const LOADERS = new WeakMap();
const nearScreen = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      nearScreen.unobserve(target);
      LOADERS.get(target)?.();
    }
  },
  { rootMargin: "600px" },
);

/**
 * @param {Change} change
 * @param {ChangedFile} file
 * @param {number} position
 */
function fileSection(change, file, position) {
  const isProtected = change.protectedPaths?.includes(file.path);
  const title = html("summary", "", [
    html("code", "path", [file.path]),
    isProtected && badge({ word: "protected", tone: "waiting" }),
    file.notes.length > 0 && html("span", "quiet", [file.notes.join(", ")]),
    lineCounts(file),
  ]);
  const body = html("div", "lines");
  const addPage = (/** @type {number} */ page) => {
    const lines = fetchView(change.run.run, "lines", change.trees, position, page).then((all) => {
      body.style.minHeight = "";
      if (page + 1 < file.pages) body.append(whenNear(html("div", "rest"), () => addPage(page + 1)));
      return lineRows(change, file.path, all);
    });
    body.querySelector(".rest")?.remove();
    body.append(later("", lines));
  };
  if (file.pages > 0) {
    // Without about the right height, every file would be near the screen at once.
    body.style.minHeight = `${Math.min(file.added + file.removed + 1, MOST_GUESSED_LINES) * LINE_PIXELS}px`;
    body.addEventListener("keydown", moveBetweenLines);
    whenNear(body, () => addPage(0));
  }
  return html("details", isProtected ? "file protected" : "file", [title, body], { open: "" });
}

/**
 * @param {HTMLElement} element
 * @param {() => void} load
 */
function whenNear(element, load) {
  LOADERS.set(element, load);
  nearScreen.observe(element);
  return element;
}

/**
 * @param {Change} change
 * @param {string} path
 * @param {Line[]} lines
 */
function lineRows({ run, commentsOn }, path, lines) {
  const canComment = commentsOn && !embedded;
  const drafts = new Map(canComment ? draftsOf(run).map((draft) => [placeOf(draft), draft]) : []);
  const first = lines.find((line) => line.kind !== "hunk");
  return lines.flatMap((line) => {
    const [code, number] = [withPieces(html("code"), line.pieces), line.new ?? line.old];
    // The numbers are drawn by the style sheet, so that they are not copied with the code.
    const numbers = { "data-old": line.old ?? "", "data-new": line.new ?? "" };
    if (!canComment || number === null)
      return html("div", `line ${line.kind}`, [html("span", "gutter", [], numbers), code]);
    const { worktree, item } = commentsOn;
    const comment = {
      worktree,
      item,
      path,
      line: number,
      is_removed: line.new === null,
      code: code.textContent ?? "",
      text: "",
    };
    const open = () => {
      if (!row.nextElementSibling?.matches(".comment")) row.after(commentEditor(run, comment, gutter));
      row.nextElementSibling?.querySelector("textarea")?.focus();
    };
    const label = `Add a comment to ${comment.is_removed ? "removed " : ""}line ${number}`;
    const gutter = button("gutter", [], open, { ...numbers, "aria-label": label, tabindex: line === first ? 0 : -1 });
    const [row, draft] = [html("div", `line ${line.kind}`, [gutter, code]), drafts.get(placeOf(comment))];
    return draft ? [row, commentEditor(run, draft, gutter)] : [row];
  });
}

/**
 * Tab reaches a file's first line, and the arrows reach the others.
 * @param {KeyboardEvent} press
 */
function moveBetweenLines(press) {
  const [by, { target, currentTarget }] = [{ ArrowUp: -1, ArrowDown: 1 }[press.key], press];
  if (!by || !(target instanceof HTMLButtonElement && currentTarget instanceof HTMLElement)) return;
  const gutters = [...currentTarget.querySelectorAll("button")].filter((own) => own.matches(".gutter"));
  gutters[gutters.indexOf(target) + by]?.focus();
  press.preventDefault();
}
