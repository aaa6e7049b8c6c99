// A mode as a column of phases, with the way that a run has taken through it.

import { svg } from "./dom.js";

/** @import { Badge, Phase } from "./types" */

const NARROWEST_BOX = 180;
const NARROWEST_PICTURE = 300;
const ROW = 42;
const GAP = 18;
const INSET = 10;
const LANE = 17;
/** About the widest that a letter is. */
const LETTER = 6.6;

/**
 * Phases go by their paths, and a way that the run has taken is written as `FROM TO`.
 * @typedef {{ modes: Record<string, Phase[]>, badges: Map<string, Badge>, taken: Set<string>, choose: (path: string) => void }} Scene
 */
/** @typedef {{ x: number, y: number, width: number }} Room */
/** @typedef {{ from: number, to: number, label: string, isTaken: boolean, lane: number }} Arc */

/**
 * A nested mode is drawn open once the run has been in it, and so are those of the outermost.
 * @param {Scene} scene
 * @param {string} root
 */
export function picture(scene, root) {
  const phases = scene.modes[root] ?? [];
  const width = Math.max(NARROWEST_PICTURE, widthOf(scene, phases, "", true));
  const { shapes, height } = column(scene, phases, "", { x: 2, y: 2, width }, true);
  /** @param {string} kind */
  const arrowhead = (kind) =>
    svg(
      "marker",
      {
        id: kind,
        viewBox: "0 0 8 8",
        refX: 7,
        refY: 4,
        markerWidth: 7,
        markerHeight: 7,
        markerUnits: "userSpaceOnUse",
        orient: "auto",
      },
      [svg("path", { d: "M0 0L8 4L0 8z", class: kind })],
    );
  const frame = {
    viewBox: `0 0 ${width + 4} ${height + 4}`,
    width,
    role: "group",
    "aria-label": "The phases of the mode",
  };
  return svg("svg", frame, [svg("defs", {}, [arrowhead("tip"), arrowhead("tip-taken")]), ...shapes]);
}

/**
 * @param {Scene} scene
 * @param {Phase[]} phases
 * @param {string} prefix
 * @param {Room} room
 * @param {boolean} inOrder False for the branches of a `parallel`.
 * @returns {{ shapes: Element[], height: number }}
 */
function column(scene, phases, prefix, room, inOrder) {
  const arcs = inOrder ? arcsOf(scene.taken, phases, prefix) : [];
  const [width, gap] = [room.width - gutterOf(arcs), inOrder ? GAP : GAP / 3];
  let y = room.y;
  const boxes = phases.map((phase) => {
    const made = box(scene, phase, prefix + phase.name, { x: room.x, y, width });
    y += made.height + gap;
    return made;
  });
  const lines = arcs.flatMap(({ from, to, label, isTaken, lane: number }) => {
    const [start, end, kind] = [boxes[from], boxes[to], isTaken ? "edge taken" : "edge"];
    if (number === 0)
      return [svg("path", { class: kind, d: `M${room.x + 22} ${start.top + start.height}V${end.top}` })];
    const [side, out] = [room.x + width, room.x + width + number * LANE];
    const [y1, y2] = [start.top + (to > from ? 30 : 13), end.top + (to > from ? 13 : 30)];
    const bend = y2 > y1 ? 6 : -6;
    const d = `M${side} ${y1}H${out - 6}q6 0 6 ${bend}V${y2 - bend}q0 ${bend} -6 ${bend}H${side + 1}`;
    const words = { class: "edge-label", transform: `translate(${out + 4.5} ${(y1 + y2) / 2}) rotate(90)` };
    return [
      svg("path", { class: kind, d }, [svg("title", {}, [label])]),
      svg("text", words, [cut(label, Math.abs(y2 - y1) + 36)]),
    ];
  });
  return { shapes: [...lines, ...boxes.map((made) => made.shape)], height: y - gap - room.y };
}

/** @param {Arc[]} arcs */
function gutterOf(arcs) {
  const lanes = Math.max(0, ...arcs.map((arc) => arc.lane));
  return lanes && (lanes + 0.8) * LANE;
}

/**
 * What is drawn inside a phase, and whether that has an order.
 * @param {Scene} scene
 * @param {Phase} phase
 * @param {string} path
 * @returns {[Phase[], boolean]}
 */
function insideOf(scene, phase, path) {
  const isOpen = scene.badges.has(path) || !path.includes("/");
  return phase.mode && isOpen ? [scene.modes[phase.mode] ?? [], true] : [phase.branches, false];
}

/**
 * The least room that a column needs.
 * @param {Scene} scene
 * @param {Phase[]} phases
 * @param {string} prefix
 * @param {boolean} inOrder
 * @returns {number}
 */
function widthOf(scene, phases, prefix, inOrder) {
  const widths = phases.map((phase) => {
    const [inner, hasOrder] = insideOf(scene, phase, prefix + phase.name);
    return inner.length ? widthOf(scene, inner, `${prefix}${phase.name}/`, hasOrder) + 2 * INSET : NARROWEST_BOX;
  });
  return Math.max(...widths) + (inOrder ? gutterOf(arcsOf(scene.taken, phases, prefix)) : 0);
}

/**
 * The mode's routes, and any other way that the run took. Lane 0 is straight down to the next phase.
 * @param {Set<string>} taken
 * @param {Phase[]} phases
 * @param {string} prefix
 */
function arcsOf(taken, phases, prefix) {
  const positions = new Map(phases.map((phase, position) => [prefix + phase.name, position]));
  const routes = phases.flatMap((phase) =>
    Object.entries(phase.routes).map(([to, outcomes]) => [
      `${prefix}${phase.name} ${prefix}${to}`,
      outcomes.join(", "),
    ]),
  );
  const labels = new Map(/** @type {[string, string][]} */ ([...[...taken].map((way) => [way, "again"]), ...routes]));
  /** @type {Arc[]} */
  const arcs = [...labels].flatMap(([way, label]) => {
    const [from, to] = way.split(" ").map((path) => positions.get(path));
    return from === undefined || to === undefined ? [] : [{ from, to, label, isTaken: taken.has(way), lane: 0 }];
  });
  /** @type {(arc: Arc) => [number, number]} */
  const span = ({ from, to }) => [Math.min(from, to), Math.max(from, to)];
  /** @type {Arc[]} */
  const placed = [];
  const bent = arcs.filter((arc) => arc.to !== arc.from + 1);
  for (const arc of bent.sort((a, b) => Math.abs(a.to - a.from) - Math.abs(b.to - b.from))) {
    const crossed = placed.filter((other) => span(other)[0] <= span(arc)[1] && span(arc)[0] <= span(other)[1]);
    arc.lane = 1 + Math.max(0, ...crossed.map((other) => other.lane));
    placed.push(arc);
  }
  // Where they meet, the way that was taken is on top.
  return arcs.sort((a, b) => Number(a.isTaken) - Number(b.isTaken));
}

/**
 * @param {Scene} scene
 * @param {Phase} phase
 * @param {string} path
 * @param {Room} room
 */
function box(scene, phase, path, { x, y, width }) {
  const [inner, hasOrder] = insideOf(scene, phase, path);
  const inside = { x: x + INSET, y: y + ROW + 2, width: width - 2 * INSET };
  const nested = inner.length ? column(scene, inner, `${path}/`, inside, hasOrder) : null;
  const height = nested ? ROW + 2 + nested.height + INSET : ROW;
  const { tone, word } = standing(scene.badges, path);
  const head = svg(
    "g",
    {
      class: "head",
      tabindex: 0,
      role: "button",
      "data-focus": path,
      "aria-label": `${path}: ${word || "not reached"}`,
    },
    [
      svg("rect", { x, y, width, height, rx: 8 }),
      svg("circle", { cx: x + 14, cy: y + 15, r: 4 }),
      svg("text", { class: "name", x: x + 25, y: y + 19 }, [cut(phase.name, width - 40 - word.length * LETTER)]),
      svg("text", { class: "kind", x: x + 25, y: y + 34 }, [cut(phase.kind, width - 30)]),
      svg("text", { class: "word", x: x + width - 10, y: y + 19 }, [cut(word, width / 2)]),
    ],
  );
  head.addEventListener("click", () => scene.choose(path));
  head.addEventListener("keydown", (key) => key instanceof KeyboardEvent && key.key === "Enter" && scene.choose(path));
  const marks = { class: nested ? "phase group" : "phase", "data-tone": tone, "data-phase": path };
  return { shape: svg("g", marks, [head, ...(nested?.shapes ?? [])]), top: y, height };
}

/**
 * A phase waits if a phase inside it does.
 * @param {Map<string, Badge>} badges
 * @param {string} path
 * @returns {Badge}
 */
function standing(badges, path) {
  const own = badges.get(path) ?? { tone: "idle", word: "" };
  const waits = [...badges].some(([inner, { word }]) => inner.startsWith(`${path}/`) && word.endsWith("waiting"));
  return own.tone === "running" && waits ? { tone: "waiting", word: "waiting" } : own;
}

/**
 * @param {string} text
 * @param {number} room
 */
function cut(text, room) {
  const letters = Math.max(3, Math.floor(room / LETTER));
  return text.length > letters ? `${text.slice(0, letters - 1)}…` : text;
}
