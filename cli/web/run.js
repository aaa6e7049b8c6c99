// One run: its picture, its timeline and its panels, at the latest event or at a chosen one.

import { badge, button, cost, duration, fill, html } from "./dom.js";
import { momentOf } from "./moment.js";
import { PANELS } from "./panels.js";
import { picture } from "./picture.js";
import { embedded, keepLooking, source } from "./source.js";
import { showWaits } from "./waits.js";

/** @import { Step, Summary, View } from "./types" */

/** The rows of the timeline that exist at once, around the chosen one. */
const WINDOW = 400;

export class RunPage {
  /** @type {View | undefined} */
  #view;
  /** The steps that have words. @type {Step[]} */
  #story = [];
  /** A position in the story, or null to follow the run. @type {number | null} */
  #chosen = null;
  #tab = "Event";
  #heading = html("section", "heading");
  #waits = html("div", "waits", [], { "aria-live": "polite" });
  #picture = html("div", "scrolls picture");
  #rows = html("ol", "scrolls timeline");
  #tabs = html("div", "bar tabs", [], { role: "tablist" });
  #panel = html("div", "scrolls panel", [], { role: "tabpanel" });
  #slider = html("input", "", [], { type: "range", min: 0, "aria-label": "Event" });
  #latest = button("", ["Latest"], () => this.#choose(null));

  /**
   * @param {HTMLElement} main
   * @param {string} run
   * @param {AbortSignal} leaving
   */
  constructor(main, run, leaving) {
    const stepper = (/** @type {string} */ sign, /** @type {string} */ name, /** @type {number} */ by) =>
      button("", [sign], () => this.#choose(this.#position + by), { "aria-label": name });
    const controls = [stepper("‹", "Previous event", -1), this.#slider, stepper("›", "Next event", 1), this.#latest];
    const trouble = html("p", "problem", [], { role: "alert" });
    const columns = html("div", "columns", [
      html("section", "card", [html("h2", "bar", ["Path"]), this.#picture]),
      html("section", "card", [html("div", "bar", controls), this.#rows]),
      html("section", "card", [this.#tabs, this.#panel]),
    ]);
    fill(main, [trouble, this.#heading, this.#waits, columns]);
    this.#slider.addEventListener("input", () => this.#choose(this.#slider.valueAsNumber));
    addEventListener("keydown", (press) => this.#press(press), { signal: leaving });
    keepLooking(leaving, trouble, async () => {
      this.#take(await source.view(run, this.#view?.steps.length ?? 0));
      return !embedded;
    });
  }

  get #position() {
    return this.#chosen ?? this.#story.length - 1;
  }

  /** @param {KeyboardEvent} press */
  #press({ key, target, altKey, metaKey }) {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[key];
    const isTyping = target instanceof HTMLTextAreaElement || target instanceof HTMLInputElement;
    if (by && !isTyping && !altKey && !metaKey) this.#choose(this.#position + by);
  }

  /** @param {View} news */
  #take(news) {
    const known = this.#view;
    // The run was deleted, and another has its id.
    if (known && known.summary.started !== news.summary.started) return location.reload();
    const kept = known && {
      modes: known.modes,
      tasks: news.tasks ?? known.tasks,
      steps: known.steps.concat(news.steps),
    };
    this.#view = { ...news, ...kept };
    if (JSON.stringify(news.summary) !== JSON.stringify(known?.summary)) {
      fill(this.#heading, heading(news.summary));
      showWaits(this.#waits, news.summary);
      document.title = `${news.summary.run}: ${news.summary.status} · Gatefold`;
    }
    if (news.steps.length === 0) return;
    this.#story = this.#view.steps.filter((step) => step.words);
    this.#slider.max = `${this.#story.length - 1}`;
    if (this.#chosen === null) this.#draw();
    else this.#drawTimeline();
  }

  /** @param {number | null} position */
  #choose(position) {
    this.#chosen = position === null || position >= this.#story.length - 1 ? null : Math.max(0, position);
    this.#draw();
  }

  /** @param {string} path */
  #choosePhase(path) {
    const isIts = (/** @type {Step} */ { event }) => event.phase === path && event.type !== "artifact_written";
    const before = this.#story.slice(0, this.#position + 1).findLastIndex(isIts);
    const position = before >= 0 ? before : this.#story.findIndex(isIts);
    this.#tab = "Event";
    if (position >= 0) this.#choose(position);
  }

  #draw() {
    const [view, step] = [this.#view, this.#story[this.#position]];
    if (!view || !step) return;
    const latest = momentOf(view.steps);
    const moment = this.#chosen === null ? latest : momentOf(view.steps.slice(0, step.event.seq));
    const scene = { modes: view.modes, moment, opened: latest.entered, choose: this.#choosePhase.bind(this) };
    fill(this.#picture, [picture(scene, view.summary.mode)]);
    const tab = (/** @type {string} */ name) => {
      const open = () => {
        this.#tab = name;
        this.#draw();
      };
      return button("", [name], open, { role: "tab", "aria-selected": `${name === this.#tab}` });
    };
    fill(this.#tabs, Object.keys(PANELS).map(tab));
    fill(this.#panel, PANELS[this.#tab]({ view, step, moment }));
    this.#slider.value = `${this.#position}`;
    this.#latest.setAttribute("aria-pressed", `${this.#chosen === null}`);
    this.#drawTimeline();
    bringIntoView(this.#rows, "[aria-current=true]");
    bringIntoView(this.#picture, ".phase:not(.group):is([data-state=running], [data-state=waiting])");
  }

  #drawTimeline() {
    const first = Math.max(0, Math.min(this.#position - WINDOW / 2, this.#story.length - WINDOW));
    const row = (/** @type {Step} */ { event, label, words }, /** @type {number} */ index) => {
      const { outcome, seq, type } = event;
      const verdict =
        typeof outcome === "object" && outcome.name !== "skipped" && (outcome.passed ? "completed" : "failed");
      const state = verdict || (["wait_opened", "person_responded"].includes(type) ? "waiting" : "idle");
      const cells = [
        html("span", "number", [`${seq}`]),
        html("span", "said", [label && html("b", "", [label]), words]),
      ];
      const marks = { "aria-current": `${first + index === this.#position}`, "data-state": state };
      return html("li", first + index > this.#position ? "later" : "", [
        button("", cells, () => this.#choose(first + index), marks),
      ]);
    };
    fill(this.#rows, this.#story.slice(first, first + WINDOW).map(row));
  }
}

/**
 * Unlike `scrollIntoView`, it leaves the page itself where it is.
 * @param {HTMLElement} pane
 * @param {string} selector
 */
function bringIntoView(pane, selector) {
  const [frame, inner] = [pane.getBoundingClientRect(), pane.querySelector(selector)?.getBoundingClientRect()];
  if (inner) pane.scrollTop += Math.min(0, inner.top - frame.top - 8) + Math.max(0, inner.bottom - frame.bottom + 8);
}

/** @param {Summary} summary */
function heading({ run, status, mode, goal, usage, head, activity }) {
  const tokens = usage.input_tokens + usage.cached_tokens + usage.output_tokens;
  const figures = [
    ["Agent calls", `${usage.attempts}`],
    ["Time in calls", duration(usage.seconds)],
    ["Tokens", tokens || !usage.attempts_without_usage ? tokens.toLocaleString() : "unknown"],
    ["Cost", cost(usage.reported_cost_usd, usage.cost_usd !== null)],
  ];
  return [
    html("div", "title", [
      html("h1", "", [
        run,
        badge(status),
        html("span", "quiet", [`${mode} · head ${head.slice(0, 12)}`], { title: head }),
      ]),
      html("p", "goal", [goal]),
      status === "running" && activity && html("p", "quiet activity", [activity]),
    ]),
    html(
      "dl",
      "",
      figures.map(([name, value]) => html("div", "", [html("dt", "", [name]), html("dd", "", [value])])),
    ),
  ];
}
