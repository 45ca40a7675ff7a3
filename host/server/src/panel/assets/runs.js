// The list of runs, with its search and its filter. The list is one stop for the Tab key, and the arrow keys move in it.

import { h, memoize, redraw } from './dom.js'
import { openDeleteDialog } from './edit.js'
import { select } from './fields.js'
import {
  currentTime,
  formatBytes,
  formatCompact,
  formatDateTime,
  formatDollars,
  formatDuration,
  formatInteger,
  formatUntil,
  formatUsage,
  humanize,
  runTime,
  totalTokens,
} from './format.js'
import { indexAfterKey } from './list.js'
import { quotasView } from './quotas.js'
import { STATUSES, linkTo, replaceRoute } from './route.js'
import { listQuery } from './run-list.js'
import { badge, button, hint, icon } from './widgets.js'
import { ownWords } from './wording.js'

const PAGE_ROWS = 10
const COLUMNS = [
  ['Run', ''],
  ['Status', ''],
  ['Calls', 'number wide-only'],
  ['Tokens', 'number wide-only'],
  ['Spent', 'number wide-only'],
  ['Size', 'number wide-only size'],
  ['Took', 'number wide-only'],
  ['Started', 'number wide-only'],
]

/**
 * Where the user was in each list, by its query: the run that had the focus, and how far the page was scrolled.
 * @type {Map<string, { run: string, scrollY: number }>}
 */
const places = new Map()
/** The query whose place has been restored. @type {(list: import('./run-list.js').RunList) => { query?: string }} */
const restoredOf = memoize(() => ({}))

export const forgetPlaces = () => places.clear()

/**
 * @param {import('./run-list.js').RunList} list
 * @param {RunPage} page
 * @param {Route} route
 * @param {Caller} [caller]
 */
export function runsView(list, { runs, damaged = [], next }, route, caller) {
  const { q, status, before } = route
  const isCurrent = list.pageQuery === listQuery(route)
  const rows = [...runs, ...damaged].sort((a, b) => (a.run_id < b.run_id ? 1 : -1))
  return h(
    'main',
    { key: 'runs' },
    h('div.heading', {}, h('h1', {}, 'Runs'), filtersView(route)),
    caller && quotasView(caller),
    h(
      'div.card',
      { 'aria-busy': String(!isCurrent) },
      rows.length > 0 ? tableView(list, rows) : emptyView(route, next),
    ),
    h(
      'nav.buttons',
      { 'aria-label': 'Pages' },
      before && h('a.button', { href: linkTo({ q, status }) }, 'Newest'),
      next && h('a.button', { href: linkTo({ q, status, before: next }) }, 'Older'),
    ),
  )
}

/** @param {Route} route */
function filtersView({ q, status }) {
  /** @param {'q' | 'status'} name @param {string} [value] @returns {Props} */
  const inAddress = (name, value = '') => ({
    on: { input: (event) => replaceRoute({ q, status, [name]: event.target.value }) },
    // The back button changes the address without touching the field.
    onRender: (field) => {
      if (field.value !== value) field.value = value
    },
  })
  /** @type {[string, string][]} */
  const statuses = STATUSES.map((name) => [name, name])
  return h(
    'div.toolbar.filters',
    { role: 'search' },
    h('input', { type: 'search', placeholder: 'Find by name or id', 'aria-label': 'Find a run', ...inAddress('q', q) }),
    select({ 'aria-label': 'Status', ...inAddress('status', status) }, [['', 'Any status'], ...statuses]),
  )
}

/** @param {Route} route @param {string | null} next */
function emptyView({ q, status, before }, next) {
  /** @param {string} title @param {Child[]} advice */
  const placeholder = (title, ...advice) => h('div.placeholder', {}, h('h2', {}, title), h('p', {}, advice))
  if (next) return placeholder('No match among these runs', 'Choose Older to search further back.')
  if (q || status)
    return placeholder(
      before ? 'No older run matches' : 'No run matches',
      h('a', { href: linkTo({}) }, 'Show all runs'),
    )
  if (before) return placeholder('There are no older runs', 'Choose Newest to see the others.')
  return placeholder('No runs yet', 'Choose New run, or start one with ', h('code', {}, 'wfx exec FILE'), '.')
}

/**
 * @param {import('./run-list.js').RunList} list
 * @param {(Summary | DamagedRun)[]} rows
 */
function tableView(list, rows) {
  const query = list.pageQuery
  const place = places.get(query)
  const active = Math.max(
    0,
    rows.findIndex((row) => row.run_id === place?.run),
  )
  /** @param {HTMLElement} table @param {number} index */
  const linkOf = (table, index) => /** @type {HTMLElement} */ (table.querySelectorAll('a.run-name')[index])
  /** @param {KeyboardEvent & { currentTarget: HTMLElement }} event */
  const keydown = (event) => {
    const focusedRow = /** @type {HTMLElement} */ (event.target).closest('tr')
    const index = indexAfterKey(event, focusedRow?.sectionRowIndex ?? 0, rows.length, PAGE_ROWS)
    if (index !== undefined) linkOf(event.currentTarget, index).focus()
  }
  /** @param {HTMLElement} table */
  const onRender = (table) => {
    const restored = restoredOf(list)
    if (restored.query === query) return
    restored.query = query
    if (document.activeElement?.closest('[role=search]')) return
    scrollTo(0, place?.scrollY ?? 0)
    if (place) linkOf(table, active).focus({ preventScroll: true })
  }
  const head = h(
    'tr',
    {},
    COLUMNS.map(([name, className]) => h('th', { class: className }, name)),
    h('th', { 'aria-label': 'Actions' }),
  )
  const hasSizes = rows.some((row) => 'bytes' in row)
  const body = rows.map((row, index) => {
    const keepPlace = () => {
      places.set(query, { run: row.run_id, scrollY })
      redraw()
    }
    const tabindex = index === active ? 0 : -1
    const cells =
      'status' in row ? runCells(row, list.checked.get(row.run_id)?.damage, tabindex) : damagedCells(row, tabindex)
    const remove = { tabindex, class: 'quiet', 'aria-label': `Delete ${'name' in row ? row.name : row.run_id}` }
    const isRunning = 'status' in row && row.status === 'running'
    return h(
      'tr',
      { key: row.run_id, on: { focusin: keepPlace, click: keepPlace } },
      cells,
      h('td.actions', {}, !isRunning && button('Delete', () => openDeleteDialog(row), remove)),
    )
  })
  return h(
    'table.runs',
    { class: !hasSizes && 'no-sizes', on: { keydown }, onRender },
    h('thead', {}, head),
    h('tbody', {}, body),
  )
}

/** @param {string} run @param {string} name @param {number} tabindex */
const nameLink = (run, name, tabindex) => h('a.run-name', { href: linkTo({ run }), tabindex }, name)

const damagedBadge = () => h('span.badge.failed', {}, h('span', { 'aria-hidden': 'true' }, icon('failed')), 'damaged')

/** @param {DamagedRun} run @param {number} tabindex */
function damagedCells({ run_id, error }, tabindex) {
  return [
    h('td', {}, nameLink(run_id, run_id, tabindex), h('div.hint.wraps', {}, ownWords(error))),
    h('td', {}, damagedBadge()),
    h('td.wide-only', { colspan: COLUMNS.length - 3 }),
    h('td.wide-only.size'),
  ]
}

/** @param {Summary} run @param {string | null | undefined} damage @param {number} tabindex */
function runCells(run, damage, tabindex) {
  const now = currentTime(run, true)
  const took = formatDuration(runTime(run, now))
  const size = run.bytes === undefined ? '' : formatBytes(run.bytes)
  /** @param {string} words @param {string} [other] */
  const relative = (words, other) =>
    other && h('div.hint.name', {}, words, h('a', { href: linkTo({ run: other }), tabindex: -1 }, h('code', {}, other)))
  return [
    h(
      'td',
      {},
      nameLink(run.run_id, run.name, tabindex),
      h('div.hint.name.wide-only', {}, run.simulated && 'simulated · ', h('code', {}, run.run_id)),
      h('div.hint.narrow-only', {}, [formatDateTime(run.started_at), took, size].filter(Boolean).join(' · ')),
      relative('forked from ', run.forked_from),
      relative('continued as ', run.continued_as),
      damage && h('div.hint.wraps', {}, ownWords(damage)),
    ),
    h('td', {}, damage ? damagedBadge() : [badge(run.status), waitNote(run)]),
    h(
      'td.number.wide-only',
      {},
      formatInteger(run.calls.total),
      run.calls.failed > 0 && h('div', {}, hint(`${formatInteger(run.calls.failed)} failed`)),
    ),
    h('td.number.wide-only', { title: formatUsage(run.usage) }, formatCompact(totalTokens(run.usage))),
    h('td.number.wide-only', {}, formatDollars(run.cost.spent)),
    h('td.number.wide-only.size', {}, size),
    h('td.number.wide-only', {}, took),
    h('td.number.wide-only', {}, hint(formatDateTime(run.started_at))),
  ]
}

/** @param {Summary} run */
function waitNote({ status, reason, resumes_at = 0, continued_as }) {
  if (continued_as) return null
  if (resumes_at > Date.now()) return h('div.hint', {}, `until ${formatUntil(resumes_at, Date.now())}`)
  // The reason stays `needs_answer` once the answer is given, so the words must fit both.
  const words = reason === 'needs_answer' ? 'asked a person' : humanize(reason ?? '')
  return status === 'suspended' && h('div.hint', {}, words)
}
