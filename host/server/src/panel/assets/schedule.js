// Computes the timeline's figures from the times of a run's calls: how many ran at once, and a time axis on which
// long stretches with no work are shortened.

import { workSpans } from './format.js'

/** A long pause is drawn as this fraction of the time during which calls were running. */
const SHORTENED_PAUSE_FRACTION = 0.05
/** A pause up to this long is always drawn to scale. */
const BRIEF_PAUSE_MS = 10_000

/**
 * A period in which the number of running calls is constant. It lasts until the next step starts.
 * @typedef {object} Step
 * @property {number} at  The time at which it starts.
 * @property {number} running  The number of running calls.
 * @property {number} x  The position of its start on the axis, from 0 to 1.
 * @property {boolean} isShortened  True for a pause that is drawn shorter than it was.
 */

/**
 * @param {CallRow[]} calls
 * @param {number} start  When the run began.
 * @param {number} now
 */
export function scheduleOf(calls, start, now) {
  const ran = calls.filter((call) => call.spans.length > 0 || call.asks_person)
  const spans = ran.flatMap((call) => workSpans(call, now))
  const { steps, peak, busyMs } = concurrencySteps([[start, start], ...spans, [now, now]])
  positionSteps(steps, busyMs)
  const totalMs = spans.reduce((sum, [from, to]) => sum + to - from, 0)
  return {
    ran,
    steps,
    peak,
    mean: busyMs > 0 ? totalMs / busyMs : 0,
    /**
     * Converts a time to a position on the axis, from 0 to 1.
     * @param {number} at
     */
    positionOf: (at) => interpolate(steps, 'at', 'x', at),
    /** @param {number} x */
    timeAt: (x) => interpolate(steps, 'x', 'at', x),
  }
}

/**
 * Counts the running calls over time. `busyMs` is the time during which at least one was running.
 * @param {[number, number][]} spans
 */
function concurrencySteps(spans) {
  const changes = []
  for (const [start, end] of spans) changes.push({ at: start, delta: 1 }, { at: end, delta: -1 })
  changes.sort((a, b) => a.at - b.at)

  /** @type {Step[]} */
  const steps = []
  let running = 0
  let peak = 0
  let busyMs = 0
  for (const [index, { at, delta }] of changes.entries()) {
    running += delta
    const nextAt = changes[index + 1]?.at
    // Changes at the same instant make one step, so a call that starts as another ends does not overlap it.
    if (nextAt === at) continue
    steps.push({ at, running, x: 0, isShortened: false })
    peak = Math.max(peak, running)
    if (running > 0) busyMs += nextAt - at
  }
  return { steps, peak, busyMs }
}

/**
 * Sets each step's position on the axis, and marks the pauses that are shortened.
 * @param {Step[]} steps
 * @param {number} busyMs
 */
function positionSteps(steps, busyMs) {
  const shortenedMs = busyMs * SHORTENED_PAUSE_FRACTION
  let axisLength = 0
  for (const [index, step] of steps.entries()) {
    const stepMs = (steps[index + 1]?.at ?? step.at) - step.at
    step.x = axisLength
    step.isShortened = step.running === 0 && stepMs > Math.max(BRIEF_PAUSE_MS, shortenedMs)
    axisLength += step.isShortened ? Math.max(1, shortenedMs) : stepMs
  }
  if (axisLength === 0) return
  for (const step of steps) step.x /= axisLength
}

/**
 * Converts between times and axis positions. It finds the two steps around `value`, and interpolates between them.
 * @param {Step[]} steps
 * @param {'at' | 'x'} input
 * @param {'at' | 'x'} output
 * @param {number} value
 */
function interpolate(steps, input, output, value) {
  let low = 0
  let high = steps.length - 1
  while (high - low > 1) {
    const middle = (low + high) >> 1
    if (steps[middle][input] <= value) low = middle
    else high = middle
  }
  const from = steps[low]
  const to = steps[high]
  const fraction = Math.min(1, Math.max(0, (value - from[input]) / (to[input] - from[input] || 1)))
  return from[output] + fraction * (to[output] - from[output])
}
