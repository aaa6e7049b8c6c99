// A run's events, with its diagram as of the chosen one.

import { currentAddress, runAddress } from "./address.js";
import { changeView } from "./diff.js";
import { bringIntoView, button, folded, html, keyed, later, link, quiet, sync } from "./dom.js";
import { picture } from "./picture.js";
import { fetchView } from "./source.js";
import { plainText, recordedText } from "./text.js";

/** @import { Badge, Context, Diagram, Modes, Row, Run, Tab } from "./types" */

/** @type {Record<string, string>} */
const TEXT_TITLES = {
  mode_entered: "Goal",
  call_started: "Prompt",
  call_ended: "Reply or output",
  outcome_reached: "What it was read from",
  phase_entered: "Feedback",
  wait_opened: "What the person is shown",
};

/** @implements {Tab} */
export class TimelineTab {
  #context;
  #modes;
  /** The pages that are full, and so cannot change. @type {Map<number, Row[]>} */
  #pages = new Map();
  /** The rows of the chosen event's page and of its neighbours. @type {Row[]} */
  #rows = [];
  /** The row in the panel. If the address names none, the latest when the tab was opened. @type {Row | undefined} */
  #chosen;
  /** The event that the address names, or 0. */
  #asked = -1;
  #picture = html("div", "scrolls picture");
  #list = html("div", "scrolls timeline");
  #panel = html("div", "scrolls panel");
  #slider = html("input", "", [], { type: "range", min: 1, "aria-label": "Event" });
  #number = html("input", "", [], { type: "number", min: 1, "aria-label": "Go to event" });
  #total = html("span", "quiet");

  /**
   * @param {Context} context
   * @param {AbortSignal} leaving
   * @param {Modes} modes
   */
  constructor(context, leaving, modes) {
    this.#context = context;
    this.#modes = modes;
    const showLatest = () => {
      this.#asked = -1;
      location.hash = this.#addressOf(null);
      context.refresh();
    };
    const controls = [this.#slider, this.#number, this.#total, button("", ["Latest"], showLatest)];
    this.element = html("div", "columns", [
      html("section", "card", [html("h2", "bar", ["Path"]), this.#picture]),
      html("section", "card", [html("div", "bar", controls), this.#list]),
      html("section", "card", [this.#panel]),
    ]);
    this.#slider.addEventListener("input", () => location.replace(this.#addressOf(this.#slider.value)));
    this.#number.addEventListener("change", () => location.assign(this.#addressOf(this.#number.value)));
    addEventListener("keydown", (press) => this.#press(press), { signal: leaving });
  }

  /** @param {string | number | null} event */
  #addressOf(event) {
    return runAddress(this.#context.run.run, "timeline", { event });
  }

  /** @param {KeyboardEvent} press */
  #press(press) {
    const { key, target, altKey, metaKey } = press;
    if (!this.element.isConnected || !(target instanceof Element) || altKey || metaKey) return;
    const inList = this.#list.contains(target) ? { ArrowUp: -1, ArrowDown: 1 }[key] : undefined;
    const by = inList ?? { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (!by || target.matches("input, textarea, select")) return;
    // The address is ahead of the panel when keys come quickly.
    const seq = Number(currentAddress().params.get("event")) || (this.#chosen?.event.seq ?? 0);
    const next = this.#rows[this.#rows.findLastIndex((row) => row.event.seq <= seq) + by];
    if (next) location.replace(this.#addressOf(next.event.seq));
    press.preventDefault();
  }

  /** @param {URLSearchParams} params */
  async update(params) {
    const [{ run, events }, size] = [this.#context.run, this.#modes.page_events];
    const asked = Math.min(Math.max(Math.floor(Number(params.get("event"))) || 0, 0), events);
    const [hasMoved, seq] = [asked !== this.#asked, asked || events];
    const [page, lastPage] = [seq, events].map((number) => Math.floor((number - 1) / size));
    const pages = [page - 1, page, page + 1].filter((own) => own >= 0 && own <= lastPage);
    const rowsOf = async (/** @type {number} */ own) => {
      const rows = this.#pages.get(own) ?? (await fetchView(run, "events", own));
      if (own < lastPage) this.#pages.set(own, rows);
      return rows;
    };
    this.#rows = (await Promise.all(pages.map(rowsOf))).flat();
    if (hasMoved || !this.#chosen)
      this.#chosen = this.#rows.findLast((row) => row.event.seq <= seq) ?? this.#rows.at(0);
    this.#asked = asked;
    this.#showRows(pages[0] * size, Math.min((pages[0] + pages.length) * size, events), hasMoved);
    const chosen = this.#chosen;
    sync(this.#panel, [chosen && keyed("", chosen.event.seq, () => eventPanel(this.#context.run, chosen, size))]);
    this.#showPicture(await fetchView(run, "diagram", page), seq, hasMoved);
  }

  /**
   * @param {number} before How many events come before the rows.
   * @param {number} last
   * @param {boolean} hasMoved
   */
  #showRows(before, last, hasMoved) {
    const [list, { events }, chosen] = [this.#list, this.#context.run, this.#chosen?.event.seq ?? 0];
    const wasAtEnd = list.scrollHeight - list.scrollTop - list.clientHeight < 4 && getSelection()?.isCollapsed;
    const hadFocus = list.contains(document.activeElement);
    /** @type {(count: number, when: string, event: number) => import("./types").Keyed} */
    const beyond = (count, when, event) =>
      count > 0 &&
      keyed(when, count, () => link(this.#addressOf(event), [`${count.toLocaleString()} ${when} events`], "more"));
    const row = (/** @type {Row} */ { event, label, words, tone }) => {
      const said = html("span", "said", [label && html("b", "", [label]), words]);
      const attributes = { href: this.#addressOf(event.seq), "data-event": event.seq, "data-tone": tone };
      return html("a", "", [html("span", "number", [`${event.seq}`]), said], attributes);
    };
    sync(list, [
      beyond(before, "earlier", before),
      ...this.#rows.map((own) => keyed("", own.event.seq, () => row(own))),
      beyond(events - last, "later", last + 1),
    ]);
    for (const own of list.querySelectorAll("a")) {
      if (!own.dataset.event) continue;
      const isChosen = Number(own.dataset.event) === chosen;
      [own.ariaCurrent, own.tabIndex] = [`${isChosen}`, isChosen ? 0 : -1];
      if (isChosen && hasMoved && hadFocus) own.focus({ preventScroll: true });
    }
    if (hasMoved) bringIntoView(list, "[aria-current=true]");
    else if (wasAtEnd && !this.#asked) list.scrollTop = list.scrollHeight;
    this.#total.textContent = `of ${events.toLocaleString()}`;
    for (const input of [this.#slider, this.#number]) {
      input.max = `${events}`;
      if (input !== document.activeElement) input.value = `${this.#asked || events}`;
    }
  }

  /**
   * @param {Diagram} diagram
   * @param {number} seq
   * @param {boolean} hasMoved
   */
  #showPicture(diagram, seq, hasMoved) {
    const isIdle = seq === this.#context.run.events && this.#context.run.actions.includes("resume");
    const latestOf = (/** @type {string} */ path) => diagram.phases[path]?.findLast(([event]) => event <= seq);
    /** @type {[string, Badge][]} */
    const badges = Object.keys(diagram.phases).flatMap((path) => {
      const own = latestOf(path)?.[1];
      return own ? [[path, isIdle && own.tone === "running" ? { word: "stopped", tone: "waiting" } : own]] : [];
    });
    const taken = Object.keys(diagram.taken).filter((way) => diagram.taken[way] <= seq);
    const events = new Map(badges.map(([path]) => [path, latestOf(path)?.[0] ?? null]));
    const choose = (/** @type {string} */ path) =>
      events.has(path) && location.assign(this.#addressOf(events.get(path) ?? null));
    const scene = { modes: this.#modes.modes, badges: new Map(badges), taken: new Set(taken), choose };
    sync(this.#picture, [keyed("", [badges, taken, [...events]], () => picture(scene, this.#modes.root))]);
    if (hasMoved) bringIntoView(this.#picture, ".phase:not(.group):is([data-tone=running], [data-tone=waiting])");
  }
}

/**
 * @param {Run} run
 * @param {Row} row
 * @param {number} size The events in a page.
 */
function eventPanel(run, { event, label, words, text, is_markdown, line }, size) {
  const verdict = async (/** @type {string} */ hash, /** @type {number} */ number) => {
    const read = (await fetchView(run.run, "text", hash)).split("\n")[number - 1];
    return [html("p", "read", [`The gate read line ${number}: `, html("code", "", [read])])];
  };
  const change = async () => {
    const trees = (await fetchView(run.run, "diagram", Math.floor((event.seq - 1) / size))).changes[event.seq];
    return trees ? [html("h3", "", ["Changes to the files"]), changeView({ run, trees }).element] : [];
  };
  return html("div", "stack", [
    quiet([`Event ${event.seq}`, label, new Date(event.time).toLocaleString()].filter(Boolean).join(" · ")),
    html("p", "sentence", [words]),
    text && line !== null && later("", verdict(text, line)),
    text && html("h3", "", [TEXT_TITLES[event.type] ?? event.name ?? "Text"]),
    text && recordedText(run.run, text, is_markdown),
    event.type === "call_ended" && later("stack", change()),
    folded(["As recorded"], () => plainText(JSON.stringify(event, null, 2))),
  ]);
}
