// Making elements. A string only ever becomes a text node, so nothing that an agent wrote can become markup.

/** @import { Badge, Child, Keyed } from "./types" */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return fill(element, children);
}

/**
 * Replaces what is in the element.
 * @template {Element} E
 * @param {E} element
 * @param {Child[]} children
 */
export function fill(element, children) {
  element.replaceChildren();
  for (const child of children) if (child) element.append(child);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} classes
 * @param {Child[]} children
 * @param {Record<string, string | number>} attributes
 */
export function html(tag, classes = "", children = [], attributes = {}) {
  return filled(document.createElement(tag), classes ? { class: classes, ...attributes } : attributes, children);
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, children = []) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @param {string} classes
 * @param {Child[]} children
 * @param {(click: MouseEvent) => unknown} action
 * @param {Record<string, string | number>} attributes
 */
export function button(classes, children, action, attributes = {}) {
  const made = html("button", classes, children, { type: "button", ...attributes });
  made.addEventListener("click", action);
  return made;
}

/**
 * @param {string[]} titles
 * @param {Child[][]} rows
 */
export function table(titles, rows) {
  /** @type {(tag: "th" | "td", cells: Child[]) => HTMLElement} */
  const row = (tag, cells) =>
    html(
      "tr",
      "",
      cells.map((cell) => html(tag, "", [cell])),
    );
  return html("table", "", [
    html("thead", "", [row("th", titles)]),
    html(
      "tbody",
      "",
      rows.map((cells) => row("td", cells)),
    ),
  ]);
}

/**
 * @param {string} href
 * @param {Child[]} children
 */
export function link(href, children, classes = "") {
  return html("a", classes, children, { href });
}

/** @param {Badge} badge */
export function badge({ word, tone }) {
  return html("span", "badge", [word], { "data-tone": tone });
}

/** @param {string} words */
export function quiet(words) {
  return html("p", "quiet", withCode(words));
}

/**
 * Gatefold's own messages mark commands and names with backticks.
 * @param {string} message
 */
export function withCode(message) {
  return message.split("`").map((part, position) => (position % 2 ? html("code", "", [part]) : part));
}

/** @param {unknown} error */
export function problem(error) {
  return html("p", "problem", withCode(error instanceof Error ? error.message : String(error)), { role: "alert" });
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * An element that is filled once its content has come.
 * @param {string} classes
 * @param {Promise<Child[]>} content
 */
export function later(classes, content) {
  const place = html("div", classes, [], { "aria-busy": "true" });
  const show = (/** @type {Child[]} */ children) => fill(place, children).removeAttribute("aria-busy");
  content.then(show, (error) => show([problem(error)]));
  return place;
}

/**
 * What is inside is made only once it is opened.
 * @param {Child[]} title
 * @param {() => Child} inside
 */
export function folded(title, inside, classes = "") {
  const details = html("details", classes, [html("summary", "", title)]);
  details.addEventListener("toggle", () => details.append(inside() || ""), { once: true });
  return details;
}

/**
 * A child for `sync`, which is made again only when its data differs.
 * @template Data
 * @param {string} name Tells it from siblings with the same data.
 * @param {Data} data
 * @param {(data: Data) => Element} make
 * @returns {Keyed}
 */
export function keyed(name, data, make) {
  return [name + JSON.stringify(data), () => make(data)];
}

/** @type {WeakMap<Element, string>} */
const KEYS = new WeakMap();

/**
 * Gives the element these children. One whose key it has already is not touched, so that it keeps its selection, its
 * scrolling, its focus and what was typed into it. Each field that goes with unsent text in it is reported as `outdated`.
 * @param {HTMLElement} parent
 * @param {Keyed[]} children
 */
export function sync(parent, children) {
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  const wanted = new Map(children.filter((child) => Array.isArray(child)));
  const kept = new Map([...parent.children].map((child) => [KEYS.get(child) ?? "", child]));
  for (const [key, child] of kept) {
    if (wanted.has(key)) continue;
    for (const field of child.querySelectorAll("textarea[data-typed]"))
      dispatchEvent(new CustomEvent("outdated", { detail: field }));
    child.remove();
  }
  let next = parent.firstElementChild;
  for (const [key, make] of wanted) {
    const child = kept.get(key) ?? make();
    KEYS.set(child, key);
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
  if (focused && focused !== document.activeElement) refocus(parent, focused);
}

/**
 * Focus goes to the link or the named element that has taken the place of the one that had it, or else to the parent.
 * A button is never such a successor, since a second press would then decide something else.
 * @param {HTMLElement} parent
 * @param {Element} lost
 */
function refocus(parent, lost) {
  const nameOf = (/** @type {Element} */ element) => element.getAttribute("data-focus") ?? element.getAttribute("href");
  const twin = [...parent.querySelectorAll("[data-focus], a")].find((other) => nameOf(other) === nameOf(lost));
  const target = lost.isConnected ? lost : twin;
  if (target instanceof HTMLElement || target instanceof SVGElement) return target.focus({ preventScroll: true });
  let outer = parent;
  while (!outer.checkVisibility() && outer.parentElement) outer = outer.parentElement;
  outer.tabIndex = -1;
  outer.focus({ preventScroll: true });
}

/** How many entries a long list shows at first, and adds at a time. */
const LIST_STEP = 200;

/**
 * A list of any length. It gets a search field once it is long.
 * @template Entry
 * @param {string} noun
 * @param {(entry: Entry) => string} textOf
 * @param {(entries: Entry[]) => Keyed[]} childrenOf
 */
export function searchable(noun, textOf, childrenOf, classes = "") {
  const label = `Search the ${noun}s`;
  const field = html("input", "", [], { type: "search", placeholder: label, "aria-label": label });
  const list = html("div", classes);
  /** @type {Entry[]} */
  let all = [];
  let most = LIST_STEP;
  const showMore = () => {
    most += LIST_STEP;
    show(all);
  };
  const show = (/** @type {Entry[]} */ entries) => {
    all = entries;
    const words = field.value.toLowerCase().split(/\s+/);
    const found = all.filter((entry) => words.every((word) => textOf(entry).toLowerCase().includes(word)));
    const more = (/** @type {number} */ left) =>
      button("more", [`Show more of the other ${counted(left, noun)}`], showMore, { "data-focus": "more" });
    field.hidden = all.length < 8 && !field.value;
    sync(list, [
      ...childrenOf(found.slice(0, most)),
      found.length > most && keyed("more", found.length - most, more),
      all.length > 0 && found.length === 0 && keyed("none", "Nothing matches.", quiet),
    ]);
  };
  field.addEventListener("input", () => show(all));
  return { element: html("div", "searchable", [field, list]), list, show };
}

/**
 * Unlike `scrollIntoView`, it leaves the page itself where it is.
 * @param {HTMLElement} pane
 * @param {string} selector
 */
export function bringIntoView(pane, selector) {
  const [frame, inner] = [pane.getBoundingClientRect(), pane.querySelector(selector)?.getBoundingClientRect()];
  if (inner) pane.scrollTop += Math.min(0, inner.top - frame.top - 8) + Math.max(0, inner.bottom - frame.bottom + 8);
}
