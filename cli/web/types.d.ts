// What the server sends: see `cli/src/web/view.rs`, and `status --json` and `log --json` in the docs.

export type Trees = [from: string, to: string];

export interface Usage {
  input_tokens: number;
  cached_tokens: number;
  output_tokens: number;
}

export interface Wait {
  id: string;
  kind: string;
  phase: string;
  item: string | null;
  reason: string;
  text: string | null;
  deadline: string | null;
  choices: string[];
  next: string[];
}

export interface Summary {
  run: string;
  status: string;
  /** Only for a run that cannot be read, which has none of the rest. */
  error?: string;
  mode: string;
  goal: string;
  phase: string | null;
  waiting: Wait[];
  usage: Usage & {
    attempts: number;
    attempts_without_usage: number;
    seconds: number;
    cost_usd: number | null;
    reported_cost_usd: number;
  };
  activity: string | null;
  head: string;
  events: number;
  started: string;
  updated: string;
  next: string[];
}

export interface Outcome {
  name: string;
  cause: string | { marker?: { line: number } };
  passed: boolean;
  overridden: boolean;
  round: number | null;
  cap: number | null;
  tree: { git?: string } | null;
}

export interface LogEvent {
  seq: number;
  time: string;
  type: string;
  hash: string;
  phase?: string;
  item?: string;
  at?: string;
  attempt?: { at: string };
  origin?: string | object;
  outcome?: Outcome | string;
  role?: string | null;
  name?: string;
  usage?: (Usage & { cost_micros: number | null }) | null;
  millis?: number;
  ending?: { replied?: { replies: string[]; output: string }; failed?: { failure: string | object } };
}

export interface Step {
  event: LogEvent;
  label: string;
  words: string | null;
  text: string | null;
  change: Trees | null;
}

export interface Phase {
  name: string;
  kind: string;
  mode: string | null;
  branches: Phase[];
  routes: Record<string, string[]>;
}

export interface Task {
  id: string;
  role: string;
  lead: string;
  depth: number;
  message: string;
  opened: number;
  ended: number | null;
  outcome: string | null;
  passed: boolean;
}

export interface View {
  summary: Summary;
  modes: Record<string, Phase[]>;
  steps: Step[];
  tasks: Task[] | null;
  change: Trees | null;
}

export interface Embedded {
  view: View;
  texts: Record<string, string>;
  diffs: Record<string, string>;
}

export interface Spent extends Usage {
  role: string | null;
  calls: number;
  millis: number;
  micros: number;
  unpriced: number;
}

/** A run as of one event. Phases go by their paths. */
export interface Moment {
  /** The visits under way, by their addresses. */
  open: Map<string, { phase: string; waits: boolean; isOver: boolean }>;
  outcomes: Map<string, Outcome>;
  /** As `from to`. */
  taken: Set<string>;
  entered: Set<string>;
  artifacts: Map<string, Step>;
  changes: Step[];
  spent: Map<string, Spent>;
}

export type Child = Node | string | null | undefined | false;
