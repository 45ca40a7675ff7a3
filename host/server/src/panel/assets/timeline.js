// Draws each call as a bar on a time axis, below a chart of how many calls ran at once.

import { h, memoize } from './dom.js'
import { TONES, formatDuration, formatInteger, pluralize, runningTime, stateNow, workSpans } from './format.js'
import { callName } from './links.js'
import { virtualList } from './list.js'
import { callLinkProps } from './route.js'
import { scheduleOf } from './schedule.js'
import { card, chip, emptyMessage, hint, icon } from './widgets.js'

const CHART_COLUMNS = 600
/** A shorter wait on the slowest path is not mentioned. */
const BRIEF_WAIT_MS = 50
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
  const schedule = scheduleOf(run.call_list, run.started_at, now)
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
  const { ran, steps, peak, mean, positionOf, timeAt } = schedule
  const notShown = run.call_list.length - ran.length
  if (ran.length === 0) return card('Timeline', null, emptyMessage('No call has run here.'))

  /** @param {string} tag @param {number} from @param {number} to */
  const bar = (tag, from, to) =>
    h(tag, { style: { left: percent(positionOf(from)), width: percent(positionOf(to) - positionOf(from)) } })
  const path = run.slowest_path
  const slowest = new Set(path?.calls)
  /** @param {CallRow} call */
  const row = (call) => {
    const [start, end] = [call.issued_at, call.ended_at ?? now]
    const isAPersons = call.spans.length === 0
    return h(
      'a.lane',
      {
        ...callLinkProps(call.seq),
        class: [TONES[call.state], slowest.has(call.seq) ? 'slowest' : '', call.tool ? 'step' : ''].join(' '),
        title: call.title,
      },
      h('span.label', {}, icon(stateNow(call, now)), callName(call)),
      h(
        'span.track',
        {},
        isAPersons ? bar('i.wait-time', start, end) : bar('i.queue-time', start, call.spans[call.spans.length - 1][0]),
        call.waits?.map(({ from, to }) => bar('i.wait-time', from, Math.min(to, now))),
        workSpans(call, now).map(([from, to]) => bar('i.run-time', from, to)),
      ),
      h('span.note', {}, formatDuration(isAPersons ? end - start : runningTime(call, now))),
    )
  }
  const hatched = run.pauses.map(({ from, to }) => [from, to])
  for (const [index, step] of steps.entries()) {
    if (step.isShortened) hatched.push([step.at, steps[index + 1].at])
  }
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((x) =>
    h('span', { style: { left: percent(x) } }, formatDuration(timeAt(x) - run.started_at)),
  )
  const notes = [
    path
      ? 'Solid bars are the slowest path: the calls that the ending waited for.'
      : 'The slowest path is known once the run has ended.',
    'A thin line is a wait for a slot, and a dotted bar a wait for the provider or a person.',
  ]
  if (hatched.length > 0) notes.push('Hatching is a pause. A long one is drawn shorter than it was.')
  if (notShown > 0) notes.push(`Not shown: ${pluralize(notShown, 'call')} reused or not started.`)
  const isFiltered = state.slowestOnly && path !== null

  return card(
    'Timeline',
    path &&
      chip(`Slowest path: ${pluralize(slowest.size, 'call')}`, isFiltered, () => (state.slowestOnly = !isFiltered), {
        key: 'path',
        class: 'path',
      }),
    path && pathView(path),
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
            hatched.slice(0, 50).map(([from, to]) => bar('i.pause', from, to)),
          ),
        ),
        h('div.lane.axis', {}, h('span', {}), h('span.track.hint', {}, ticks)),
      ),
      virtualList('Calls in time', isFiltered ? ran.filter((call) => slowest.has(call.seq)) : ran, 14, row),
    ),
    h('footer.hint', {}, notes.join(' ')),
  )
}

/**
 * Says where the time on the slowest path went.
 * @param {SlowestPath} path
 */
function pathView(path) {
  /** @type {[string, number][]} */
  const waits = [
    ['waiting for a slot', path.slot_ms],
    ['waiting for the provider', path.provider_ms],
    ['waiting for a person', path.person_ms],
    ['in timers', path.timer_ms],
    ['paused', path.paused_ms],
  ]
  const parts = waits.filter(([, ms]) => ms >= BRIEF_WAIT_MS).map(([what, ms]) => `, ${formatDuration(ms)} ${what}`)
  return h('p.path-times', {}, `On the slowest path: ${formatDuration(path.work_ms)} of work${parts.join('')}.`)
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
