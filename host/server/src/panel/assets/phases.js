// A run's phases as a chain of cards, each with its calls.

import { h, memo, redraw } from './dom.js'
import { TONES, compact, count, inAndOut, timeOrState, tokensOf, whole } from './format.js'
import { virtualList } from './list.js'
import { callLink } from './route.js'
import { button, capped, countTones, empty, hint, icon, toneBar } from './widgets.js'

/** @type {(feed: Feed) => { text: string, tone?: string }} */
const filterOf = memo(() => ({ text: '' }))

const phasesOf = memo((/** @type {Details} */ run) => {
  const groups = Map.groupBy(run.call_list, (call) => call.phase)
  return run.by_phase.map((tally) => {
    const calls = groups.get(tally.name) ?? []
    return { tally, calls, tones: countTones(calls) }
  })
})

export const tonesOf = memo((/** @type {Details} */ run) => countTones(run.call_list))

/**
 * @param {Feed} feed
 * @param {Details} run
 * @param {number} present
 */
export function phasesView(feed, run, present) {
  const filter = filterOf(feed)
  /** @param {Partial<typeof filter>} change */
  const narrow = (change) => {
    Object.assign(filter, change)
    redraw()
  }
  const text = filter.text.toLowerCase()
  /** @param {CallRow} call */
  const matches = (call) =>
    (!filter.tone || TONES[call.state] === filter.tone) && call.title.toLowerCase().includes(text)
  const all = phasesOf(run).map((phase, key) => ({ ...phase, key }))
  const phases =
    text || filter.tone
      ? all.map((phase) => ({ ...phase, calls: phase.calls.filter(matches) })).filter((phase) => phase.calls.length > 0)
      : all
  const [shown, more] = capped('phases', phases.length, 24)

  const chips = Object.entries(tonesOf(run))
    .filter(([tone, number]) => number > 0 || tone === filter.tone)
    .map(([tone, number]) => {
      const isOn = filter.tone === tone
      const props = { key: tone, class: `chip ${tone}`, 'aria-pressed': String(isOn) }
      return button(
        `${whole(number)} ${tone === 'ended' ? 'cut short' : tone}`,
        () => narrow({ tone: isOn ? undefined : tone }),
        props,
      )
    })
  const search = { type: 'search', placeholder: 'Find a call', 'aria-label': 'Find a call', value: filter.text }
  return [
    h(
      'div.toolbar',
      {},
      h('div.buttons', {}, chips),
      h('input', { ...search, on: { input: (event) => narrow({ text: event.target.value }) } }),
    ),
    phases.length === 0 && empty(all.length === 0 ? 'This run has made no calls.' : 'No call matches.'),
    h(
      'div.phases',
      {},
      phases.slice(0, shown).map((phase) => phaseCard(phase, present)),
      more,
    ),
  ]
}

/**
 * @param {ReturnType<typeof phasesOf>[number] & { key: number }} phase
 * @param {number} present
 */
function phaseCard({ key, tally, calls, tones }, present) {
  const { usage } = tally
  const name = tally.name ?? 'Calls'
  const settled = tones.done + tones.reused + tones.failed
  /** @param {CallRow} call */
  const row = (call) =>
    h(
      'a.row',
      { ...callLink(call.seq), class: TONES[call.state], title: call.title },
      icon(call.state),
      h('span.name', {}, call.title || `call ${call.seq}`),
      tokensOf(call.usage) > 0 && hint(compact(tokensOf(call.usage))),
      h('span.note', {}, timeOrState(call, present)),
    )
  return h(
    'section.card.phase',
    { key, 'aria-label': name, class: tones.running > 0 ? 'active' : tally.calls.total === 0 && 'ahead' },
    h(
      'header',
      {},
      h('h2', { title: name }, name),
      tally.calls.total > 0 && hint(`${whole(settled)} of ${whole(tally.calls.total)}`),
    ),
    toneBar(tones),
    calls.length > 0 ? virtualList(`Calls of ${name}`, calls, 10, row) : empty('No calls'),
    tokensOf(usage) > 0 &&
      h(
        'footer.hint',
        { title: inAndOut(usage) },
        `${compact(tokensOf(usage))} tokens · ${count(usage.tool_calls ?? 0, 'tool call')}`,
      ),
  )
}
