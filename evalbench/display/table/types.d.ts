// The JSON that Python sends, from `display.py`, `overview.py`, `rows.py`, `timeline.py` and `pool.py`.

/** All the style sheets, which `assets.py` puts before the script. */
declare const STYLE: string;

interface Layout {
  title: string;
  size: string;
  scores: string[];
  rows: VariantRow[];
  contrasts: Contrast[];
  leaderboards: Record<string, Leaderboard>;
  diagnosis: Diagnosis | null;
  warnings: string[];
  notes: string[];
  query: Query;
  total: number;
  /** Whether it is for a reader who may have no Python. */
  isShared: boolean;
  repeats: number;
  pageSize: number;
  columns: string[];
  inputs: number[];
  expected: number | null;
  /** The shared start of the main input, which each case's own text leaves off. */
  preamble: string;
  hasIds: boolean;
  grades: ScoreColumn[];
  traits: [name: string, score: string | null, variant: number | null, baseline: number | null][];
  facets: Facet[];
  filters: string[];
  orders: Record<string, string[]>;
  searched: (keyof Trial)[];
}

/** A layout with its cases in it. It has `totals` if some did not fit. */
interface Embedded extends Layout {
  cases: Case[];
  pool: Pool;
  totals: [contrast: number, score: string | null, variant: number | null, facet: string | null, counts: number[]][];
}

interface VariantRow {
  variant: string;
  source: string;
  note?: string;
  cells: Cell[];
  usage: Record<string, string>;
}

interface Cell {
  value: string;
  interval: string;
  counts: string;
  bar: [low: number, mean: number, high: number] | null;
  has_gaps: boolean;
}

interface Verdict {
  verdict: "better" | "worse" | "unclear" | "neutral";
  text: string;
  evidence: string;
}

interface SliceAlert {
  text: string;
  column: string | null;
  value: string | null;
  variant: number | null;
}

interface Contrast {
  label: string;
  baselines: (number | null)[];
  headlines: Record<string, Verdict[]>;
  alerts: SliceAlert[];
  changes: Record<string, Verdict>[];
  usage: Record<string, string>[];
}

interface Place {
  variant: number;
  rank: number | null;
  tags: string[];
  values: string[];
}

interface Leaderboard {
  places: Place[];
  axes: string[];
  effects: { axis: string; first: string; value: string; verdict: string; text: string; bar: number[] }[];
}

interface Diagnosis {
  title: string;
  score: string;
  baselines: (number | null)[] | null;
  /** By the name of their facet. */
  findings: Record<string, { label: string; text: string; next_step: string; cases: number }>;
  top: Record<string, string[]>;
}

interface ScoreColumn {
  name: string;
  title: string | null;
  kind: "boolean" | "number" | "label";
  hasMean: boolean;
  sign: 1 | -1;
  wrong: string | null;
}

interface Facet {
  name: string;
  kind: "Slice" | "Tool" | "Label" | "Finding";
  label: string;
  column: string | null;
}

interface Query {
  baselines: (number | null)[];
  score: string | null;
  variant: number | null;
  filter: string;
  facets: Record<string, string>;
  search: string;
  sort: string;
}

interface Case {
  position: number;
  id: string;
  data: string[];
  conversations: Record<number, number>;
  search: number[];
  /** Sizes, by position in the layout's `traits`. */
  traits: Record<number, number>;
  /** For each variant, its repeats. */
  trials: Trial[][];
}

interface Trial {
  status: "ok" | "failed" | "unavailable" | "not_run";
  scores: (boolean | number | string | null)[];
  output?: string;
  conversation?: number;
  reasoning?: number;
  finish?: string;
  error?: string;
  traceback?: string;
  usage?: string;
  reasons?: Record<string, string>;
  faults?: Record<string, string>;
  tools?: string[];
  search?: number[];
  timeline?: Timeline;
}

interface Timeline {
  spans: Span[];
  seconds: number;
  length: string;
  leftOut: number;
}

interface Span {
  kind: "model" | "tool" | "step" | "logged";
  name: string;
  depth: number;
  start?: number;
  end?: number;
  wait?: number;
  waited?: string;
  time?: string;
  usage?: string;
  tokens?: string;
  cached?: boolean;
  finish?: string;
  input?: number;
  output?: number;
  error?: number;
}

/** Texts, messages, named fields and thumbnails, which refer to each other by position. */
type Pool = any[];

interface Part {
  kind: string;
  id: string;
  texts: number[];
  html?: string;
  isPaired?: boolean;
  result?: Pick<Span, "output" | "error">;
  answeredAt?: number;
}

interface Message {
  role: string;
  parts: Part[];
}

interface Page {
  cases: Case[];
  pool: Pool;
  /** For each filter, the matching cases that the table can reach. */
  counts: Record<string, number>;
  /** The same among all the cases, or null if that is not known. */
  totals: Record<string, number> | null;
  /** How many of the matching cases are ticked. */
  ticked?: number;
}

interface Picks {
  has(position: number): boolean;
  toggle(row: number): void;
}

type Ask = (changes: Partial<Query>) => void;
type Source = (query: Query, offset: number, limit: number) => Promise<Page>;

/** What the explorer shares with Python. */
interface Shared {
  query: Query;
  picked: number[];
}

/** The part of anywidget's model that the widgets use. */
interface WidgetModel {
  get(trait: string): any;
  set(trait: string, value: unknown): void;
  save_changes(): void;
  send(message: unknown): void;
  on(event: string, listener: (...values: any[]) => void): void;
  off(event: string, listener: (...values: any[]) => void): void;
}
