// The list of runs.

import { RETRY_DELAY_MS, get, sleep } from './api.js'
import { h, redraw } from './dom.js'
import {
  currentTime,
  formatCompact,
  formatDateTime,
  formatDollars,
  formatDuration,
  formatInteger,
  formatUsage,
  totalTokens,
} from './format.js'
import { linkTo } from './route.js'
import { badge, hint } from './widgets.js'

const MIN_POLL_MS = 2000

/** Polls one page of the list until it is closed. */
export class RunList {
  /** @type {RunPage | undefined} */ page
  /** @type {Error | undefined} */ error
  #isOpen = true

  /** @param {string} [before] */
  constructor(before) {
    this.before = before
    this.#poll()
  }

  close() {
    this.#isOpen = false
  }

  async #poll() {
    while (this.#isOpen) {
      const startedAt = performance.now()
      try {
        this.page = await get(this.before ? `runs?before=${this.before}` : 'runs')
        this.error = undefined
      } catch (error) {
        this.error = /** @type {Error} */ (error)
      }
      redraw()
      // A slow server is polled less often.
      const interval = Math.max(MIN_POLL_MS, 3 * (performance.now() - startedAt))
      await sleep(this.error ? RETRY_DELAY_MS : interval)
    }
  }
}

/**
 * @param {RunPage} page
 * @param {string} [before]
 */
export function runsView({ runs, next }, before) {
  const columns = [
    ['Run', ''],
    ['Status', ''],
    ['Calls', 'number wide-only'],
    ['Tokens in', 'number wide-only'],
    ['Tokens out', 'number wide-only'],
    ['Cost', 'number wide-only'],
    ['Took', 'number'],
    ['Started', 'number wide-only'],
  ]
  const table = h(
    'table.runs',
    {},
    h(
      'thead',
      {},
      h(
        'tr',
        {},
        columns.map(([name, className]) => h('th', { class: className }, name)),
      ),
    ),
    h('tbody', {}, runs.map(runRow)),
  )
  const placeholder = h(
    'div.placeholder',
    {},
    h('h2', {}, 'No runs yet'),
    h('p', {}, 'Choose New run, or start one with ', h('code', {}, 'wfx exec FILE'), '.'),
  )
  return h(
    'main',
    { key: 'runs' },
    h('h1', {}, 'Runs'),
    h('div.card', {}, runs.length > 0 ? table : placeholder),
    h(
      'nav.buttons',
      { 'aria-label': 'Pages' },
      before && h('a.button', { href: linkTo({}) }, 'Newest'),
      next && h('a.button', { href: linkTo({ before: next }) }, 'Older'),
    ),
  )
}

/** @param {Summary} run */
function runRow(run) {
  const parent = run.forked_from
  return h(
    'tr',
    { key: run.run_id },
    h(
      'td',
      {},
      h('a.name', { href: linkTo({ run: run.run_id }) }, run.name),
      h('div.hint.name', {}, run.simulated && 'simulated · ', h('code', {}, run.run_id)),
      parent &&
        h('div.hint.name', {}, 'forked from ', h('a', { href: linkTo({ run: parent }) }, h('code', {}, parent))),
    ),
    h('td', {}, badge(run.status)),
    h(
      'td.number.wide-only',
      {},
      formatInteger(run.calls.total),
      run.calls.failed > 0 && h('div', {}, hint(`${formatInteger(run.calls.failed)} failed`)),
    ),
    h('td.number.wide-only', { title: formatUsage(run.usage) }, formatCompact(run.usage.input_tokens)),
    h('td.number.wide-only', { title: formatUsage(run.usage) }, formatCompact(run.usage.output_tokens)),
    h('td.number.wide-only', {}, formatDollars(run.cost.spent)),
    h(
      'td.number',
      {},
      formatDuration(currentTime(run, true) - run.started_at),
      h('div.hint.narrow-only', {}, `${formatCompact(totalTokens(run.usage))} tokens`),
    ),
    h('td.number.wide-only', {}, hint(formatDateTime(run.started_at))),
  )
}
