// A run's items: a backlog as a board, a few candidates side by side, and other fan-outs as a list.

import { runAddress } from "./address.js";
import { changeView } from "./diff.js";
import { badge, html, keyed, later, link, quiet, searchable, sync, withCode } from "./dom.js";
import { evidenceList } from "./evidence.js";
import { fetchView } from "./source.js";
import { dropButton } from "./waits.js";

/** @import { Card, Context, ItemPart, Tab } from "./types" */

const MOST_SIDE_BY_SIDE = 6;
const MERGE_QUEUE = "Merge queue";
/** The board's columns, with the states of their cards. */
const BOARD = {
  "To do": ["queued", "held"],
  Working: ["working"],
  "Needs you": ["blocked"],
  [MERGE_QUEUE]: [],
  Done: ["landed", "unchanged", "taken", "passed"],
  "Not done": ["failed", "dropped", "unfinished"],
};

/** @param {Card} card */
function columnOf({ state, turn }) {
  if (turn !== null && state === "working") return MERGE_QUEUE;
  return Object.entries(BOARD).find(([, states]) => states.some((own) => own === state))?.[0];
}

/**
 * @param {Context} context
 * @param {Card} card
 */
function itemCard(context, card) {
  const { item, goal, state, tone, after, held_by, turn, reason, commit, spent, worktree } = card;
  const needed = after.map((key) => badge({ word: key, tone: held_by.includes(key) ? "waiting" : "idle" }));
  const word = columnOf(card) === MERGE_QUEUE ? (turn ? `number ${turn + 1}` : "merging") : state;
  const canDrop = context.run.actions.includes("add_item") && ["queued", "held", "working", "blocked"].includes(state);
  return html("article", "card item", [
    html("h3", "", [link(runAddress(context.run.run, "review", { item: worktree }), [item]), badge({ word, tone })]),
    goal && html("p", "goal", [goal]),
    needed.length > 0 && html("p", "quiet after", ["after ", ...needed]),
    reason && html("p", "reason", withCode(reason)),
    html("div", "foot", [
      quiet([commit?.slice(0, 8), spent].filter(Boolean).join(" · ")),
      canDrop && dropButton(context, worktree),
    ]),
  ]);
}

/** @param {Context} context */
function board(context) {
  const textOf = (/** @type {Card} */ card) => `${card.item} ${card.goal ?? ""} ${card.reason ?? ""}`;
  const cardsOf = (/** @type {Card[]} */ cards) =>
    cards.map((card) => keyed(`${context.run.has_ended}`, card, () => itemCard(context, card)));
  const columns = Object.keys(BOARD).map((title) => {
    const [count, list] = [html("span", "quiet"), searchable("task", textOf, cardsOf, "stack")];
    const element = html("section", "stack", [html("h2", "", [title, count]), list.element], { "aria-label": title });
    return { title, count, list, element };
  });
  const show = (/** @type {Card[]} */ cards) => {
    for (const { title, count, list, element } of columns) {
      const own = cards.filter((card) => columnOf(card) === title).sort((a, b) => (a.turn ?? 0) - (b.turn ?? 0));
      list.show(own);
      count.textContent = ` ${own.length}`;
      element.classList.toggle("vacant", own.length === 0);
    }
  };
  return {
    element: html(
      "div",
      "board",
      columns.map(({ element }) => element),
    ),
    show,
  };
}

/**
 * @param {Context} context
 * @param {Card} card
 */
function candidate(context, card) {
  const { run } = context;
  const content = async () => {
    const [review, evidence] = await Promise.all([
      fetchView(run.run, "review", null, card.worktree),
      fetchView(run.run, "evidence", card.worktree),
    ]);
    const list = evidenceList(run.run);
    list.show(evidence, review.shown.tree);
    const change = review.change && changeView({ run, trees: review.change, protectedPaths: review.protected });
    return [list.element, change ? change.element : quiet("No file has been changed.")];
  };
  return html("section", "stack candidate", [itemCard(context, card), later("stack", content())]);
}

/**
 * @param {string} run
 * @param {ItemPart} part
 */
function partRow(run, { label, value, badge: standing, event, wait }) {
  const address = wait ? runAddress(run, "review", { wait }) : runAddress(run, "timeline", { event });
  return link(address, [html("strong", "", [label]), html("span", "clipped", [value]), badge(standing)]);
}

/**
 * @param {Context} context
 * @returns {Tab}
 */
export function itemsTab(context) {
  const { run } = context.run;
  const [tasks, beside, element] = [board(context), html("div", "beside"), html("div", "stack")];
  const parts = searchable(
    "item",
    (/** @type {ItemPart} */ part) => `${part.label} ${part.value} ${part.badge.word}`,
    (shown) => shown.map((part) => keyed("", part, () => partRow(run, part))),
    "card rows",
  );
  const update = async () => {
    const items = await fetchView(run, "items");
    const groups = Map.groupBy(items.cards, (card) => card.group);
    const isBeside = (/** @type {Card} */ card) =>
      !card.lands && (groups.get(card.group)?.length ?? 0) <= MOST_SIDE_BY_SIDE;
    const [few, many] = [items.cards.filter(isBeside), items.cards.filter((card) => !isBeside(card))];
    tasks.show(many);
    sync(
      beside,
      few.map((card) => keyed("", card, () => candidate(context, card))),
    );
    parts.show(items.parts);
    sync(element, [
      many.length > 0 && ["board", () => tasks.element],
      few.length > 0 && ["beside", () => beside],
      items.parts.length > 0 && ["parts", () => parts.element],
      items.cards.length + items.parts.length === 0 && keyed("none", "The run has no items so far.", quiet),
    ]);
  };
  return { element, update };
}
