// Shows a run's phases as a row of cards. Each card lists that phase's calls, which the user can filter.

import { h, memoize, redraw } from './dom.js'
import { TONES, durationOrState, formatCompact, formatInteger, formatUsage, pluralize, totalTokens } from './format.js'
import { virtualList } from './list.js'
import { callLinkProps } from './route.js'
import { button, countTones, emptyMessage, hint, icon, showMoreLimit, toneBar } from './widgets.js'

/** @type {(feed: Feed) => { text: string, tone?: string }} */
const filterOf = memoize(() => ({ text: '' }))

const phasesOf = memoize((/** @type {Details} */ run) => {
  const groups = Map.groupBy(run.call_list, (call) => call.phase)
  return run.by_phase.map((totals) => {
    const calls = groups.get(totals.name) ?? []
    return { totals, calls, tones: countTones(calls) }
  })
})

export const toneCounts = memoize((/** @type {Details} */ run) => countTones(run.call_list))

/**
 * @param {Feed} feed
 * @param {Details} run
 * @param {number} now
 */
export function phasesView(feed, run, now) {
  const filter = filterOf(feed)
  /** @param {Partial<typeof filter>} change */
  const updateFilter = (change) => {
    Object.assign(filter, change)
    redraw()
  }
  const text = filter.text.toLowerCase()
  /** @param {CallRow} call */
  const matches = (call) =>
    (!filter.tone || TONES[call.state] === filter.tone) && call.title.toLowerCase().includes(text)
  const allPhases = phasesOf(run).map((phase, key) => ({ ...phase, key }))
  let phases = allPhases
  if (text || filter.tone) {
    phases = allPhases
      .map((phase) => ({ ...phase, calls: phase.calls.filter(matches) }))
      .filter((phase) => phase.calls.length > 0)
  }
  const [shown, more] = showMoreLimit('phases', phases.length, 24)

  const chips = Object.entries(toneCounts(run))
    .filter(([tone, number]) => number > 0 || tone === filter.tone)
    .map(([tone, number]) => {
      const isSelected = filter.tone === tone
      const props = { key: tone, class: `chip ${tone}`, 'aria-pressed': String(isSelected) }
      return button(
        `${formatInteger(number)} ${tone === 'ended' ? 'cut short' : tone}`,
        () => updateFilter({ tone: isSelected ? undefined : tone }),
        props,
      )
    })
  const search = { type: 'search', placeholder: 'Find a call', 'aria-label': 'Find a call', value: filter.text }
  return [
    h(
      'div.toolbar',
      {},
      h('div.buttons', {}, chips),
      h('input', { ...search, on: { input: (event) => updateFilter({ text: event.target.value }) } }),
    ),
    phases.length === 0 && emptyMessage(allPhases.length === 0 ? 'This run has made no calls.' : 'No call matches.'),
    h(
      'div.phases',
      {},
      phases.slice(0, shown).map((phase) => phaseCard(phase, now)),
      more,
    ),
  ]
}

/**
 * @param {ReturnType<typeof phasesOf>[number] & { key: number }} phase
 * @param {number} now
 */
function phaseCard({ key, totals, calls, tones }, now) {
  const { usage } = totals
  const name = totals.name ?? 'Calls'
  const finished = tones.done + tones.reused + tones.failed
  /** @param {CallRow} call */
  const row = (call) =>
    h(
      'a.row',
      { ...callLinkProps(call.seq), class: TONES[call.state], title: call.title },
      icon(call.state),
      h('span.name', {}, call.title || `call ${call.seq}`),
      totalTokens(call.usage) > 0 && hint(formatCompact(totalTokens(call.usage))),
      h('span.note', {}, durationOrState(call, now)),
    )
  let stateClass = ''
  if (tones.running > 0) stateClass = 'active'
  else if (totals.calls.total === 0) stateClass = 'upcoming'
  return h(
    'section.card.phase',
    { key, 'aria-label': name, class: stateClass },
    h(
      'header',
      {},
      h('h2', { title: name }, name),
      totals.calls.total > 0 && hint(`${formatInteger(finished)} of ${formatInteger(totals.calls.total)}`),
    ),
    toneBar(tones),
    calls.length > 0 ? virtualList(`Calls of ${name}`, calls, 10, row) : emptyMessage('No calls'),
    totalTokens(usage) > 0 &&
      h(
        'footer.hint',
        { title: formatUsage(usage) },
        `${formatCompact(totalTokens(usage))} tokens · ${pluralize(usage.tool_calls ?? 0, 'tool call')}`,
      ),
  )
}
