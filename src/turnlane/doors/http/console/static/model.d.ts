// The JSON of the HTTP routes, as far as the console reads it. Only `tsc` loads this file.

type Mode = "queue" | "fold" | "now";
type LaneState = "asking" | "running" | "joining" | "blocked" | "waiting" | "interrupted" | "idle";
type Attention =
  | "question"
  | "blocked"
  | "interrupted"
  | "failed"
  | "paused"
  | "operator"
  | "undelivered"
  | "trouble";

interface Attachment {
  id: string;
  media_type: string;
  name: string | null;
  size: number | null;
  url: string;
}

interface Content {
  id: string;
  lane: string;
  turn: string | null;
  text: string;
  sender: string | null;
  source: string | null;
  attachments: Attachment[];
  created: string;
}

interface Message extends Content {
  kind: "message" | "event" | "feedback";
  mode: Mode;
  state: string;
  waiting_for: string | null;
  due: string | null;
}

interface Item extends Content {
  position: number;
  kind: Message["kind"] | "reply" | "partial" | "notice" | "reset" | "summary" | "rewind";
  rewound: boolean;
  meta: Record<string, unknown>;
}

interface Turn {
  id: string;
  state: "running" | "interrupted" | "completed" | "failed";
  cause: string | null;
  attempt: number;
  started: string;
  partial: string;
  error: string | null;
  due: string | null;
  usage: { input_tokens: number; output_tokens: number } | null;
  put_off: boolean;
  questions: (Question & { answer: string | null; by: string | null; answered: string | null })[];
}

interface Question {
  id: string;
  text: string;
  html?: string;
  options: string[] | null;
  data: unknown;
  audience: "person" | "operator";
  due: string | null;
  job: string | null;
}

interface Timer {
  name: string;
  text: string;
  lane: string;
  due: string;
  cron: string | null;
  timezone: string | null;
}

interface Job {
  id: string;
  name: string;
  state: LaneState | "paused" | "cancelling";
}

interface UncertainStep {
  id: string;
  name: string;
  input: unknown;
}

interface Lane {
  state: LaneState;
  paused: boolean;
  queued: number;
  held: number;
  events: number;
  feedback: number;
  queue: Message[];
  turn: Turn | null;
  uncertain: UncertainStep[];
  questions: Question[];
  waiting_for: string | null;
  due: string | null;
  failed: Turn | null;
}

interface Policy extends Record<string, string | number | boolean | null> {
  preset: string;
  when_busy: Mode;
  capacity: number;
  follow: boolean;
}

interface Status {
  id: string;
  seq: number;
  policy: Policy;
  outbox: { pending: number; failed: number };
  lanes: Record<string, Lane>;
  timers: Timer[];
  jobs: Job[];
  takeover: Takeover | null;
  attention: Attention[];
}

interface Takeover {
  by: string | null;
  reason: string | null;
  since: string;
  until: string | null;
}

interface Delivery {
  id: string;
  text: string;
  address: string | null;
  state: "pending" | "stuck" | "failed";
  error: string | null;
}

interface Summary {
  id: string;
  updated: string;
  state: LaneState | "deleted";
  states: LaneState[];
  queued: number;
  held: number;
  seq: number;
  parent: string | null;
  attention: Attention[];
}

interface Update {
  type: string;
  seq?: number;
  at?: string;
  lane?: string;
  message?: string;
  turn?: string;
  attempt?: number;
  waiting_for?: string;
  cause?: string;
  source?: string;
  outcome?: string;
  name?: string;
  data?: any;
  offset?: number;
  text?: string;
  by?: string;
  job?: string;
  due?: string;
  waited?: Record<string, number>;
}

interface Page<T> {
  items: T[];
  next: number | string | null;
}
