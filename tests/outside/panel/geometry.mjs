// The arithmetic behind the timeline and the graph, which needs no browser.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { NODE, layOut } from '../../../host/server/src/panel/assets/layout.js'
import { scheduleOf } from '../../../host/server/src/panel/assets/schedule.js'

const DAY = 86_400_000
const call = (seq, state, ...spans) => ({ seq, state, spans })

test('a day’s pause takes little of the timeline, and counts as no work', () => {
  const resumed = call(0, 'done', [0, 10_000], [DAY, DAY + 10_000])
  const { positionOf, timeAt, steps, mean } = scheduleOf([resumed], 0, DAY + 10_000)
  assert.ok(positionOf(10_000) > 0.45 && positionOf(DAY) < 0.55)
  assert.deepEqual([timeAt(0), timeAt(1), mean], [0, DAY + 10_000, 1])
  assert.equal(steps.filter((step) => step.isShortened).length, 1)
})

test('calls that follow each other are not counted as running at once', () => {
  const calls = [call(0, 'done', [0, 5]), call(1, 'done', [5, 9]), call(2, 'running', [9, null]), call(3, 'reused')]
  const { peak, positionOf } = scheduleOf(calls, 0, 20)
  assert.equal(peak, 1)
  assert.equal(positionOf(10), 0.5)
})

test('a wait for the provider is no work', () => {
  const limited = { ...call(0, 'done', [0, 6000]), waits: [{ from: 100, to: 5100 }] }
  const atWork = scheduleOf([limited], 0, 6000).steps.map(({ at, running }) => [at, running])
  assert.deepEqual(atWork, [
    [0, 1],
    [100, 0],
    [5100, 1],
    [6000, 0],
  ])
})

test('calls that took no time have a place', () => {
  const { positionOf, timeAt } = scheduleOf([call(0, 'done', [7, 7]), call(1, 'interrupted', [7, null])], 7, 7)
  assert.deepEqual([positionOf(7), timeAt(0.5)], [0, 7])
})

test('in a graph of 100 nodes every edge runs rightwards, and no two nodes overlap', () => {
  const deps = (n) => [n >> 1, (n * 7) % 13, n - 9].filter((dep) => dep >= 0 && dep < n).map(String)
  const nodes = Array.from({ length: 100 }, (_, n) => ({ id: String(n), deps: deps(n), after: null }))
  const { positions, edges, height } = layOut(nodes)
  assert.ok(edges.length > 200)
  for (const { from, to } of edges) assert.ok(positions[from].x + NODE.width < positions[to.id].x)
  for (const a of positions) {
    assert.ok(a.y >= NODE.height / 2 && a.y <= height - NODE.height / 2)
    assert.ok(positions.every((b) => a === b || a.x !== b.x || Math.abs(a.y - b.y) > NODE.height))
  }
})
