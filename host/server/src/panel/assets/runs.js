// The list of runs.

import { get, pause } from './api.js'
import { h, redraw } from './dom.js'
import { compact, dateAndTime, duration, inAndOut, presentOf, tokensOf, whole } from './format.js'
import { linkTo } from './route.js'
import { badge, hint } from './widgets.js'

/** Keeps one page of the list current. */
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
      const began = performance.now()
      try {
        this.page = await get(this.before ? `runs?before=${this.before}` : 'runs')
        this.error = undefined
      } catch (error) {
        this.error = /** @type {Error} */ (error)
      }
      redraw()
      await pause(this.error ? 1000 : Math.max(2000, 3 * (performance.now() - began)))
    }
  }
}

/**
 * @param {RunPage} page
 * @param {string} [before]
 */
export function runsView({ runs, next }, before) {
  const heads = [
    ['Run', ''],
    ['Status', ''],
    ['Calls', 'number wide'],
    ['Tokens in', 'number wide'],
    ['Tokens out', 'number wide'],
    ['Took', 'number'],
    ['Started', 'number wide'],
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
        heads.map(([name, kind]) => h('th', { class: kind }, name)),
      ),
    ),
    h('tbody', {}, runs.map(runRow)),
  )
  const none = h(
    'div.blank',
    {},
    h('h2', {}, 'No runs yet'),
    h('p', {}, 'Choose New run, or start one with ', h('code', {}, 'wfx exec FILE'), '.'),
  )
  return h(
    'main',
    { key: 'runs' },
    h('h1', {}, 'Runs'),
    h('div.card', {}, runs.length > 0 ? table : none),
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
      'td.number.wide',
      {},
      whole(run.calls.total),
      run.calls.failed > 0 && h('div', {}, hint(`${whole(run.calls.failed)} failed`)),
    ),
    h('td.number.wide', { title: inAndOut(run.usage) }, compact(run.usage.input_tokens)),
    h('td.number.wide', { title: inAndOut(run.usage) }, compact(run.usage.output_tokens)),
    h(
      'td.number',
      {},
      duration(presentOf(run, true) - run.started_at),
      h('div.hint.narrow', {}, `${compact(tokensOf(run.usage))} tokens`),
    ),
    h('td.number.wide', {}, hint(dateAndTime(run.started_at))),
  )
}
