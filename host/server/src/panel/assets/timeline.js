// The calls against time, under a chart of how many ran at once.

import { h, memo, redraw } from './dom.js'
import { TONES, count, duration, spansOf, whole, workedFor } from './format.js'
import { virtualList } from './list.js'
import { callLink } from './route.js'
import { scheduleOf } from './schedule.js'
import { button, card, empty, hint, icon } from './widgets.js'

const CHART_COLUMNS = 600
/** @param {number} share */
const percent = (share) => `${(100 * share).toFixed(3)}%`

/** @type {(feed: Feed) => { slowestOnly?: boolean, run?: Details, present?: number, schedule?: ReturnType<typeof scheduleOf> }} */
const timelineOf = memo(() => ({}))

/**
 * @param {Feed} feed
 * @param {Details} run
 * @param {number} present
 */
export function timelineView(feed, run, present) {
  const own = timelineOf(feed)
  if (!own.schedule || own.run !== run || present - (own.present ?? 0) > 900)
    Object.assign(own, { run, present, schedule: undefined })
  const schedule = (own.schedule ??= scheduleOf(run.call_list, present))
  const { ran, steps, peak, mean, slowest, placeOf, timeAt } = schedule
  const left = run.call_list.length - ran.length
  if (ran.length === 0) return card('Timeline', null, empty('No call has run here.'))

  /** @param {string} tag @param {number} from @param {number} to */
  const bar = (tag, from, to) =>
    h(tag, { style: { left: percent(placeOf(from)), width: percent(placeOf(to) - placeOf(from)) } })
  /** @param {CallRow} call */
  const row = (call) =>
    h(
      'a.lane',
      { ...callLink(call.seq), class: `${TONES[call.state]} ${slowest.has(call) ? 'slowest' : ''}`, title: call.title },
      h('span.label', {}, icon(call.state), h('span.name', {}, call.title || `call ${call.seq}`)),
      h(
        'span.track',
        {},
        bar('i.wait', call.issued_at, call.spans[0][0]),
        spansOf(call, present).map(([from, to]) => bar('i.work', from, to)),
      ),
      h('span.note', {}, duration(workedFor(call, present))),
    )
  const cuts = steps.flatMap((step, index) => (step.isCut ? [[step.at, steps[index + 1].at]] : []))
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((x) =>
    h('span', { style: { left: percent(x) } }, duration(timeAt(x) - run.started_at)),
  )
  const onPath = [...slowest].reduce((sum, call) => sum + workedFor(call, present), 0)
  const toggle = () => {
    own.slowestOnly = !own.slowestOnly
    redraw()
  }

  return card(
    'Timeline',
    button(`Slowest path: ${count(slowest.size, 'call')}, ${duration(onPath)}`, toggle, {
      key: 'path',
      class: 'chip path',
      'aria-pressed': String(Boolean(own.slowestOnly)),
    }),
    h(
      'div.timeline',
      {},
      h(
        'div.scale',
        {},
        h(
          'div.lane.chart',
          {},
          h('span', {}, h('b', {}, `${whole(peak)} at once`), hint(`${mean.toFixed(1)} on average`)),
          h(
            'span.track',
            {},
            levelChart(schedule),
            cuts.slice(0, 50).map(([from, to]) => bar('i.cut', from, to)),
          ),
        ),
        h('div.lane.axis', {}, h('span', {}), h('span.track.hint', {}, ticks)),
      ),
      virtualList('Calls in time', own.slowestOnly ? ran.filter((call) => slowest.has(call)) : ran, 14, row),
    ),
    h(
      'footer.hint',
      {},
      [
        'Solid bars are the slowest path. A thin line is time in the queue.',
        cuts.length > 0 && 'Hatching is a pause, drawn shorter than it was.',
        left > 0 && `Not shown: ${count(left, 'call')} reused or not started.`,
      ]
        .filter(Boolean)
        .join(' '),
    ),
  )
}

/** @param {ReturnType<typeof scheduleOf>} schedule */
function levelChart({ steps, peak }) {
  const levels = new Array(CHART_COLUMNS).fill(0)
  steps.forEach(({ x, level }, index) => {
    const end = (steps[index + 1]?.x ?? x) * CHART_COLUMNS
    for (let column = Math.floor(x * CHART_COLUMNS); column < end; column++)
      levels[column] = Math.max(levels[column], level)
  })
  const outline = levels.map((level) => `V${peak - level}h1`).join('')
  const props = { viewBox: `0 0 ${CHART_COLUMNS} ${peak || 1}`, preserveAspectRatio: 'none', 'aria-hidden': 'true' }
  return h('svg', props, h('path', { d: `M0 ${peak}${outline}V${peak}` }))
}
