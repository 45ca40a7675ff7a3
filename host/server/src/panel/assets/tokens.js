// Tokens by phase and by model.

import { h } from './dom.js'
import { tokensOf, whole } from './format.js'
import { capped, card, empty } from './widgets.js'

/** @param {Details} run */
export function tokensView(run) {
  return h('div.pair', {}, tokenTable('Phase', run.by_phase), tokenTable('Model', run.by_model))
}

/**
 * @param {string} what
 * @param {Tally[]} tallies
 */
function tokenTable(what, tallies) {
  const used = tallies.filter((tally) => tokensOf(tally.usage) > 0)
  const most = used.reduce((most, tally) => Math.max(most, tokensOf(tally.usage)), 0)
  const [shown, more] = capped(what, used.length, 24)
  const rows = used.slice(0, shown).map(({ name, calls, usage }) =>
    h(
      'tr',
      {},
      h(
        'th',
        { scope: 'row' },
        h('div.name', { title: name }, name ?? `No ${what.toLowerCase()}`),
        h(
          'div.share',
          { style: { width: `${(100 * tokensOf(usage)) / most}%` } },
          h('i.in', { style: { flex: usage.input_tokens } }),
          h('i.out', { style: { flex: usage.output_tokens } }),
        ),
      ),
      [calls.total, usage.input_tokens, usage.output_tokens].map((number) => h('td.number', {}, whole(number))),
    ),
  )
  const head = h(
    'tr',
    {},
    h('th', {}, what),
    h('th.number', {}, 'Calls'),
    h('th.number.in', {}, 'In'),
    h('th.number.out', {}, 'Out'),
  )
  const table = h('table.tokens', {}, h('thead', {}, head), h('tbody', {}, rows))
  return card(
    `Tokens by ${what.toLowerCase()}`,
    null,
    used.length > 0 ? table : empty('No tokens were reported.'),
    more,
  )
}
