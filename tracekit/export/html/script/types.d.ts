// What export/html/data.py writes. Times are in milliseconds on the trace's clock.

/** A span, or a mark, which ends where it starts. */
type Item = [start: number, end: number, kind: string, label: string, seq: number | null];

interface Lane {
  name: string;
  /** Whose audio its levels are: "caller", "model", or "" if it has none. */
  voice: string;
  /** A digit for each bin: 0 for no audio, then 1 for silence up to 5. */
  levels: string;
  spans: Item[];
  marks: Item[];
}

/** Words on a lane, in pixels, and what they name. */
interface Label {
  left: number;
  right: number;
  text: Element;
  item: Item;
}

interface TimelineData {
  timed: boolean;
  start: number;
  end: number;
  /** Past the end, if speech was cut off there. */
  drawnEnd: number;
  binMs: number;
  lanes: Lane[];
}

type Cell = [text: string, changed: boolean, wrong: boolean];
type StateRow = [name: string, ours: Cell, app: Cell];
type EventText = [dir: string, arrow: string, line: string, kind: string, body: string, at: string];
type Run = [first: number, length: number, line: string, words: string];

/** `seqs`, `tenths` and the lists of indexes hold each value's difference from the one before. */
interface StepsData {
  seqs: number[];
  tenths: number[];
  event: number[];
  state: number[];
  events: EventText[];
  states: number[][];
  rows: StateRow[];
  runs: Run[];
  findings: [index: number, severity: string, rule: string][];
  turns: number[];
  calls: number[];
  breakpoints: [name: string, indexes: number[]][];
}

/** A line of the event list: the events from `first` to `last`, by index. */
interface ListRow {
  first: number;
  last: number;
  run?: Run;
  /** It has what was searched for. */
  matches?: boolean;
}
