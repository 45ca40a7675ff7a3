// The globals of a wfx workflow script, for editors. See docs/scripts.md.

declare namespace wfx {
  /** The value of `export const meta`. It must be a pure literal. */
  interface Meta {
    /** Defaults to the file's name. */
    name?: string
    description?: string
    whenToUse?: string
    /** A JSON Schema for `args`. They are checked before anything runs, and its defaults apply. */
    args?: object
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
    /** How many characters at the prompt's start other calls share. It is a hint for the cache, and no part of the key. */
    sharedHeadLength?: number
    /** Work in a git worktree of its own. */
    isolation?: 'worktree'
    /** Calls with the same name share one git worktree, and run in order. It starts from the workspace as it is. */
    worktree?: string
    /** Only these tools, or rules such as `Bash(git diff:*)` and `Read(src/**)`. `[]` means none. */
    allowedTools?: readonly string[]
    /** Another name for `allowedTools`. */
    tools?: readonly string[]
    disallowedTools?: readonly string[]
    /** Rules such as `Bash(npm test:*)`, one of which each shell command must match. */
    bashCommandClamp?: readonly string[]
    /** With `plan`, the agent changes nothing, whatever is granted. */
    permissionMode?: 'plan'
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

  interface ToolOptions {
    label?: string
    phase?: string
    /** The named worktree to run the step in. */
    worktree?: string
    /** The step is safe to repeat if it is unknown whether it finished. */
    retrySafe?: boolean
    timeoutMs?: number
  }

  /** What Bash and a route give, whatever the exit code. `output` has both streams. */
  interface CommandResult {
    exitCode: number
    output: string
  }

  /** What Merge gives. If there are `conflicts`, the workspace is as it was. */
  interface MergeResult {
    merged: boolean
    files: string[]
    conflicts: string[]
  }

  /** The arguments and the result of each built-in tool. With `--dialect peri`, every result is text. */
  interface Tools {
    Read: [{ file_path: string; offset?: number; limit?: number }, string]
    Glob: [{ pattern: string; path?: string }, string[]]
    Grep: [GrepArguments, string[]]
    Edit: [{ file_path: string; old_string: string; new_string: string; replace_all?: boolean }, string]
    Write: [{ file_path: string; content: string }, string]
    Bash: [{ command: string; timeout?: number }, CommandResult]
    WebFetch: [{ url: string }, string]
    WebSearch: [{ query: string }, string]
    Skill: [{ skill: string; args?: string }, string]
    Merge: [{ worktree: string }, MergeResult]
  }

  interface GrepArguments {
    pattern: string
    path?: string
    glob?: string
    type?: string
    /** The default, `content`, gives `path:line:text` for each match. */
    output_mode?: 'content' | 'files_with_matches' | 'count'
    '-i'?: boolean
    '-C'?: number
    multiline?: boolean
    head_limit?: number
    offset?: number
  }

  /** What `tool()` rejects with. */
  interface ToolError extends Error {
    name: 'WorkflowToolError'
    code:
      | 'tool_not_found'
      | 'invalid_arguments'
      | 'tool_unavailable'
      | 'policy_denied'
      | 'tool_error'
      | 'protocol_error'
    tool: string
    details?: Json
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

/**
 * A step with no model: a built-in tool, an MCP tool (`mcp__SERVER__TOOL`) or a route.
 * It rejects with a {@link wfx.ToolError}.
 */
declare function tool<Name extends string>(
  name: Name,
  args?: Name extends keyof wfx.Tools ? wfx.Tools[Name][0] : object,
  options?: wfx.ToolOptions,
): Promise<Name extends keyof wfx.Tools ? wfx.Tools[Name][1] : wfx.Json>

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

/** The JSON value that the run was given, with the defaults of `meta.args`, or `undefined`. */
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
