// What the API sends, as far as the panel reads it, and the types that its modules share.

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
/** States that look alike. */
type Tone = 'done' | 'reused' | 'failed' | 'waiting' | 'running' | 'queued' | 'ended'

interface Usage {
  input_tokens: number
  output_tokens: number
  cached_tokens?: number
  tool_calls?: number
}
interface Counts {
  total: number
  live: number
  reused: number
  failed: number
}
interface Tally {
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
  simulated: boolean
  forked_from?: string
  started_at: number
  updated_at: number
}

interface Details extends Summary {
  description: string | null
  setup: string
  model: string | null
  concurrency: number
  budget: number | null
  by_phase: Tally[]
  by_model: Tally[]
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
interface Foresight {
  forks: boolean
  finishes: boolean
  calls: { seq: number; title: string; reused: boolean; why: string }[]
  left_out: { title: string; changed_files: boolean }[]
  notices: string[]
}
interface Saved {
  file: string
  name: string
  description?: string
  when_to_use?: string
}
interface Me {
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

/** Neither field is set while the first answer is on its way. */
interface Fetched<T> {
  value?: T
  error?: string
}

/** One run, from the server or from a report. */
interface Feed {
  id: string
  served: boolean
  details?: Details
  /** Why `details` cannot be trusted to be current. */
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
  before?: string
}

interface Props {
  key?: string | number
  class?: string | false
  style?: Record<string, string | number>
  on?: Record<string, (event: any) => void>
  /** Called whenever the element has been drawn. */
  drawn?: (element: any) => void
  [attribute: string]: unknown
}
interface View {
  tag: string
  props: Props
  children: Child[]
}
type Child = View | string | false | null | undefined | Child[]
