// Shows how much of its quotas a tenant has used.

import { h } from './dom.js'
import { formatBytes, formatCompact, formatDollars, formatInteger, humanize } from './format.js'
import { hint } from './widgets.js'

/**
 * The title of each quota, how its figures are written, and what mends it when it is used up.
 * @type {Record<string, [string, (amount: number) => string, string] | undefined>}
 */
const QUOTAS = {
  runs: ['Running runs', formatInteger, 'Wait for a run to end, or stop one.'],
  calls: ['Calls at once', formatInteger, 'Other calls wait for a slot.'],
  memory: ['Memory', formatBytes, 'Wait for a run to end.'],
  tokens: ['Tokens today', formatCompact, 'It starts again at midnight UTC.'],
  cost: ['Cost today', formatDollars, 'It starts again at midnight UTC.'],
  storage: ['Storage', formatBytes, 'Delete runs below to make room.'],
}

/** @param {Caller} caller */
export function quotasView({ tenant, quotas = [] }) {
  if (!tenant) return null
  const tiles = quotas.map(({ name, used, limit }) => {
    const [title, format, advice] = QUOTAS[name] ?? [humanize(name), formatInteger, '']
    const isFull = limit !== null && used >= limit
    return h(
      'div',
      { class: isFull ? 'failed' : 'running' },
      h('dt', {}, title),
      h(
        'dd',
        {},
        format(used),
        limit !== null && [
          hint(` of ${format(limit)}`),
          h(
            'div.tone-bar',
            { 'aria-hidden': 'true' },
            h('i', { style: { width: `${Math.min(100, (100 * used) / limit)}%` } }),
          ),
        ],
      ),
      isFull && h('dd.hint', {}, `Used up. ${advice}`),
    )
  })
  return h(
    'section.card',
    { 'aria-label': 'Quotas' },
    h('header', {}, h('h2', {}, `Quotas of ${tenant.name}`)),
    h('dl.totals.quotas', {}, tiles),
  )
}
