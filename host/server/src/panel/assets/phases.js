// Shows a run's phases as a row of cards. Each card lists that phase's calls, which the user can filter.

import { h, memoize, redraw } from './dom.js'
import {
  TONES,
  durationOrState,
  formatCompact,
  formatCost,
  formatInteger,
  formatSpending,
  formatUsage,
  pluralize,
  stateNow,
  totalTokens,
} from './format.js'
import { callName } from './links.js'
import { virtualList } from './list.js'
import { callLinkProps } from './route.js'
import { chip, countTones, emptyMessage, hint, icon, showMoreLimit, toneBar } from './widgets.js'

/** `kind` is a tone, or `step`. @type {(feed: Feed) => { text: string, kind?: string }} */
const filterOf = memoize(() => ({ text: '' }))

const phasesOf = memoize((/** @type {Details} */ run) => {
  const groups = Map.groupBy(run.call_list, (call) => call.phase)
  return run.by_phase.map((totals) => {
    const calls = groups.get(totals.name) ?? []
    return { totals, calls, tones: countTones(calls) }
  })
})

export const toneCounts = memoize((/** @type {Details} */ run) => countTones(run.call_list))
const stepCount = memoize((/** @type {Details} */ run) => run.call_list.filter((call) => call.tool).length)

/** @param {ReturnType<typeof countTones>} tones */
export const finishedCount = (tones) => tones.done + tones.reused + tones.failed + tones.rejected

/**
 * What a call cost if that is known, and otherwise its tokens.
 * @param {Usage} usage
 */
function costOrTokens(usage) {
  if (totalTokens(usage) === 0) return null
  return hint(
    usage.nanodollars && formatCost(usage) !== 'unknown' ? formatCost(usage) : formatCompact(totalTokens(usage)),
  )
}

/**
 * @param {Feed} feed
 * @param {Details} run
 * @param {number} now
 */
export function phasesView(feed, run, now) {
  const filter = filterOf(feed)
  const text = filter.text.trim().toLowerCase()
  const inPrompts = text ? feed.findCalls(text) : { value: [] }
  const found = new Set(inPrompts.value)
  /** @param {CallRow} call */
  const matches = (call) => {
    const isOfKind = !filter.kind || (filter.kind === 'step' ? call.tool !== null : TONES[call.state] === filter.kind)
    const hasNumber = text.replace(/^(call |#)/, '') === String(call.seq)
    return isOfKind && (hasNumber || found.has(call.seq) || call.title.toLowerCase().includes(text))
  }
  const allPhases = phasesOf(run).map((phase, key) => ({ ...phase, key }))
  let phases = allPhases
  if (text || filter.kind) {
    phases = allPhases
      .map((phase) => ({ ...phase, calls: phase.calls.filter(matches) }))
      .filter((phase) => phase.calls.length > 0)
  }
  const [shown, more] = showMoreLimit('phases', phases.length, 24)

  const chips = Object.entries({ ...toneCounts(run), step: stepCount(run) })
    .filter(([kind, number]) => number > 0 || kind === filter.kind)
    .map(([kind, number]) => {
      const isSelected = filter.kind === kind
      let label = `${formatInteger(number)} ${kind === 'ended' ? 'cut short' : kind}`
      if (kind === 'step') label = `${pluralize(number, 'step')} with no model`
      return chip(label, isSelected, () => (filter.kind = isSelected ? undefined : kind), { key: kind, class: kind })
    })
  /** @param {{ target: HTMLInputElement }} event */
  const input = (event) => {
    filter.text = event.target.value
    redraw()
  }
  const search = { type: 'search', placeholder: 'Find by number, title or prompt', 'aria-label': 'Find a call' }
  let nothing = inPrompts.error ?? (inPrompts.value ? 'No call matches.' : 'Searching the prompts…')
  if (allPhases.length === 0) nothing = 'This run has made no calls.'
  return [
    h('div.toolbar', {}, h('div.buttons', {}, chips), h('input', { ...search, value: filter.text, on: { input } })),
    phases.length === 0 && emptyMessage(nothing),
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
  const finished = finishedCount(tones)
  /** @param {CallRow} call */
  const row = (call) =>
    h(
      'a.row',
      { ...callLinkProps(call.seq), class: TONES[stateNow(call, now)], title: call.title },
      icon(stateNow(call, now)),
      callName(call),
      costOrTokens(call.usage),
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
        Boolean(usage.nanodollars) && ` · ${formatSpending(totals)}`,
      ),
  )
}
