// The tab that shows what a run used and cost: by phase, by model and by call.

import { h, memoize } from './dom.js'
import { formatCost, formatInteger, spentUsage, totalTokens } from './format.js'
import { callName } from './links.js'
import { callLinkProps } from './route.js'
import { card, emptyMessage, showMoreLimit } from './widgets.js'

/** @typedef {{ label: Child, count?: number, usage: Usage, reused_usage?: Usage }} CostRow */

const costliestFirst = memoize((/** @type {Details} */ run) =>
  run.call_list
    .filter((call) => totalTokens(call.usage) > 0)
    .sort(
      (a, b) => (b.usage.nanodollars ?? 0) - (a.usage.nanodollars ?? 0) || totalTokens(b.usage) - totalTokens(a.usage),
    ),
)

/** @param {Details} run */
export function costView(run) {
  /** @param {string} kind @param {GroupTotals[]} groups */
  const groupTable = (kind, groups) =>
    costTable(
      kind,
      groups.filter(({ usage }) => totalTokens(usage) > 0),
      (group) => {
        const name = group.name ?? `No ${kind.toLowerCase()}`
        return { ...group, count: group.calls.total, label: h('div.name', { title: name }, name) }
      },
    )
  /** @param {CallRow} call */
  const callRow = (call) => ({
    ...call,
    label: h('a.label', { ...callLinkProps(call.seq), title: call.title }, callName(call)),
  })
  return [
    h('div.two-columns', {}, groupTable('Phase', run.by_phase), groupTable('Model', run.by_model)),
    costTable('Call', costliestFirst(run), callRow),
    h(
      'p.hint',
      {},
      'Spent is what this run paid for. Reused is what earlier runs paid for the answers that it took from them.',
    ),
  ]
}

/**
 * @template {{ usage: Usage }} T
 * @param {string} kind
 * @param {T[]} items
 * @param {(item: T) => CostRow} rowOf
 */
function costTable(kind, items, rowOf) {
  const title = `Cost by ${kind.toLowerCase()}`
  if (items.length === 0) return card(title, null, emptyMessage('No tokens were reported.'))
  const largest = items.reduce((max, { usage }) => Math.max(max, totalTokens(usage)), 0)
  const [shown, more] = showMoreLimit(kind, items.length, 24)
  const rows = items.slice(0, shown).map(rowOf)
  const hasCounts = rows[0].count !== undefined
  const head = h(
    'tr',
    {},
    h('th', {}, kind),
    hasCounts && h('th.number.optional', {}, 'Calls'),
    h('th.number.in.optional', {}, 'In'),
    h('th.number.out', {}, 'Out'),
    h('th.number', {}, 'Spent'),
    h('th.number', {}, 'Reused'),
  )
  const body = rows.map((row) => {
    const { label, count, usage, reused_usage } = row
    const bar = h(
      'div.token-bar',
      { style: { width: `${(100 * totalTokens(usage)) / largest}%` } },
      h('i.in', { style: { flex: usage.input_tokens } }),
      h('i.out', { style: { flex: usage.output_tokens } }),
    )
    return h(
      'tr',
      {},
      h('th', { scope: 'row' }, label, bar),
      hasCounts && h('td.number.optional', {}, formatInteger(count ?? 0)),
      h('td.number.optional', {}, formatInteger(usage.input_tokens)),
      h('td.number', {}, formatInteger(usage.output_tokens)),
      h('td.number', {}, formatCost(spentUsage(row))),
      h('td.number', {}, reused_usage ? formatCost(reused_usage) : '–'),
    )
  })
  return card(title, null, h('table.tokens', {}, h('thead', {}, head), h('tbody', {}, body)), more)
}
