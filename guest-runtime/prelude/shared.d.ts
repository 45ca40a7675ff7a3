// Each file of the prelude is one function of an object that they share with Rust, and that no script can reach.

/** A place in a script, as a byte offset in the code that was compiled for it. */
interface Site {
  file: string
  offset: number
}

interface Problem {
  message: string
  site?: Site
  help?: string
}

/** A compiled file. It takes the exports of the files before it, and a child's own primitives. */
type Compiled = (exports: unknown[], primitives?: object) => () => Promise<unknown>

/** The parts of a JSON Schema that the guest reads. */
interface ArgsSchema {
  type?: string | string[]
  default?: unknown
  items?: ArgsSchema
  properties?: Record<string, ArgsSchema | undefined>
  required?: string[]
  additionalProperties?: unknown
  patternProperties?: unknown
}

interface Shared {
  // From src/native.rs.
  emitAgent(seq: number, prompt: string, keyed: string, label?: unknown, phase?: unknown, options?: string): void
  emitWorkflow(id: number, isPath: boolean, child: string): void
  emitSetTimer(id: number, ms: number): void
  emitClearTimer(id: number): void
  emitPhase(title: string): void
  emitLog(line: string): void
  emitWarning(warning: Problem): void
  emitSlotFailed(cause: Problem): void
  emitNotice(notice: Problem): void
  emitThrownResult(json: string): void
  tooManyItems(count: number, site: Site | undefined): never
  /** The name, such as `list.map`, that is at a site. */
  nameAt(site: Site | undefined): string | undefined
  /** The site of an `await` that is still suspended. */
  stuckAt(): Site
  collate(a: string, b: string, settings: number): number

  // From errors.js.
  /** Where the script is now. */
  here(): Site | undefined
  /** Gives an error advice, and a site other than where it was made. */
  annotate<E extends Error>(error: E, help: string | undefined, site?: Site): E
  describe(thrown: unknown): Problem
  /** Defines or replaces properties as built-in ones are: writable, and not enumerable. */
  define(target: object, properties: object): void

  // From console.js.
  format(...values: unknown[]): string

  // From args.js. `schema` is JSON.
  mainArgs(schema: string | undefined, given: unknown): unknown
  /** Throws if an arg is unknown or missing. */
  childArgs(schema: string | undefined, given: unknown): unknown

  // From primitives.js, for src/engine.rs and src/lib.rs.
  start(
    files: Compiled[],
    schema: string | undefined,
    args: unknown,
    total: number | undefined,
    peri: boolean,
    maxItems: number,
  ): void
  answer(seq: number, json: string, outputTokens: number): void
  rejectCall(seq: number, message: string): void
  fireTimer(id: number): void
  startChild(id: number, files: Compiled[], schema: string | undefined): void
  rejectChild(id: number, message: string): void
  trackRejection(promise: Promise<unknown>, reason: unknown, handled: boolean): void
  /** The result as JSON, or what went wrong, if the run has ended. */
  endTurn(): string | Problem | undefined
}

interface Frame {
  getFileName(): string | null
  getFunctionName(): string | null
  getLineNumber(): number
  /** An offset, since quickjs/quickjs.patch makes it one. */
  getColumnNumber(): number
}
