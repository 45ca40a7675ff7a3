// The workflow primitives and timers, and the state of the run that they share.

;(/** @type {Shared} */ shared) => {
  // A script may replace any built-in, so keep the ones that keys and results depend on.
  const { parse, stringify } = JSON
  const { assign, create, freeze, hasOwn, keys } = Object
  const { from, isArray } = Array
  const { Promise, Error, TypeError } = globalThis
  const all = Promise.all.bind(Promise)
  const { annotate, describe, here } = shared

  /** Options that do not change what an agent is asked. */
  const UNKEYED = new Set(['label', 'phase', 'retrySafe', 'retries', 'timeoutMs', 'sharedHeadLength'])
  const OPTIONS = [...UNKEYED, 'schema', 'agentType', 'model', 'effort', 'isolation', 'maxTokens', 'session', 'role']
  OPTIONS.push('allowedTools', 'tools', 'disallowedTools', 'bashCommandClamp', 'permissionMode', 'worktree')
  const TOOL_OPTIONS = ['label', 'phase', 'retrySafe', 'timeoutMs', 'worktree']
  const NO_OPTIONS = create(null)
  /** The options that need no warning, because they are known or have had one already. */
  const seenOptions = new Set(OPTIONS)
  const seenToolOptions = new Set(TOOL_OPTIONS)

  /** @typedef {{ resolve(value: unknown): void, reject(error: Error): void, site?: Site }} Awaited */
  /** @type {Map<number, Awaited & { tool?: string }>} */
  const calls = new Map()
  /** @type {Map<number, Awaited & { args: unknown, phase?: string }>} */
  const children = new Map()
  /** @type {Map<number, () => void>} */
  const timers = new Map()
  /** @type {Map<Promise<unknown>, unknown>} */
  const unhandled = new Map()
  /**
   * For each pipeline() in the source that dropped any, how many items each stage ended by returning `null`.
   * @type {Map<string, { site?: Site, byStage: number[] }>}
   */
  const dropped = new Map()

  /** How many calls and slots have failed. */
  let failures = 0
  let nextCall = 0
  let nextChild = 0
  let nextTimer = 0
  let spent = 0
  let maxItems = 0
  let passNullOn = false
  /** @type {string | Problem | undefined} */
  let ending

  /** @param {unknown} value */
  function kindOf(value) {
    if (value == null) return `${value}`
    if (value instanceof Promise) return 'a promise'
    return isArray(value) ? 'an array' : typeof value === 'object' ? 'an object' : `a ${typeof value}`
  }

  /** @param {string} message @param {string} [help] */
  const usageError = (message, help) => annotate(new TypeError(message), help)

  /** Replaces lone surrogates with U+FFFD. They are the only ones that `stringify` escapes. @param {string} json */
  const wellFormed = (json) =>
    json.includes('\\ud') ? json.replace(/\\(?:\\|ud[89a-f]..)/g, (it) => (it.length > 2 ? '\ufffd' : it)) : json

  /** @param {string} primitive @param {string} name @param {string[]} options @param {Set<string>} warned */
  function warnOfOption(primitive, name, options, warned) {
    warned.add(name)
    const like = options.find((option) => option.toLowerCase() === name.toLowerCase().replace(/[-_]/g, ''))
    const help = like ? `did you mean \`${like}\`?` : `the options are ${options.join(', ')}`
    shared.emitWarning({ message: `${primitive} ignores the unknown option \`${name}\``, site: here(), help })
  }

  /** @param {unknown} title A label or a phase. */
  const titleText = (title) => (typeof title === 'string' ? title : title == null ? undefined : shared.format(title))

  /** The JSON that a call's key is made from. @param {string} prompt @param {Record<string, unknown>} options */
  function keyedJson(prompt, options) {
    const given = /** @type {Record<string, unknown>} */ ({ prompt, ...options })
    const sorted = create(null)
    for (const name of keys(given).sort()) if (!UNKEYED.has(name)) sorted[name] = given[name]
    return stringify(sorted)
  }

  /**
   * Sends a call of `agent()` or `tool()` to the host, and keeps `awaited` until its outcome arrives.
   * @param {string} prompt @param {string} keyed @param {unknown} label @param {unknown} phase
   * @param {string | undefined} currentPhase @param {string | undefined} optionsJson
   * @param {Awaited & { tool?: string }} awaited
   */
  function emitCall(prompt, keyed, label, phase, currentPhase, optionsJson, awaited) {
    const options = optionsJson === '{}' ? undefined : optionsJson
    shared.emitAgent(nextCall, prompt, keyed, titleText(label), titleText(phase) ?? currentPhase, options)
    calls.set(nextCall++, awaited)
  }

  /**
   * Issues one call of `agent()`.
   * @param {unknown} prompt @param {any} given @param {string | undefined} currentPhase
   * @param {Awaited['resolve']} resolve @param {Awaited['reject']} reject
   */
  function issueAgent(prompt, given, currentPhase, resolve, reject) {
    if (typeof prompt !== 'string') {
      const help = prompt instanceof Promise ? 'put `await` before it' : 'write agent(prompt, { …options })'
      throw usageError(`the prompt of agent() must be a string, not ${kindOf(prompt)}`, help)
    }
    // A number is allowed here, because `prompts.map(agent)` passes the index as the options.
    if (typeof given === 'string' || isArray(given)) {
      throw usageError(
        `the options of agent() must be an object, not ${kindOf(given)}`,
        "write agent(prompt, { label: '…' })",
      )
    }
    const { label, phase, ...options } = given ?? NO_OPTIONS
    const names = keys(options)
    let keyed, json, site
    if (names.length) {
      for (const name of names) {
        if (!seenOptions.has(name) && options[name] !== undefined) warnOfOption('agent()', name, OPTIONS, seenOptions)
      }
      keyed = keyedJson(prompt, options)
      json = wellFormed(stringify(options))
      // Finding the site takes microseconds, and the host only ever rejects a call for its options.
      site = here()
    } else {
      keyed = `{"prompt":${stringify(prompt)}}`
    }
    emitCall(prompt, keyed, label, phase, currentPhase, json, { resolve, reject, site })
  }

  /**
   * @param {unknown} tool @param {{ code: string, message: string, details?: unknown }} cause @param {Site} [site]
   */
  function toolError(tool, { code, message, details }, site) {
    const error = new Error(message)
    shared.define(error, { name: 'WorkflowToolError' })
    return annotate(assign(error, { code, tool, details }), undefined, site)
  }

  /**
   * Issues one call of `tool()`.
   * @param {unknown} name @param {unknown} args @param {any} given @param {string | undefined} currentPhase
   * @param {Awaited['resolve']} resolve @param {Awaited['reject']} reject
   */
  function issueTool(name, args = NO_OPTIONS, given, currentPhase, resolve, reject) {
    /** @param {string} message */
    const invalid = (message) => toolError(name, { code: 'invalid_arguments', message })
    if (typeof name !== 'string') throw invalid(`tool() takes the name of a tool first, not ${kindOf(name)}`)
    if (kindOf(args) !== 'an object') throw invalid(`the arguments of tool() must be an object, not ${kindOf(args)}`)
    if (typeof given === 'string' || isArray(given)) {
      throw invalid(`the options of tool() must be an object, not ${kindOf(given)}`)
    }
    const { label, phase, ...options } = given ?? NO_OPTIONS
    for (const option of keys(options)) {
      if (!seenToolOptions.has(option) && options[option] !== undefined) {
        warnOfOption('tool()', option, TOOL_OPTIONS, seenToolOptions)
      }
    }
    const prompt = `${name} ${wellFormed(stringify(args))}`
    const keyed = wellFormed(stringify([name, { worktree: options.worktree }]))
    const json = wellFormed(stringify(options))
    emitCall(prompt, keyed, label, phase, currentPhase, json, { resolve, reject, site: here(), tool: name })
  }

  /**
   * The primitives that differ between scripts: each has its own phase, and only the main one may start children.
   * @param {unknown} args @param {string | undefined} current @param {boolean} isChild
   */
  const scope = (args, current, isChild) => ({
    args,

    /** @param {unknown} title */
    phase(title) {
      current = shared.format(title)
      shared.emitPhase(current)
    },

    /** @param {unknown} prompt @param {unknown} [options] */
    agent: (prompt, options) =>
      new Promise((resolve, reject) => issueAgent(prompt, options, current, resolve, reject)),

    /** @param {unknown} name @param {unknown} [args] @param {unknown} [options] */
    tool: (name, args, options) =>
      new Promise((resolve, reject) => issueTool(name, args, options, current, resolve, reject)),

    /** @param {any} child @param {unknown} [args] */
    workflow: (child, args) =>
      new Promise((resolve, reject) => {
        if (isChild) throw annotate(new Error('a child workflow cannot call workflow()'), 'call it from the parent')
        const path = child?.scriptPath
        const target = path ?? child?.name ?? child
        if (typeof target !== 'string') throw usageError('workflow() takes a name or { scriptPath }')
        shared.emitWorkflow(nextChild, path != null, target)
        children.set(nextChild++, { resolve, reject, site: here(), args, phase: current })
      }),
  })

  /** @param {string} primitive @param {unknown} items @param {string} what @returns {any[]} */
  function listOf(primitive, items, what) {
    if (!isArray(items)) throw usageError(`${primitive} takes an array of ${what}, not ${kindOf(items)}`)
    if (items.length > maxItems) shared.tooManyItems(items.length, here())
    return from(items)
  }

  /** @param {string} primitive @param {unknown[]} list @param {string} what @param {string} help */
  function requireFunctions(primitive, list, what, help) {
    const index = list.findIndex((it) => typeof it !== 'function')
    if (index < 0) return
    throw usageError(`${primitive} takes functions, but ${what} ${index} is ${kindOf(list[index])}; ${help}`)
  }

  /** @param {string} slot @param {unknown} thrown */
  function failSlot(slot, thrown) {
    failures++
    const cause = describe(thrown)
    shared.emitSlotFailed({ ...cause, message: `${slot} threw ${cause.message}` })
    return null
  }

  /** @param {unknown} thunks */
  async function parallel(thunks) {
    const list = listOf('parallel()', thunks, 'functions')
    requireFunctions('parallel()', list, 'element', 'write `() => agent(…)`, not `agent(…)`')
    /** @param {() => unknown} thunk @param {number} index */
    async function run(thunk, index) {
      try {
        return await thunk()
      } catch (thrown) {
        return failSlot(`parallel() slot ${index}`, thrown)
      }
    }
    return all(list.map(run))
  }

  /** @param {Site | undefined} site @param {number} stage */
  function countDropped(site, stage) {
    const key = `${site?.file}:${site?.offset}`
    const { byStage } = dropped.get(key) ?? { byStage: [] }
    byStage[stage] = (byStage[stage] ?? 0) + 1
    dropped.set(key, { site, byStage })
  }

  function reportDropped() {
    for (const { site, byStage } of dropped.values()) {
      const counts = byStage.flatMap((count, stage) => `${count} item${count === 1 ? '' : 's'} at stage ${stage + 1}`)
      const message = `pipeline() dropped ${counts.join(' and ')}, because a stage that returns null ends its item`
      shared.emitNotice({ message, site })
    }
  }

  /** @param {unknown} items @param {any[]} given */
  async function pipeline(items, ...given) {
    const list = listOf('pipeline()', items, 'items')
    const stages = given.length === 1 && isArray(given[0]) ? from(given[0]) : given
    requireFunctions('pipeline()', stages, 'stage', 'write `(previous, item) => agent(…)`')
    const site = stages.length > 1 ? here() : undefined
    // A failure explains one dropped item, of those whose stage was running at the time.
    let explained = failures
    /** @param {unknown} item @param {number} index */
    async function run(item, index) {
      let value = item
      try {
        for (let number = 0; number < stages.length; number++) {
          const stage = stages[number]
          const failuresBefore = failures
          value = await stage(value, item, index)
          if (value !== null || passNullOn) continue
          if (failures > failuresBefore && failures > explained) explained++
          else if (number < stages.length - 1) countDropped(site, number)
          break
        }
        return value
      } catch (thrown) {
        return failSlot(`pipeline() item ${index}`, thrown)
      }
    }
    return all(list.map(run))
  }

  /**
   * Handles count from 1, because scripts test them for truth.
   * @param {unknown} callback @param {any} delay @param {unknown[]} extra
   */
  function setTimeout(callback, delay, ...extra) {
    if (typeof callback !== 'function') throw usageError(`setTimeout() takes a function, not ${kindOf(callback)}`)
    const ms = delay * 1
    shared.emitSetTimer(nextTimer, ms >= 1 && ms < 2 ** 31 ? ms | 0 : 1)
    timers.set(nextTimer, () => callback(...extra))
    return ++nextTimer
  }

  /** @param {unknown} handle */
  function clearTimeout(handle) {
    const id = typeof handle === 'number' || typeof handle === 'string' ? +handle - 1 : -1
    if (timers.delete(id)) shared.emitClearTimer(id)
  }

  /** @template T @param {Map<number, T>} awaited @param {number} id */
  function take(awaited, id) {
    const taken = /** @type {T} */ (awaited.get(id))
    awaited.delete(id)
    return taken
  }

  /** @param {Awaited} awaited @param {string} message */
  const reject = ({ reject, site }, message) => reject(annotate(new Error(message), undefined, site))

  /**
   * The function that runs the files that a script imports, and then the script.
   * @param {Compiled[]} files @param {object} [primitives] @returns {() => Promise<unknown>}
   */
  function link(files, primitives) {
    /** @type {unknown[]} */
    const exports = []
    const last = files.length - 1
    const script = files[last](exports, primitives)
    if (last === 0) return script
    return async () => {
      for (let index = 0; index < last; index++) {
        const body = files[index](exports, primitives)
        exports[index] = freeze(/** @type {[object]} */ (await body())[0])
      }
      return script()
    }
  }

  /** The ending of a script that threw. The error's `result`, if it has one, is the run's. @param {any} thrown */
  function failure(thrown) {
    const problem = describe(thrown)
    try {
      const json = kindOf(thrown) === 'an object' && hasOwn(thrown, 'result') && stringify(thrown.result)
      if (json) shared.emitThrownResult(json)
    } catch (error) {
      problem.help = `its \`result\` cannot be written as JSON: ${describe(error).message}`
    }
    return problem
  }

  /** @param {() => Promise<unknown>} body */
  async function finish(body) {
    let result
    try {
      result = await body()
    } catch (thrown) {
      ending = failure(thrown)
      return
    }
    try {
      ending = stringify(result) ?? 'null'
    } catch (thrown) {
      ending = { message: `the result cannot be written as JSON: ${describe(thrown).message}` }
    }
  }

  /** @type {number | null} */
  let total = null
  const budget = Object.freeze({
    get total() {
      return total
    },
    spent: () => spent,
    remaining: () => (total === null ? Infinity : total > spent ? total - spent : 0),
  })
  shared.define(globalThis, {
    ...scope(undefined, undefined, false),
    parallel,
    pipeline,
    budget,
    setTimeout,
    clearTimeout,
  })

  shared.start = (files, schema, args, budgetTotal, peri, itemLimit) => {
    total = budgetTotal ?? null
    passNullOn = peri
    maxItems = itemLimit
    Reflect.set(globalThis, 'args', shared.mainArgs(schema, args))
    finish(link(files))
  }

  shared.answer = (seq, json, outputTokens) => {
    spent += outputTokens
    if (json === 'null') failures++
    take(calls, seq).resolve(parse(json))
  }

  shared.rejectCall = (seq, message) => {
    failures++
    const call = take(calls, seq)
    if (call.tool === undefined) reject(call, message)
    else call.reject(toolError(call.tool, parse(message), call.site))
  }

  shared.rejectChild = (id, message) => reject(take(children, id), message)

  shared.startChild = (id, files, schema) => {
    const child = take(children, id)
    let args
    try {
      args = shared.childArgs(schema, child.args)
    } catch (error) {
      return child.reject(annotate(/** @type {Error} */ (error), undefined, child.site))
    }
    child.resolve(link(files, scope(args, child.phase, true))())
  }

  shared.fireTimer = (id) => void take(timers, id)()

  shared.trackRejection = (promise, reason, handled) => {
    if (handled) unhandled.delete(promise)
    else unhandled.set(promise, reason)
  }

  shared.endTurn = () => {
    if (unhandled.size && typeof ending !== 'object') {
      const [reason] = unhandled.values()
      const { message, site, help = 'await the promise, or give it a .catch()' } = describe(reason)
      return { message: `unhandled rejection: ${message}`, site, help }
    }
    if (ending !== undefined && dropped.size) reportDropped()
    if (ending !== undefined || calls.size || children.size || timers.size) return ending
    return {
      message: 'the script awaits a promise that nothing can settle',
      site: shared.stuckAt(),
      help: 'no call, timer or child workflow is pending; look for a promise that is never resolved',
    }
  }
}
