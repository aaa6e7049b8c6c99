// What the server sends and takes: see `project/src/views/page` and `project/src/ops/act.rs`.

export type Trees = [from: string, to: string];
export type Tone = "idle" | "running" | "waiting" | "passed" | "failed";
/** Text, the start of an element, or its end. */
export type Piece = string | { open: string; number?: number } | null;

export interface Badge {
  word: string;
  tone: Tone;
}

export interface Spent {
  attempts: number;
  attempts_without_usage: number;
  input_tokens: number;
  cached_tokens: number;
  output_tokens: number;
  seconds: number;
  reported_cost_usd: number;
  time: string;
  cost: string;
}

export interface Wait {
  id: string;
  kind: string;
  label: string;
  item: string | null;
  reason: string;
  text: string | null;
  question: string | null;
  deadline: string | null;
  choices: string[];
  verbs: string[];
  next: string[];
  budget: string | null;
  worktree: string | null;
}

export interface Run {
  run: string;
  /** Only for a run that cannot be read, which has none of the rest. */
  error?: string;
  mode: string;
  goal: string;
  badge: Badge;
  phase: string | null;
  has_ended: boolean;
  warnings: string[];
  needs: string | null;
  spent: Spent;
  budgets: string[];
  activity: string | null;
  waits: Wait[];
  wait_count: number;
  actions: string[];
  branch: string | null;
  follows: string | null;
  follow_ups: string[];
  has_files: boolean;
  head: string;
  events: number;
  started: string;
  updated: string;
}

export interface RunList {
  runs: Run[];
  next: string | null;
}

export interface Phase {
  name: string;
  kind: string;
  mode: string | null;
  branches: Phase[];
  routes: Record<string, string[]>;
}

export interface Modes {
  root: string;
  modes: Record<string, Phase[]>;
  has_items: boolean;
  has_tasks: boolean;
  page_events: number;
}

export interface Shown {
  tree: string | null;
  edited: string | null;
}

export interface Review {
  worktree: string | null;
  item: string | null;
  shown: Shown;
  change: Trees | null;
  protected: string[];
  weakened_tests: string[];
}

export interface Result {
  event: number;
  label: string;
  source: string;
  badge: Badge;
  round: number | null;
  judges: boolean;
  tree: string | null;
  is_latest: boolean;
  text: string | null;
  is_markdown: boolean;
}

export interface Evidence {
  results: Result[];
  left_out: number;
  rounds: [label: string, trees: Trees][];
  decided: string | null;
}

export interface ChangedFile {
  path: string;
  notes: string[];
  added: number;
  removed: number;
  pages: number;
}

export interface Line {
  kind: "added" | "removed" | "context" | "hunk";
  old: number | null;
  new: number | null;
  pieces: Piece[];
}

export interface Row {
  event: { seq: number; time: string; type: string; name?: string };
  label: string;
  words: string;
  tone: Tone;
  text: string | null;
  is_markdown: boolean;
  line: number | null;
}

export interface Diagram {
  phases: Record<string, [event: number, badge: Badge][]>;
  taken: Record<string, number>;
  changes: Record<number, Trees>;
}

export interface Card {
  item: string;
  phase: string;
  goal: string | null;
  state: string;
  commit: string | null;
  reason: string | null;
  held_by: string[];
  after: string[];
  worktree: string;
  group: string;
  tone: Tone;
  lands: boolean;
  turn: number | null;
  wait: string | null;
  spent: string;
}

export interface ItemPart {
  label: string;
  value: string;
  badge: Badge;
  event: number;
  wait: string | null;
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

export interface Artifact {
  name: string;
  text: string | null;
  is_markdown: boolean;
}

/** For each view, its arguments and its content. */
export interface Views {
  run: [[], Run];
  mode: [[], Modes];
  review: [[wait: string | null, worktree: string | null], Review];
  evidence: [[worktree: string | null], Evidence];
  plan: [[wait: string], [name: string, text: string] | null];
  files: [[Trees], ChangedFile[]];
  lines: [[Trees, file: number, page: number], Line[]];
  events: [[page: number], Row[]];
  diagram: [[page: number], Diagram];
  text: [[hash: string], string];
  markdown: [[hash: string], Piece[]];
  source: [[hash: string], string];
  items: [[], { cards: Card[]; parts: ItemPart[] }];
  tasks: [[page: number], { tasks: Task[]; pages: number }];
  artifacts: [[], Artifact[]];
  cost: [[], { phases: [path: string, spent: Spent][]; total: Spent }];
  summary: [[], string];
}

export interface Embedded {
  run: string;
  views: [view: unknown, content: { Ok?: unknown; Err?: string }][];
}

export interface LineComment {
  worktree: string | null;
  item: string | null;
  path: string;
  line: number;
  is_removed: boolean;
  code: string;
  text: string;
}

export interface ActionRequest {
  action: unknown;
  text?: string;
  comments?: LineComment[];
  shown?: Shown;
}

export interface Acted {
  acted: { message: string; problem: string | null; started: string | null };
  remarks: string[];
}

/** What the parts of a page know about their run. */
export interface Context {
  run: Run;
  /** Fetches the run again, and updates the page. */
  refresh(): Promise<unknown>;
}

export interface Tab {
  element: HTMLElement;
  /** Called when the address or the run has changed. */
  update(params: URLSearchParams): Promise<void>;
}

export type Child = Node | string | null | undefined | false;
/** A child for `sync`: its key, and how to make it. */
export type Keyed = [key: string, make: () => Element] | null | undefined | false | "";
