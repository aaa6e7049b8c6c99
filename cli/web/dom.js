// Making elements. A string only ever becomes a text node, so nothing that an agent wrote can become markup.

/** @import { Child } from "./types" */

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
 * @param {() => unknown} action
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

/** @param {string} status */
export function badge(status) {
  return html("span", "badge", [status], { "data-status": status });
}

/** @param {unknown} error */
export function problem(error) {
  return html("p", "problem", [error instanceof Error ? error.message : String(error)], { role: "alert" });
}

/** @param {number} seconds */
export function duration(seconds) {
  const [whole, minutes] = [Math.floor(seconds), Math.floor(seconds / 60)];
  if (seconds < 60) return `${seconds < 10 ? seconds.toFixed(1) : whole}s`;
  return minutes < 60 ? `${minutes}m ${whole % 60}s` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

/**
 * An unknown cost is never shown as nothing.
 * @param {number} dollars
 * @param {boolean} isWhole
 */
export function cost(dollars, isWhole) {
  const amount = `$${dollars.toFixed(dollars > 0 && dollars < 0.1 ? 4 : 2)}`;
  if (isWhole) return amount;
  return dollars > 0 ? `over ${amount}` : "unknown";
}
