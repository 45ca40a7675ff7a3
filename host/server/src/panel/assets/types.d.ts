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
  /** Running, and waiting out its provider's rate limit. Only the page has this state. */
  | 'limited'
/** A group of states that share a colour and an icon. */
type Tone = 'done' | 'reused' | 'failed' | 'rejected' | 'waiting' | 'running' | 'queued' | 'ended'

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
  reused_usage?: Usage
}
interface Period {
  from: number
  to: number
}

/** What would let a paused run go on. */
interface Needs {
  grants?: string[]
  budget?: number
  max_cost?: number
  max_calls?: number
  calls?: number[]
}
interface Pause {
  reason: string
  message: string
  needs?: Needs
}

interface Summary {
  run_id: string
  name: string
  status: Status
  result: unknown
  error: string | null
  reason?: string
  pause?: Pause
  /** Why a running run waits for its provider. */
  waiting?: string
  resumes_at?: number
  has_changes?: boolean
  kept_stale?: boolean
  worktrees?: unknown[]
  paused_ms?: number
  /** Only the list has this. */
  bytes?: number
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
  incremental: boolean
  pauses: Period[]
  slowest_path: SlowestPath | null
  by_phase: GroupTotals[]
  by_model: GroupTotals[]
  call_list: CallRow[]
  nodes: NodeRow[] | null
}

interface SlowestPath {
  calls: number[]
  work_ms: number
  slot_ms: number
  provider_ms: number
  person_ms: number
  timer_ms: number
  paused_ms: number
}

interface CallRow {
  seq: number
  title: string
  label: string | null
  phase: string | null
  state: CallState
  model: string | null
  usage: Usage
  reused_usage?: Usage
  /** The tool's name, for a step with no model. */
  tool: string | null
  waits?: Period[]
  asks_person?: boolean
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
  options: { schema?: Schema; session?: string; worktree?: string } | null
  decision: Decision | null
  why: string | null
  answer: unknown
  origin: { run: string; seq: number } | null
  session: string | null
  continued: boolean
  worktree: { path: string; branch: string } | null
  attempts: Attempt[]
  /** True if a report left out the transcript, in which case every attempt has empty `messages`. */
  transcript_omitted?: boolean
}

type Decision = 'retry' | 'fail' | { answer: unknown }

/** The keywords of JSON Schema that forms are made from. */
interface Schema {
  type?: string | string[]
  title?: unknown
  description?: unknown
  default?: unknown
  const?: unknown
  enum?: unknown[]
  properties?: Record<string, Schema>
  required?: string[]
  items?: Schema
  minimum?: number
  maximum?: number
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
  earlier_models?: { model: string }[]
  footprint?: { observations?: { kind: string; path?: string }[] }
  messages: Message[]
}

interface ToolCall {
  id: string
  name: string
  arguments: object
}
/** Exactly one field is present. */
interface Message {
  user?: { text: string }
  assistant?: { text: string; model: string; tool_calls?: ToolCall[] }
  tool?: { call_id: string; output: string; failed?: boolean }
  external?: { backend: string; id: string }
}

interface NodeRow {
  id: string
  name: string
  why: string | null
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
  until?: number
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
  calls: PlannedCall[]
  later: PlannedCall[]
  left_out: LostCall[]
  notices: string[]
  edited?: string[]
  question?: string
  error?: string
  pause?: Pause
}
interface PlannedCall {
  seq: number
  title: string
  reused: boolean
  why: string
  is_step?: boolean
  model?: string
}
interface LostCall {
  seq: number
  title: string
  why: string
  changed_files: boolean
  was_paid_for: boolean
  cost?: number
}
interface Estimate {
  calls: number
  reused: number
  reused_models: string[]
  reused_run: string | null
  cost: { low: number; high: number } | null
  basis: string[]
}
interface ChangedFile {
  path: string
  change: string
}
interface Changes {
  calls: { seq: number; worktree: string | null; files: ChangedFile[] }[]
  skipped: { message: string }[]
  notes: string[]
}
/** What an apply, an undo or a reverse did, or would do. */
interface Edited {
  files: ChangedFile[]
  conflicts: { message: string }[]
  skipped: { message: string }[]
  notes: string[]
}
interface SavedWorkflow {
  file: string
  name: string
  description?: string
  when_to_use?: string
  args?: Schema
}
/** The response of `GET /v1/me`. `tenant` is null under `wfx ui`. */
interface Caller {
  tenant: { name: string } | null
  models: string[]
  grants: string[] | null
  quotas?: { name: string; used: number; limit: number | null }[]
}
/** A run that cannot be read. */
interface DamagedRun {
  run_id: string
  error: string
}
interface RunPage {
  runs: Summary[]
  damaged?: DamagedRun[]
  next: string | null
}
interface RunReport {
  details: Details
  calls: CallDetails[]
  workflow: Workflow
  log: Entry[]
  audit: Audit
  changes: { list: Changes; patch: string | null; patch_by_call: Record<number, string> } | null
}

/** The result of a request. No field is set until the first response arrives. */
interface Fetched<T> {
  /** The version that it was loaded for. */
  version?: string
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
  /** Makes `audit` and `damage` look at the run's files again. */
  auditAgain(): void
  damage(): Fetched<{ damage: string | null }>
  changes(): Fetched<Changes>
  /** The patch of one call, or of the whole run. */
  patch(call?: CallRow): Fetched<{ patch: string }>
  /** The numbers of the calls whose prompts hold `text`, which is in lower case. */
  findCalls(text: string): Fetched<number[]>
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
  node?: string
  /** The list's search. */
  q?: string
  status?: string
  /** Selects the page of runs that are older than this run. */
  before?: string
}

/** What a `FormDialog` shows. */
interface FormSpec {
  title: string
  submitLabel: string
  isDisabled?: boolean
  isDangerous?: boolean
  onSubmit(form: FormData): Promise<void>
  content: Child
  /** It stays in view above the buttons, however long the form is. */
  footer?: Child
}

interface MarkdownToken {
  type: string
  tag: string
  /** 1 opens an element, -1 closes one, and 0 stands alone. */
  nesting: number
  hidden: boolean
  content: string
  children: MarkdownToken[] | null
  attrGet(name: string): string | null
}
declare module 'markdown-it' {
  export default class MarkdownIt {
    constructor(options: { html: boolean })
    disable(rule: string): this
    parse(text: string, environment: object): MarkdownToken[]
  }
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
