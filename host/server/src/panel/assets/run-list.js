// Supplies the list of runs to its view, and finds out which of them are damaged.

import { RETRY_DELAY_MS, get, sleep, wakeSleepers } from './api.js'
import { redraw } from './dom.js'
import { versionOf } from './feed.js'

const MIN_POLL_MS = 2000

/** @param {Route} route */
export function listQuery({ q, status, before }) {
  const given = Object.entries({ q: q?.trim(), status, before }).filter(([, value]) => value)
  return String(new URLSearchParams(/** @type {string[][]} */ (given)))
}

/** Polls one page of the list until it is closed. */
export class RunList {
  /** @type {RunPage | undefined} */ page
  /** The query that `page` answers. */
  pageQuery = ''
  /** @type {Error | undefined} */ error
  /**
   * What is wrong with the files of each run that has been checked, and the version that was checked.
   * @type {Map<string, { version: string, damage: string | null }>}
   */
  checked = new Map()
  #query
  #isOpen = true
  #isChecking = false

  /** @param {Route} route */
  constructor(route) {
    this.#query = listQuery(route)
    this.#poll()
  }

  /**
   * Follows a change of page or filter. The old page stays on show until the new one has come.
   * @param {Route} route
   */
  follow(route) {
    if (listQuery(route) === this.#query) return
    this.#query = listQuery(route)
    wakeSleepers()
  }

  close() {
    this.#isOpen = false
  }

  async #poll() {
    while (this.#isOpen) {
      const query = this.#query
      const startedAt = performance.now()
      try {
        this.page = await get(`runs?${query}`)
        this.pageQuery = query
        this.error = undefined
        this.#checkFiles()
      } catch (error) {
        this.error = /** @type {Error} */ (error)
      }
      redraw()
      // A slow server is polled less often.
      const interval = Math.max(MIN_POLL_MS, 3 * (performance.now() - startedAt))
      if (query === this.#query) await sleep(this.error ? RETRY_DELAY_MS : interval)
    }
  }

  /** The list comes from stored summaries, which is quick and proves nothing. This reads each run afterwards. */
  async #checkFiles() {
    if (this.#isChecking) return
    this.#isChecking = true
    const isUnchecked = (/** @type {Summary} */ run) =>
      run.status !== 'running' && this.checked.get(run.run_id)?.version !== versionOf(run)
    for (const run of this.page?.runs.filter(isUnchecked) ?? []) {
      if (!this.#isOpen) break
      // After an error the run stays unchecked, and the next poll tries again.
      const result = await get(`runs/${run.run_id}/damage`).catch(() => undefined)
      if (result) this.checked.set(run.run_id, { version: versionOf(run), damage: result.damage })
      if (result?.damage) redraw()
    }
    this.#isChecking = false
  }
}
