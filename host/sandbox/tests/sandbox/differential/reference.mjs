// Runs scripts under V8, with the primitives written straight from docs/scripts.md and the same made-up host as
// ../host.rs. Reads `{ source, args, peri, children }` as JSON, and prints the calls, logs and result.

import { createHash } from 'node:crypto'
import { readFileSync } from 'node:fs'
import process from 'node:process'

const { source, args, peri, children } = JSON.parse(readFileSync(0, 'utf8'))
const AsyncFunction = (async () => {}).constructor
const nextTurn = () => new Promise(globalThis.setImmediate)
const [calls, logs] = [[], []]
let [now, order, spent, timers, due] = [0, 0, 0, 0, []]

const after = (delay, action, timer) => due.push({ time: now + delay, order: order++, action, timer })

function answer(prompt, schema) {
  if (prompt.split(' ')[0] === 'fail') return null
  if (prompt.startsWith('json ')) return JSON.parse(prompt.slice(5))
  return schema ? { re: prompt } : `re: ${prompt}`
}

function agent(prompt, options) {
  const all = { prompt, ...options }
  const names = Object.keys(all).filter((it) => !['label', 'phase', 'retrySafe', 'retries', 'timeoutMs'].includes(it))
  const keyed = Object.fromEntries(names.sort().map((name) => [name, all[name]]))
  const key = createHash('sha256')
    .update(`${prompt}\n${JSON.stringify(keyed)}`)
    .digest()
  calls.push([key.toString('hex'), prompt.toWellFormed()])
  return new Promise((resolve, reject) => {
    after(key[0], () => {
      if (prompt.startsWith('reject ')) return reject(new Error(prompt.slice(7)))
      spent += 10
      resolve(answer(prompt.toWellFormed(), options?.schema))
    })
  })
}

async function parallel(thunks) {
  return Promise.all(
    thunks.map(async (thunk) => {
      try {
        return await thunk()
      } catch {
        return null
      }
    }),
  )
}

async function pipeline(items, ...stages) {
  return Promise.all(
    items.map(async (item, index) => {
      let previous = item
      try {
        for (const stage of stages.flat()) {
          previous = await stage(previous, item, index)
          if (previous === null && !peri) return null
        }
      } catch {
        return null
      }
      return previous
    }),
  )
}

const compile = (text) => new AsyncFunction('args', `'use strict'; { ${text.replace(/^export /m, '')}\n}`)

Object.assign(globalThis, {
  agent,
  parallel,
  pipeline,
  phase() {},
  log: (line) => void logs.push(line),
  budget: { total: 1000, spent: () => spent, remaining: () => Math.max(0, 1000 - spent) },
  workflow: (name, given) => new Promise((resolve) => after(0, () => resolve(compile(children[name])(given)))),
  setTimeout(callback, ms, ...extra) {
    after(ms >= 1 ? Math.trunc(ms) : 1, () => callback(...extra), ++timers)
    return timers
  },
  clearTimeout(timer) {
    due = due.filter((it) => it.timer === undefined || it.timer !== timer)
  },
})

let result
compile(source)(args).then((value) => (result = JSON.stringify(value) ?? 'null'))
for (await nextTurn(); result === undefined; await nextTurn()) {
  const next = due.sort((a, b) => a.time - b.time || a.order - b.order).shift()
  now = next.time
  next.action()
}
process.stdout.write(JSON.stringify({ calls, logs, result }))
