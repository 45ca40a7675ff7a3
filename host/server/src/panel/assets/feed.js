// Supplies one run's data to the views, either from the server or from the JSON inside a report.
// The server computes the run's state. Streamed records only fill the log and signal when to fetch that state again.

import { RETRY_DELAY_MS, get, getText, post, readEvents, resource, sleep } from './api.js'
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
export const versionOf = (run) => `${run?.status} ${run?.updated_at}`

/**
 * @param {RunReport} report
 * @returns {Feed}
 */
export function reportFeed({ details, calls, workflow, log, audit, changes }) {
  return {
    id: details.run_id,
    isServed: false,
    details,
    log: log.flatMap((entry) => logLine(entry) ?? []),
    call: (row) => ({ value: calls[row.seq] }),
    workflow: () => ({ value: workflow }),
    audit: () => ({ value: audit }),
    auditAgain() {},
    damage: () => ({}),
    changes: () => ({ value: changes?.list }),
    patch(call) {
      const patch = call ? changes?.patch_by_call[call.seq] : changes?.patch
      return typeof patch === 'string' ? { value: { patch } } : { error: 'This diff does not fit in a report.' }
    },
    findCalls: (text) => ({
      value: calls.filter((call) => call.prompt.toLowerCase().includes(text)).map((call) => call.seq),
    }),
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
   * How many records and messages there have been about each call. An open call is fetched again when that changes.
   * @type {Map<number | undefined, number>}
   */
  #newsByCall = new Map()
  /** True when a record has arrived that `details` may not include. */
  #isStale = false
  /** The wait between two requests for details. It grows with the time that a request takes. */
  #refreshIntervalMs = 0
  /** @type {{ seq: number, read: (version: string) => Fetched<CallDetails> } | undefined} */
  #openCall
  #audit = resource(async () => (await post(`runs/${this.id}/replay`)).audit)
  #auditsAsked = 0
  #damage = resource(() => get(`runs/${this.id}/damage`))
  #changes = resource(() => get(`runs/${this.id}/changes`))
  /**
   * The patch of each call that has been opened, and of the whole run under the empty name.
   * @type {Map<string, (version: string) => Fetched<{ patch: string }>>}
   */
  #patches = new Map()
  #found = resource((version) =>
    get(`runs/${this.id}/calls?${new URLSearchParams({ q: version.replace(/^\d+ /, '') })}`),
  )
  workflow = resource(() => get(`runs/${this.id}/script`))

  /** @param {string} id */
  constructor(id) {
    this.id = id
    this.#follow()
  }

  /** @param {CallRow} row */
  call(row) {
    if (this.#openCall?.seq !== row.seq) {
      const path = callPath(this, row)
      this.#openCall = { seq: row.seq, read: resource(() => get(path)) }
    }
    return this.#openCall.read(`${row.state} ${this.#newsByCall.get(row.seq)}`)
  }

  audit() {
    // An audit replays the whole run, so it is not repeated for each new record of a running run.
    const version = `${this.#auditsAsked} ${this.#versionAtRest()}`
    const audit = this.#audit(version)
    // An old verdict is never shown, since the files may have changed since.
    return audit.version === version ? audit : {}
  }

  auditAgain() {
    this.#auditsAsked++
  }

  damage() {
    return this.details?.status === 'running' ? {} : this.#damage(`${this.#auditsAsked} ${this.#versionAtRest()}`)
  }

  changes() {
    return this.#changes(versionOf(this.details))
  }

  /** @param {CallRow} [call] */
  patch(call) {
    const query = call ? `?${new URLSearchParams({ call: callReference(this, call) })}` : ''
    const load =
      this.#patches.get(query) ?? resource(async () => ({ patch: await getText(`runs/${this.id}/patch${query}`) }))
    this.#patches.set(query, load)
    return load(call ? `${call.state} ${call.tries}` : versionOf(this.details))
  }

  /** @param {string} text */
  findCalls(text) {
    const found = this.#found(`${this.details?.call_list.length} ${text}`)
    return found.version?.replace(/^\d+ /, '') === text ? found : {}
  }

  #versionAtRest() {
    return this.details?.status === 'running' ? 'running' : versionOf(this.details)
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
      const hasForked = runs[0]?.continued_as !== this.details?.continued_as
      if (hasForked || versionOf(runs[0]) !== versionOf(this.details)) return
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

  /** @param {Entry} entry @param {number} [line] */
  #onEntry(entry, line) {
    this.#lastLine = line ?? this.#lastLine
    this.#newsByCall.set(entry.seq, (this.#newsByCall.get(entry.seq) ?? 0) + 1)
    const isNewer = entry.at > (this.details?.updated_at ?? 0)
    if (isNewer || this.details?.status === 'running') this.#isStale = true

    const logged = logLine(entry)
    if (!logged) return
    this.log.push(logged)
    redraw()
  }
}

/** @param {Feed} feed @param {CallRow} call */
export const callPath = (feed, call) => `runs/${feed.id}/calls/${encodeURIComponent(callReference(feed, call))}`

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
