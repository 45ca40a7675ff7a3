// The fields of the API's responses that the panel reads, and the types that its modules share.

type Status = 'running' | 'interrupted' | 'suspended' | 'stopped' | 'completed' | 'degraded' | 'failed'
type CallState =
  | 'queued'
  | 'running'
  | 'done'
  | 'reused'
  | 'failed'
  | 'rejected'
  | 'waiting'
  | 'needs_review'
  | 'needs_grant'
  | 'answered'
  | 'interrupted'
  | 'cancelled'
  | 'blocked'
  | 'skipped'
/** A group of states that share a colour and an icon. */
type Tone = 'done' | 'reused' | 'failed' | 'waiting' | 'running' | 'queued' | 'ended'

interface Usage {
  input_tokens: number
  output_tokens: number
  cached_tokens?: number
  tool_calls?: number
  nanodollars?: number
  priced_tokens?: number
  unmetered_attempts?: number
}
interface Counts {
  total: number
  live: number
  reused: number
  failed: number
}
/** The totals of one phase or one model. */
interface GroupTotals {
  name: string | null
  calls: Counts
  usage: Usage
}

interface Summary {
  run_id: string
  name: string
  status: Status
  result: unknown
  error: string | null
  calls: Counts
  usage: Usage
  /** In dollars. An amount is `null` if it is unknown. */
  cost: { spent: number | null; reused: number | null; api_equivalent?: boolean }
  simulated: boolean
  forked_from?: string
  /** The id of the fork that took this run's place. A run that has one accepts no answers. */
  continued_as?: string
  started_at: number
  updated_at: number
}

interface Details extends Summary {
  description: string | null
  setup: string
  model: string | null
  concurrency: number
  budget: number | null
  max_cost: number | null
  by_phase: GroupTotals[]
  by_model: GroupTotals[]
  call_list: CallRow[]
  nodes: NodeRow[] | null
}

interface CallRow {
  seq: number
  title: string
  label: string | null
  phase: string | null
  state: CallState
  model: string | null
  usage: Usage
  tries: number
  issued_at: number
  started_at: number | null
  ended_at: number | null
  spans: [number, number | null][]
  cause: string | null
}

interface CallDetails extends CallRow {
  key: string
  prompt: string
  options: Record<string, unknown> | null
  answer: unknown
  origin: { run: string; seq: number } | null
  session: string | null
  continued: boolean
  worktree: { path: string; branch: string } | null
  attempts: Attempt[]
  /** True if a report left out the transcript, in which case every attempt has empty `messages`. */
  transcript_omitted?: boolean
}

interface Fault {
  kind: string
  message: string
  raw?: string
}
interface Attempt {
  started_at: number
  ended_at: number | null
  fault?: Fault
  usage?: Usage
  model?: string
  messages: Message[]
}

/** Exactly one field is present. */
interface Message {
  user?: { text: string }
  assistant?: { text: string; model: string; tool_calls?: { name: string; arguments: unknown }[] }
  tool?: { output: string; failed?: boolean }
  external?: { backend: string; id: string }
}

interface NodeRow {
  id: string
  title: string | null
  deps: string[]
  after: string | null
  agent: string | null
  agent_title: string | null
  role: string | null
  state: CallState
  seq: number | null
}

/** A record of the journal. Which fields it has depends on its type. */
interface Entry {
  type: string
  at: number
  seq?: number
  text?: string
  message?: string
  description?: string
  status?: Status
  fault?: Fault
  decision?: string | object
  position?: { file: string; line: number }
}

interface Workflow {
  file: string
  script: string
  args: unknown
}
interface Audit {
  holds: boolean
  signers: string[]
  finding: { message: string; recorded: unknown; replayed: unknown } | null
  notes: string[]
}
interface ResumePreview {
  forks: boolean
  finishes: boolean
  calls: { seq: number; title: string; reused: boolean; why: string }[]
  left_out: { title: string; changed_files: boolean }[]
  notices: string[]
  question?: string
}
interface SavedWorkflow {
  file: string
  name: string
  description?: string
  when_to_use?: string
}
/** The response of `GET /v1/me`. `tenant` is null under `wfx ui`. */
interface Caller {
  tenant: { name: string } | null
  models: string[]
}
interface RunPage {
  runs: Summary[]
  next: string | null
}
interface RunReport {
  details: Details
  calls: CallDetails[]
  workflow: Workflow
  log: Entry[]
  audit: Audit
}

/** The result of a request. Neither field is set until the first response arrives. */
interface Fetched<T> {
  value?: T
  error?: string
}

/** One run's data, from the server or from a report. */
interface Feed {
  id: string
  /** False in a report, which has no server and so no actions. */
  isServed: boolean
  details?: Details
  /** Set while requests fail, which means that `details` may be out of date. */
  error?: Error
  log: LogLine[]
  call(row: CallRow): Fetched<CallDetails>
  workflow(): Fetched<Workflow>
  audit(): Fetched<Audit>
  close(): void
}
interface LogLine {
  at: number
  kind: string
  text: string
  seq?: number
}

interface Route {
  run?: string
  tab?: string
  call?: number
  /** Selects the page of runs that are older than this run. */
  before?: string
}

interface Props {
  key?: string | number
  class?: string | false
  style?: Record<string, string | number>
  on?: Record<string, (event: any) => void>
  /** Called after each render of the element. If the element has no children, this function may render them. */
  onRender?: (element: any) => void
  [attribute: string]: unknown
}
/** A virtual DOM element, as `h` returns it. */
interface VNode {
  tag: string
  props: Props
  children: Child[]
}
type Child = VNode | string | false | null | undefined | Child[]
