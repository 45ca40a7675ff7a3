// Draws each call as a bar on a time axis, below a chart of how many calls ran at once.

import { h, memoize, redraw } from './dom.js'
import { TONES, attemptSpans, formatDuration, formatInteger, pluralize, runningTime } from './format.js'
import { virtualList } from './list.js'
import { callLinkProps } from './route.js'
import { scheduleOf } from './schedule.js'
import { button, card, emptyMessage, hint, icon } from './widgets.js'

const CHART_COLUMNS = 600
/** @param {number} fraction */
const percent = (fraction) => `${(100 * fraction).toFixed(3)}%`

/** While a run is running, its schedule is computed again after this long, even if no new data has arrived. */
const SCHEDULE_MAX_AGE_MS = 900

/** @typedef {ReturnType<typeof scheduleOf>} Schedule */
/** @typedef {{ slowestOnly: boolean, cached?: { run: Details, now: number, schedule: Schedule } }} TimelineState */

/** @type {(feed: Feed) => TimelineState} */
const timelineState = memoize(() => ({ slowestOnly: false }))

/**
 * @param {TimelineState} state
 * @param {Details} run
 * @param {number} now
 */
function cachedSchedule(state, run, now) {
  const { cached } = state
  if (cached && cached.run === run && now - cached.now <= SCHEDULE_MAX_AGE_MS) return cached.schedule
  const schedule = scheduleOf(run.call_list, now)
  state.cached = { run, now, schedule }
  return schedule
}

/**
 * @param {Feed} feed
 * @param {Details} run
 * @param {number} now
 */
export function timelineView(feed, run, now) {
  const state = timelineState(feed)
  const schedule = cachedSchedule(state, run, now)
  const { ran, steps, peak, mean, slowest, positionOf, timeAt } = schedule
  const notShown = run.call_list.length - ran.length
  if (ran.length === 0) return card('Timeline', null, emptyMessage('No call has run here.'))

  /** @param {string} tag @param {number} from @param {number} to */
  const bar = (tag, from, to) =>
    h(tag, { style: { left: percent(positionOf(from)), width: percent(positionOf(to) - positionOf(from)) } })
  /** @param {CallRow} call */
  const row = (call) =>
    h(
      'a.lane',
      {
        ...callLinkProps(call.seq),
        class: `${TONES[call.state]} ${slowest.has(call) ? 'slowest' : ''}`,
        title: call.title,
      },
      h('span.label', {}, icon(call.state), h('span.name', {}, call.title || `call ${call.seq}`)),
      h(
        'span.track',
        {},
        bar('i.queue-time', call.issued_at, call.spans[0][0]),
        attemptSpans(call, now).map(([from, to]) => bar('i.run-time', from, to)),
      ),
      h('span.note', {}, formatDuration(runningTime(call, now))),
    )
  const pauses = []
  for (const [index, step] of steps.entries()) {
    if (step.isShortened) pauses.push([step.at, steps[index + 1].at])
  }
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((x) =>
    h('span', { style: { left: percent(x) } }, formatDuration(timeAt(x) - run.started_at)),
  )
  const slowestMs = [...slowest].reduce((sum, call) => sum + runningTime(call, now), 0)
  const toggleSlowestOnly = () => {
    state.slowestOnly = !state.slowestOnly
    redraw()
  }
  const notes = ['Solid bars are the slowest path. A thin line is time in the queue.']
  if (pauses.length > 0) notes.push('Hatching is a pause, drawn shorter than it was.')
  if (notShown > 0) notes.push(`Not shown: ${pluralize(notShown, 'call')} reused or not started.`)

  return card(
    'Timeline',
    button(`Slowest path: ${pluralize(slowest.size, 'call')}, ${formatDuration(slowestMs)}`, toggleSlowestOnly, {
      key: 'path',
      class: 'chip path',
      'aria-pressed': String(state.slowestOnly),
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
          h('span', {}, h('b', {}, `${formatInteger(peak)} at once`), hint(`${mean.toFixed(1)} on average`)),
          h(
            'span.track',
            {},
            concurrencyChart(schedule),
            pauses.slice(0, 50).map(([from, to]) => bar('i.pause', from, to)),
          ),
        ),
        h('div.lane.axis', {}, h('span', {}), h('span.track.hint', {}, ticks)),
      ),
      virtualList('Calls in time', state.slowestOnly ? ran.filter((call) => slowest.has(call)) : ran, 14, row),
    ),
    h('footer.hint', {}, notes.join(' ')),
  )
}

/**
 * Draws the highest number of running calls in each column. The number of columns is fixed, so the SVG stays small
 * however many calls there are.
 * @param {Schedule} schedule
 */
function concurrencyChart({ steps, peak }) {
  const columnPeaks = new Array(CHART_COLUMNS).fill(0)
  steps.forEach(({ x, running }, index) => {
    const end = (steps[index + 1]?.x ?? x) * CHART_COLUMNS
    for (let column = Math.floor(x * CHART_COLUMNS); column < end; column++) {
      columnPeaks[column] = Math.max(columnPeaks[column], running)
    }
  })
  const outline = columnPeaks.map((running) => `V${peak - running}h1`).join('')
  const props = { viewBox: `0 0 ${CHART_COLUMNS} ${peak || 1}`, preserveAspectRatio: 'none', 'aria-hidden': 'true' }
  return h('svg', props, h('path', { d: `M0 ${peak}${outline}V${peak}` }))
}
