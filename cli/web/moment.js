// What the events up to one of them add up to. It only sums up decisions, and makes none.

/** @import { LogEvent, Moment, Step } from "./types" */

/** @param {string} path */
export const parentOf = (path) => path.slice(0, path.lastIndexOf("/") + 1);

/** @param {Step[]} steps */
export function momentOf(steps) {
  /** @type {Moment} */
  const moment = {
    open: new Map(),
    outcomes: new Map(),
    taken: new Set(),
    entered: new Set(),
    artifacts: new Map(),
    changes: [],
    spent: new Map(),
  };
  let left = "";
  for (const step of steps) {
    const { type, at = "", phase = "", outcome, name = "", origin } = step.event;
    const visit = moment.open.get(at);
    if (type === "phase_entered") {
      const isPart = typeof origin === "object" && "part" in origin;
      if (left && !isPart && parentOf(left) === parentOf(phase)) moment.taken.add(`${left} ${phase}`);
      moment.open.set(at, { phase, waits: false, isOver: false });
      moment.entered.add(phase);
    }
    if (type === "task_asked" || type === "task_opened") {
      moment.open.set(at, { phase, waits: false, isOver: false });
      moment.entered.add(phase);
    }
    left = type === "phase_left" ? phase : "";
    if (type === "phase_left" || type === "task_ended") moment.open.delete(at);
    if (type === "run_ended") moment.open.clear();
    if (visit) visit.waits = type === "wait_opened";
    if (visit && type !== "artifact_written") visit.isOver = type === "outcome_reached";
    if (typeof outcome === "object") moment.outcomes.set(phase, outcome);
    if (type === "artifact_written") moment.artifacts.set(name, step);
    if (step.change) moment.changes.push(step);
    spend(moment, step.event);
  }
  return moment;
}

/**
 * @param {Moment} moment
 * @param {LogEvent} event
 */
function spend(moment, { type, phase = "(outside the phases)", role = null, usage, millis = 0, ending }) {
  if (!["call_started", "call_ended", "aside_ended"].includes(type)) return;
  const nothing = { calls: 0, millis: 0, micros: 0, unpriced: 0, input_tokens: 0, cached_tokens: 0, output_tokens: 0 };
  const spent = moment.spent.get(phase) ?? { role: type === "aside_ended" ? "subagents" : role, ...nothing };
  moment.spent.set(phase, spent);
  if (type === "call_started" || ending?.failed?.failure === "never_started") return;
  spent.calls += 1;
  spent.millis += millis;
  spent.micros += usage?.cost_micros ?? 0;
  spent.unpriced += spent.role && typeof usage?.cost_micros !== "number" ? 1 : 0;
  spent.input_tokens += usage?.input_tokens ?? 0;
  spent.cached_tokens += usage?.cached_tokens ?? 0;
  spent.output_tokens += usage?.output_tokens ?? 0;
}
