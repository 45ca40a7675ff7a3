// The tables of tokens by phase and by model.

import { h } from './dom.js'
import { formatCost, formatInteger, totalTokens } from './format.js'
import { card, emptyMessage, showMoreLimit } from './widgets.js'

/** @param {Details} run */
export function tokensView(run) {
  return h('div.two-columns', {}, tokenTable('Phase', run.by_phase), tokenTable('Model', run.by_model))
}

/**
 * @param {string} groupName
 * @param {GroupTotals[]} groups
 */
function tokenTable(groupName, groups) {
  const used = groups.filter((group) => totalTokens(group.usage) > 0)
  const largest = used.reduce((max, group) => Math.max(max, totalTokens(group.usage)), 0)
  const [shown, more] = showMoreLimit(groupName, used.length, 24)
  const rows = used.slice(0, shown).map(({ name, calls, usage }) =>
    h(
      'tr',
      {},
      h(
        'th',
        { scope: 'row' },
        h('div.name', { title: name }, name ?? `No ${groupName.toLowerCase()}`),
        h(
          'div.token-bar',
          { style: { width: `${(100 * totalTokens(usage)) / largest}%` } },
          h('i.in', { style: { flex: usage.input_tokens } }),
          h('i.out', { style: { flex: usage.output_tokens } }),
        ),
      ),
      [calls.total, usage.input_tokens, usage.output_tokens].map((number) => h('td.number', {}, formatInteger(number))),
      h('td.number', {}, formatCost(usage)),
    ),
  )
  const head = h(
    'tr',
    {},
    h('th', {}, groupName),
    h('th.number', {}, 'Calls'),
    h('th.number.in', {}, 'In'),
    h('th.number.out', {}, 'Out'),
    h('th.number', {}, 'Cost'),
  )
  const table = h('table.tokens', {}, h('thead', {}, head), h('tbody', {}, rows))
  return card(
    `Tokens by ${groupName.toLowerCase()}`,
    null,
    used.length > 0 ? table : emptyMessage('No tokens were reported.'),
    more,
  )
}
