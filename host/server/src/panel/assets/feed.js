// Keeps one run's details current. The server folds the records; here they only make the log and say when to ask again.

import { get, pause, post, readEvents, resource } from './api.js'
import { redraw } from './dom.js'
import { logLine } from './log.js'

/** @param {Summary} [run] */
const versionOf = (run) => `${run?.status} ${run?.updated_at}`

/**
 * @param {RunReport} report
 * @returns {Feed}
 */
export function feedOfReport({ details, calls, workflow, log, audit }) {
  return {
    id: details.run_id,
    served: false,
    details,
    log: log.flatMap((entry) => logLine(entry) ?? []),
    call: (row) => ({ value: calls[row.seq] }),
    workflow: () => ({ value: workflow }),
    audit: () => ({ value: audit }),
    close() {},
  }
}

/** @implements {Feed} */
export class LiveFeed {
  served = true
  /** @type {Details | undefined} */ details
  /** @type {Error | undefined} */ error
  /** @type {LogLine[]} */ log = []
  #closed = new AbortController()
  #line = 0
  /** The last line about each call. @type {Map<number | undefined, number>} */
  #lines = new Map()
  #isStale = false
  /** The wait between two requests for details, which grows with what one costs. */
  #pace = 0
  /** @type {{ seq: number, read: (version: string) => Fetched<CallDetails> } | undefined} */
  #call
  #audit = resource(async () => (await post(`runs/${this.id}/replay`)).audit)
  workflow = resource(() => get(`runs/${this.id}/script`))

  /** @param {string} id */
  constructor(id) {
    this.id = id
    this.#follow()
  }

  /** @param {CallRow} row */
  call(row) {
    if (this.#call?.seq !== row.seq) {
      const path = `runs/${this.id}/calls/${encodeURIComponent(nameOfCall(this, row))}`
      this.#call = { seq: row.seq, read: resource(() => get(path)) }
    }
    return this.#call.read(`${row.state} ${this.#lines.get(row.seq)}`)
  }

  audit() {
    return this.#audit(this.details?.status === 'running' || versionOf(this.details))
  }

  close() {
    this.#closed.abort()
  }

  async #follow() {
    while (!this.#closed.signal.aborted) {
      try {
        await this.#refresh()
        if (!(await this.#listen())) {
          while (document.hidden) await pause(250)
          continue
        }
        if (this.#isStale) await this.#refresh()
        // Another process may answer or resume it.
        do await pause(1500)
        while (!this.#closed.signal.aborted && versionOf(await this.#summary()) === versionOf(this.details))
      } catch (error) {
        this.error = /** @type {Error} */ (error)
        redraw()
        await pause(1000)
      }
    }
  }

  /** The list's, since it leaves the result out. */
  async #summary() {
    return (await get(`runs?prefix=${this.id}&limit=1`)).runs[0]
  }

  async #refresh() {
    const began = performance.now()
    this.#isStale = false
    this.details = await get(`runs/${this.id}/details`)
    this.error = undefined
    this.#pace = Math.min(Math.max(200, 3 * (performance.now() - began)), 10_000)
    redraw()
  }

  /** True once the run rests. A hidden tab gives up its stream sooner, since all tabs share six connections. */
  async #listen() {
    const over = new AbortController()
    const signal = AbortSignal.any([over.signal, this.#closed.signal])
    const reading = readEvents(this.id, this.#line, signal, (entry, line) => this.#receive(entry, line))
    const rested = reading.then(() => true)
    try {
      while (!(await Promise.race([rested, pause(this.#pace)]))) {
        if (document.hidden) return false
        if (this.#isStale) await this.#refresh()
      }
      // A process that dies leaves no record.
      this.#isStale ||= this.details?.status === 'running'
      return true
    } finally {
      over.abort()
    }
  }

  /** @param {Entry} entry @param {number} line */
  #receive(entry, line) {
    this.#line = line
    this.#lines.set(entry.seq, line)
    this.#isStale ||= this.details?.status === 'running' || entry.at > (this.details?.updated_at ?? 0)
    const logged = logLine(entry)
    if (!logged) return
    this.log.push(logged)
    redraw()
  }
}

/**
 * How the API is told of a call. In a JSON workflow a number could be another node's id.
 * @param {Feed} feed
 * @param {CallRow} call
 */
export function nameOfCall(feed, call) {
  const number = String(call.seq)
  return feed.details?.nodes?.some((node) => node.id === number) ? (call.label ?? number) : number
}
