// The globals of a wfx workflow script, for editors. See docs/scripts.md.

declare namespace wfx {
  /** The value of `export const meta`. It must be a pure literal. */
  interface Meta {
    /** Defaults to the file's name. */
    name?: string
    description?: string
    whenToUse?: string
    phases?: { title: string; detail?: string; model?: string }[]
  }

  interface AgentOptions {
    /** A name for the call in the display. */
    label?: string
    /** The phase that the call is shown in. Defaults to the current one. */
    phase?: string
    /** A JSON Schema. The answer is then the validated value, not text. */
    schema?: object
    /** A definition from `.claude/agents/`, a built-in type, or an operator's route. */
    agentType?: string
    /** A tier or a model id. */
    model?: 'haiku' | 'sonnet' | 'opus' | (string & {})
    /** How much the model should reason. */
    effort?: 'low' | 'medium' | 'high' | (string & {})
    /** Work in a git worktree of its own. */
    isolation?: 'worktree'
    /** Only these tools. `[]` means none. */
    allowedTools?: readonly string[]
    /** Another name for `allowedTools`. */
    tools?: readonly string[]
    disallowedTools?: readonly string[]
    /** A cap on output tokens. */
    maxTokens?: number
    /** Calls with the same session share one conversation, and run in order. */
    session?: string
    /** This call's system prompt. */
    role?: string
    /** The call is safe to repeat if it is unknown whether it finished. */
    retrySafe?: boolean
    retries?: number
    /** The limit for one attempt. */
    timeoutMs?: number
  }

  /** A step of `pipeline`. In the first, `previous` is the item. */
  type Stage<Previous, Item, Result> = (previous: Previous, item: Item, index: number) => Result

  /** What the next stage gets: a `null` has ended the item instead. */
  type Passed<Result> = Exclude<Awaited<Result>, null>

  /** JSON whose shape only the script knows. */
  type Json = ReturnType<JSON['parse']>
}

/** Asks an agent. Gives the value that `schema` describes, or `null` if the call failed for good. */
declare function agent<T = wfx.Json>(prompt: string, options: wfx.AgentOptions & { schema: object }): Promise<T | null>
/** Asks an agent. Gives its text, or `null` if the call failed for good. */
declare function agent(prompt: string, options?: wfx.AgentOptions): Promise<string | null>

/** Runs the functions concurrently, and gives their results in order. One that throws gives `null`. */
declare function parallel<T extends readonly (() => unknown)[] | []>(
  thunks: T,
): Promise<{ -readonly [K in keyof T]: (T[K] extends () => infer Result ? Awaited<Result> : never) | null }>

/** Sends each item through the stages, with no barrier between them. A throw or a `null` ends an item as `null`. */
declare function pipeline<I, A>(items: readonly I[], first: wfx.Stage<I, I, A>): Promise<(Awaited<A> | null)[]>
declare function pipeline<I, A, B>(
  items: readonly I[],
  first: wfx.Stage<I, I, A>,
  second: wfx.Stage<wfx.Passed<A>, I, B>,
): Promise<(Awaited<B> | null)[]>
declare function pipeline<I, A, B, C>(
  items: readonly I[],
  first: wfx.Stage<I, I, A>,
  second: wfx.Stage<wfx.Passed<A>, I, B>,
  third: wfx.Stage<wfx.Passed<B>, I, C>,
): Promise<(Awaited<C> | null)[]>
declare function pipeline<I>(
  items: readonly I[],
  ...stages: wfx.Stage<wfx.Json, I, unknown>[] | [readonly wfx.Stage<wfx.Json, I, unknown>[]]
): Promise<wfx.Json[]>

/** Starts a phase of the display. */
declare function phase(title: string): void

/** Writes a line to the display and the journal. */
declare function log(...values: unknown[]): void

/** Runs a saved workflow, or a script in the workspace, and gives its result. A child cannot call this. */
declare function workflow<T = wfx.Json>(child: string | { scriptPath: string }, args?: unknown): Promise<T>

/** The JSON value that the run was given, or `undefined`. */
declare const args: wfx.Json

/** Output tokens. */
declare const budget: {
  /** `null` if there is no budget. */
  readonly total: number | null
  /** What the answers delivered so far have cost. */
  spent(): number
  /** `Infinity` if there is no budget. */
  remaining(): number
}

/** Timers are journaled, and replay at once. */
declare function setTimeout<A extends unknown[]>(callback: (...extra: A) => void, ms?: number, ...extra: A): number
declare function clearTimeout(handle: number | undefined): void

interface Console {
  log(...values: unknown[]): void
  info(...values: unknown[]): void
  warn(...values: unknown[]): void
  error(...values: unknown[]): void
  debug(...values: unknown[]): void
}

/** Writes to `log`. */
declare var console: Console
