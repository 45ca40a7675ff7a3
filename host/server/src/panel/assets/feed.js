// Supplies one run's data to the views, either from the server or from the JSON inside a report.
// The server computes the run's state. Streamed records only fill the log and signal when to fetch that state again.

import { RETRY_DELAY_MS, get, post, readEvents, resource, sleep } from './api.js'
import { redraw } from './dom.js'
import { logLine } from './log.js'

const IDLE_POLL_MS = 1500
const HIDDEN_POLL_MS = 250
const MIN_REFRESH_MS = 200
const MAX_REFRESH_MS = 10_000

/**
 * A value that changes whenever the run does.
 * @param {Summary} [run]
 */
const versionOf = (run) => `${run?.status} ${run?.updated_at}`

/**
 * @param {RunReport} report
 * @returns {Feed}
 */
export function reportFeed({ details, calls, workflow, log, audit }) {
  return {
    id: details.run_id,
    isServed: false,
    details,
    log: log.flatMap((entry) => logLine(entry) ?? []),
    call: (row) => ({ value: calls[row.seq] }),
    workflow: () => ({ value: workflow }),
    audit: () => ({ value: audit }),
    close() {},
  }
}

/**
 * Keeps a run's data current until it is closed.
 * @implements {Feed}
 */
export class LiveFeed {
  isServed = true
  /** @type {Details | undefined} */ details
  /** @type {Error | undefined} */ error
  /** @type {LogLine[]} */ log = []
  #closed = new AbortController()
  #lastLine = 0
  /**
   * The last journal line about each call. An open call is fetched again when its line changes.
   * @type {Map<number | undefined, number>}
   */
  #lastLineByCall = new Map()
  /** True when a record has arrived that `details` may not include. */
  #isStale = false
  /** The wait between two requests for details. It grows with the time that a request takes. */
  #refreshIntervalMs = 0
  /** @type {{ seq: number, read: (version: string) => Fetched<CallDetails> } | undefined} */
  #openCall
  #audit = resource(async () => (await post(`runs/${this.id}/replay`)).audit)
  workflow = resource(() => get(`runs/${this.id}/script`))

  /** @param {string} id */
  constructor(id) {
    this.id = id
    this.#follow()
  }

  /** @param {CallRow} row */
  call(row) {
    if (this.#openCall?.seq !== row.seq) {
      const path = `runs/${this.id}/calls/${encodeURIComponent(callReference(this, row))}`
      this.#openCall = { seq: row.seq, read: resource(() => get(path)) }
    }
    return this.#openCall.read(`${row.state} ${this.#lastLineByCall.get(row.seq)}`)
  }

  audit() {
    // An audit replays the whole run, so it is not repeated for each new record of a running run.
    if (this.details?.status === 'running') return this.#audit('running')
    return this.#audit(versionOf(this.details))
  }

  close() {
    this.#closed.abort()
  }

  async #follow() {
    while (!this.#closed.signal.aborted) {
      try {
        await this.#refresh()
        const outcome = await this.#stream()
        if (outcome === 'hidden') {
          while (document.hidden) await sleep(HIDDEN_POLL_MS)
          continue
        }
        if (this.#isStale) await this.#refresh()
        await this.#waitForChange()
      } catch (error) {
        this.error = /** @type {Error} */ (error)
        redraw()
        await sleep(RETRY_DELAY_MS)
      }
    }
  }

  /** Polls a run that is not running, because another process may answer or resume it. */
  async #waitForChange() {
    while (true) {
      await sleep(IDLE_POLL_MS)
      if (this.#closed.signal.aborted) return
      // The list of runs is the cheapest thing to poll, because it leaves out the result.
      const { runs } = await get(`runs?prefix=${this.id}&limit=1`)
      if (versionOf(runs[0]) !== versionOf(this.details)) return
    }
  }

  async #refresh() {
    const startedAt = performance.now()
    this.#isStale = false
    this.details = await get(`runs/${this.id}/details`)
    this.error = undefined
    const elapsed = performance.now() - startedAt
    this.#refreshIntervalMs = Math.min(Math.max(MIN_REFRESH_MS, 3 * elapsed), MAX_REFRESH_MS)
    redraw()
  }

  /**
   * Streams records and refreshes the details, until the run stops running or the tab is hidden. A hidden tab closes
   * its stream because the browser allows only six connections to a server, across all tabs.
   * @returns {Promise<'ended' | 'hidden'>}
   */
  async #stream() {
    const cancel = new AbortController()
    const signal = AbortSignal.any([cancel.signal, this.#closed.signal])
    const reading = readEvents(this.id, this.#lastLine, signal, (entry, line) => this.#onEntry(entry, line))
    const ended = reading.then(() => true)
    try {
      while (true) {
        const hasEnded = await Promise.race([ended, sleep(this.#refreshIntervalMs)])
        if (hasEnded) break
        if (document.hidden) return 'hidden'
        if (this.#isStale) await this.#refresh()
      }
      // A process that dies writes no record, so the status can have changed even though none arrived.
      if (this.details?.status === 'running') this.#isStale = true
      return 'ended'
    } finally {
      cancel.abort()
    }
  }

  /** @param {Entry} entry @param {number} line */
  #onEntry(entry, line) {
    this.#lastLine = line
    this.#lastLineByCall.set(entry.seq, line)
    const isNewer = entry.at > (this.details?.updated_at ?? 0)
    if (isNewer || this.details?.status === 'running') this.#isStale = true

    const logged = logLine(entry)
    if (!logged) return
    this.log.push(logged)
    redraw()
  }
}

/**
 * The text that identifies a call to the API. This is the call's number, unless a node of a JSON workflow has that
 * number as its id. The API would then pick that node, so the call's label is used.
 * @param {Feed} feed
 * @param {CallRow} call
 */
export function callReference(feed, call) {
  const number = String(call.seq)
  const isAmbiguous = feed.details?.nodes?.some((node) => node.id === number)
  if (isAmbiguous && call.label !== null) return call.label
  return number
}
