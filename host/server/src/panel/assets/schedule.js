// What the times of a run's calls add up to: how many ran at once, the slowest path, and an axis without the pauses.

import { spansOf } from './format.js'

/** A pause is drawn no longer than this share of the time in which calls ran, unless it is brief. */
const LONGEST_PAUSE = 0.05
const BRIEF_PAUSE = 2000

/**
 * @param {CallRow[]} calls
 * @param {number} present
 */
export function scheduleOf(calls, present) {
  const ran = calls.filter((call) => call.state !== 'reused' && call.spans.length > 0)
  const spans = ran.flatMap((call) => spansOf(call, present))
  const changes = spans
    .flatMap(([from, to]) => [
      [from, 1],
      [to, -1],
    ])
    .sort((a, b) => a[0] - b[0] || a[1] - b[1])

  /** From `at` on, `level` calls run. `x` is where that is on the axis. @type {{ at: number, level: number, x: number, isCut?: boolean }[]} */
  const steps = []
  let [level, busy, peak] = [0, 0, 0]
  changes.forEach(([at, change], index) => {
    level += change
    const next = changes[index + 1]?.[0]
    if (next === at) return
    steps.push({ at, level, x: 0 })
    peak = Math.max(peak, level)
    if (level > 0) busy += next - at
  })
  let length = 0
  steps.forEach((step, index) => {
    const lasts = (steps[index + 1]?.at ?? step.at) - step.at
    step.x = length
    step.isCut = step.level === 0 && lasts > Math.max(BRIEF_PAUSE, busy * LONGEST_PAUSE)
    length += step.isCut ? Math.max(1, busy * LONGEST_PAUSE) : lasts
  })
  for (const step of steps) step.x /= length || 1

  const worked = spans.reduce((sum, [from, to]) => sum + to - from, 0)
  return {
    ran,
    steps,
    peak,
    mean: busy > 0 ? worked / busy : 0,
    slowest: slowestPath(ran, present),
    /** From 0 to 1. @param {number} at */
    placeOf: (at) => interpolate(steps, 'at', 'x', at),
    /** @param {number} x */
    timeAt: (x) => interpolate(steps, 'x', 'at', x),
  }
}

/**
 * A script does not say which call needs which. So the path goes back from the call that ended last, each time to the
 * last call that ended before this one began: the one that gave it its prompt or freed its slot.
 * @param {CallRow[]} calls
 * @param {number} present
 */
function slowestPath(calls, present) {
  const timed = calls.map((call) => {
    const spans = spansOf(call, present)
    return { call, from: spans[0][0], to: spans[spans.length - 1][1] }
  })
  /** @type {Set<CallRow>} */
  const path = new Set()
  let began = Infinity
  for (const { call, from, to } of timed.sort((a, b) => b.to - a.to || a.from - b.from)) {
    if (to > began) continue
    path.add(call)
    began = from
  }
  return path
}

/**
 * @param {{ at: number, x: number }[]} steps
 * @param {'at' | 'x'} given
 * @param {'at' | 'x'} wanted
 * @param {number} value
 */
function interpolate(steps, given, wanted, value) {
  let [low, high] = [0, steps.length - 1]
  while (high - low > 1) {
    const middle = (low + high) >> 1
    if (steps[middle][given] <= value) low = middle
    else high = middle
  }
  const [from, to] = [steps[low], steps[high]]
  const share = Math.min(1, Math.max(0, (value - from[given]) / (to[given] - from[given] || 1)))
  return from[wanted] + share * (to[wanted] - from[wanted])
}
