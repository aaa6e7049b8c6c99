// A decision, beside what it rests on: the evidence and the change.

import { addressWith, currentAddress, runAddress } from "./address.js";
import { artifactCard } from "./artifacts.js";
import { draftList } from "./comments.js";
import { changeView } from "./diff.js";
import { bringIntoView, button, html, keyed, link, quiet, searchable, sync } from "./dom.js";
import { evidenceList } from "./evidence.js";
import { actionForm, textField } from "./forms.js";
import { embedded, fetchView } from "./source.js";
import { waitCard, waitTitle } from "./waits.js";

/** @import { Context, Evidence, Review, Shown, Tab, Trees, Wait } from "./types" */

/** @implements {Tab} */
export class ReviewTab {
  #context;
  #waits;
  #evidence;
  #decision = html("div", "stack");
  #above = html("div", "stack");
  #ranges = html("div", "ranges");
  #change = html("div");
  /** What is on the screen. When the files change it stays, until the reader asks for the latest. @type {Review | null} */
  #review = null;
  /** The wait and the item that the address names. */
  #place = "";
  /** @type {Wait | undefined} */
  #wait;
  /** @type {ReturnType<typeof changeView> | undefined} */
  #diff;
  #revealed = "";

  /**
   * @param {Context} context
   * @param {AbortSignal} leaving
   */
  constructor(context, leaving) {
    this.#context = context;
    const textOf = (/** @type {Wait} */ wait) => `${wait.label} ${wait.reason} ${wait.text ?? ""}`;
    this.#waits = searchable("wait", textOf, (waits) => waits.map((wait) => this.#waitLink(wait)), "waits");
    this.#evidence = evidenceList(context.run.run);
    const drafts = !embedded && draftList(context.run, leaving);
    this.element = html("div", "review", [
      html("div", "side stack", [this.#waits.element, this.#decision, drafts, this.#evidence.element]),
      html("div", "stack", [this.#above, this.#ranges, this.#change]),
    ]);
  }

  /** @param {URLSearchParams} params */
  async update(params) {
    const { run, waits } = this.#context.run;
    const [item, named] = [params.get("item"), params.get("wait")];
    const own = waits.filter((wait) => item === null || wait.worktree === (item || null));
    const wait = named ? (own.find(({ id }) => id === named) ?? this.#successor(own)) : own.at(0);
    // Among several waits, the page must not move on to another by itself.
    if (wait && !named && own.length > 1) history.replaceState(null, "", addressWith({ wait: wait.id }));
    const place = JSON.stringify([currentAddress().params.get("wait"), item]);
    const worktree = item === null && named && place === this.#place ? (this.#review?.worktree ?? null) : item || null;
    const latest = await fetchView(run, "review", wait?.id ?? null, wait ? null : worktree);
    const before = place === this.#place && this.#review?.worktree === latest.worktree ? this.#review : null;
    const isBehind = Boolean(before?.change) && JSON.stringify(before?.shown) !== JSON.stringify(latest.shown);
    const review = (isBehind && before) || latest;
    const isNewWait = wait?.id !== this.#wait?.id;
    [this.#review, this.#place, this.#wait] = [review, place, wait];

    this.#waits.show(waits.length > (wait ? 1 : 0) ? waits : []);
    if (isNewWait) bringIntoView(this.#waits.list, "[aria-current=true]");
    this.#showDecision(review, isBehind, !wait && waits.length > 0 && named);
    this.#showChange(review, params);
    const [evidence, plan] = await Promise.all([
      fetchView(run, "evidence", review.worktree),
      wait && fetchView(run, "plan", wait.id),
    ]);
    this.#evidence.show(evidence, review.shown.tree);
    const [ranges, chosen] = [rangesOf(review, evidence), params.get("range") ?? ""];
    sync(this.#ranges, [(ranges.length > 1 || chosen) && keyed(chosen, ranges, () => rangeChoice(ranges, chosen))]);
    sync(this.#above, [
      review.item && keyed("item", review.item, (key) => itemHeading(run, key)),
      plan && keyed("plan", plan, ([name, text]) => artifactCard(this.#context, { name, text, is_markdown: true })),
    ]);
  }

  /**
   * The wait to show once the one in the address has closed: only the same work's next one.
   * @param {Wait[]} open
   */
  #successor(open) {
    const isOfSameWork = (/** @type {Wait} */ { item, worktree }) =>
      item === null && worktree === (this.#review?.worktree ?? null);
    const own = open.filter(
      (wait) => isOfSameWork(wait) || (wait.worktree !== null && wait.worktree === this.#review?.worktree),
    );
    return own.length === 1 ? own[0] : undefined;
  }

  /** @param {Wait} wait */
  #waitLink(wait) {
    return keyed(wait.id, wait.id === this.#wait?.id, (isChosen) => {
      const title = html("span", "clipped", waitTitle(wait));
      const row = link(runAddress(this.#context.run.run, "review", { wait: wait.id }), [
        title,
        wait.text && html("small", "clipped", [wait.text.slice(0, 200)]),
      ]);
      row.ariaCurrent = `${isChosen}`;
      return row;
    });
  }

  /**
   * @param {Review} review
   * @param {boolean} isBehind
   * @param {string | null | false} closed The wait that the address names, if others have taken its place.
   */
  #showDecision(review, isBehind, closed) {
    const [context, wait] = [this.#context, this.#wait];
    const shown = () => (this.#review ?? review).shown;
    const showLatest = () => {
      this.#review = null;
      context.refresh();
    };
    const behind = (/** @type {string} */ words) =>
      html("div", "warning", [html("p", "", [words]), button("primary", ["Show the latest"], showLatest)]);
    const next = context.run.actions.filter((name) => ["apply", "commit", "follow_up"].includes(name));
    sync(this.#decision, [
      isBehind && keyed("behind", "The files have changed since these were shown.", behind),
      closed && keyed("closed", `${closed} is no longer open. Choose another wait above.`, quiet),
      keyed("warnings", review, warnings),
      wait && keyed("wait", wait.id, () => waitCard(context, wait, shown)),
      next.length > 0 && !review.worktree && keyed("next", next, () => nextSteps(context, next, shown)),
    ]);
  }

  /**
   * @param {Review} review
   * @param {URLSearchParams} params
   */
  #showChange(review, params) {
    const [from, to] = params.get("range")?.split("..") ?? [];
    /** @type {Trees | null} */
    const trees = to ? [from, to] : review.change;
    const make = (/** @type {Trees} */ own) => {
      const options = { protectedPaths: review.protected, hasTree: true, commentsOn: review };
      [this.#diff, this.#revealed] = [changeView({ run: this.#context.run, trees: own, ...options }), ""];
      return this.#diff.element;
    };
    const none = review.shown.tree ? "No file has been changed." : "The run has no files under git.";
    sync(this.#change, [trees ? keyed(`${this.#place}${review.protected}`, trees, make) : keyed("none", none, quiet)]);
    const file = params.get("file") ?? "";
    if (file !== this.#revealed) this.#diff?.reveal(file).catch(() => {});
    this.#revealed = file;
  }
}

/**
 * @param {string} run
 * @param {string} key
 */
function itemHeading(run, key) {
  const whole = link(runAddress(run, "review", { item: "" }), ["The whole run's change"], "quiet");
  return html("h2", "item", [`The files of ${key}`, whole]);
}

/** @param {Review} review */
function warnings({ shown, protected: paths, weakened_tests }) {
  const warning = (/** @type {import("./types").Child[]} */ words) => html("p", "warning", words);
  const edits = link(addressWith({ range: `${shown.tree}..${shown.edited}`, file: null }), ["See the edits"]);
  return html("div", "stack", [
    shown.edited && warning(["The files were edited after the run last looked. A decision is not about that. ", edits]),
    paths.length > 0 && warning([`Protected files have changed: ${[...new Set(paths)].join(", ")}`]),
    ...weakened_tests.map((words) => warning([words])),
  ]);
}

/**
 * Each part of the change that can be shown, with its value for the address.
 * @param {Review} review
 * @param {Evidence} evidence
 * @returns {[label: string, range: string][]}
 */
function rangesOf({ shown }, { decided, rounds }) {
  const all = [
    ["The whole change", ""],
    decided && decided !== shown.tree && ["Since the last decision", `${decided}..${shown.tree}`],
    shown.edited && ["Edits after the run last looked", `${shown.tree}..${shown.edited}`],
    ...rounds.map(([label, trees]) => [label, trees.join("..")]),
  ];
  return all.flatMap((range) => (range ? [[range[0], range[1]]] : []));
}

/**
 * @param {[label: string, range: string][]} ranges
 * @param {string} chosen
 */
function rangeChoice(ranges, chosen) {
  const all = ranges.some(([, range]) => range === chosen) ? ranges : [...ranges, ["One call", chosen]];
  const options = all.map(([label, value]) => html("option", "", [label], { value }));
  const select = html("select", "", options, { "aria-label": "Which part of the change", "data-focus": "range" });
  select.value = chosen;
  select.addEventListener("change", () => {
    location.hash = addressWith({ range: select.value || null, file: null });
  });
  return select;
}

/**
 * What to do with a run that has ended.
 * @param {Context} context
 * @param {string[]} actions
 * @param {() => Shown} shown
 */
function nextSteps(context, actions, shown) {
  /** @type {(action: string, label: string, field?: string) => import("./types").Child} */
  const form = (action, label, field) =>
    actions.includes(action) &&
    actionForm(context, {
      choices: [{ label, action, takesComments: () => action === "follow_up" }],
      field: field ? textField(field) : null,
      shown,
    });
  return html("section", "card next", [
    form("apply", "Apply to my files"),
    form("commit", "Commit", "A branch for the change"),
    form("follow_up", "Follow up", "What else should be done?"),
  ]);
}
