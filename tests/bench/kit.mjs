// What the sections share: scratch folders, processes, clocks and figures.
import assert from 'node:assert/strict'
import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import http from 'node:http'
import net from 'node:net'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { text } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'

export const WFX = process.argv[2]
const root = fs.mkdtempSync(join(tmpdir(), 'wfx-bench-'))
fs.chmodSync(root, 0o711)
const started = new Set()

/** No credential of the user's reaches anything that the benchmark starts. */
export const env = { PATH: process.env.PATH, HOME: join(root, 'home'), NODE_ENV: 'production', DO_NOT_TRACK: '1' }
fs.mkdirSync(env.HOME)

export function cleanUp() {
  for (const child of started) child.kill('SIGKILL')
  fs.rmSync(root, { recursive: true, force: true, maxRetries: 5 })
}

/** A new folder that holds these files. */
export function folder(files = {}) {
  const dir = fs.mkdtempSync(join(root, 'w'))
  for (const [name, content] of Object.entries(files)) {
    fs.mkdirSync(dirname(join(dir, name)), { recursive: true })
    fs.writeFileSync(join(dir, name), content)
  }
  return dir
}

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1]
const figure = (n) => Number(n.toPrecision(3)).toLocaleString('en')

/** The cells of a row: wfx's figure, the same at ten times the size, and each figure in `beside` as a ratio to it. */
export function row(name, ours, { tenfold, beside = {}, unit = 'ms' } = {}) {
  const cell = (n) => `${figure(n)} ${unit}`
  const compare = ([what, theirs]) => {
    const lead = unit === 'a second' ? ours / theirs : theirs / ours
    return `${lead >= 1 ? `${figure(lead)}× faster` : `${figure(1 / lead)}× slower`} than ${what} (${cell(theirs)})`
  }
  return [name, cell(ours), tenfold ? cell(tenfold) : '', Object.entries(beside).map(compare).join('; ')]
}

export async function clock(work) {
  const start = performance.now()
  await work()
  return performance.now() - start
}

/** The median of `count` timings of each measure, after one that is thrown away. They take turns, so drift hits all alike. */
export async function race(count, ...measures) {
  const times = measures.map(() => [])
  for (let round = 0; round <= count; round++) {
    for (const [i, measure] of measures.entries()) times[i].push(await measure())
  }
  return times.map((all) => median(all.slice(1)))
}

export const sample = async (count, measure) => (await race(count, measure))[0]

/** Runs a whole process, which must exit as expected, and gives its output and wall time. */
export function run(cwd, [program, ...args], { exits = 0, ...options } = {}) {
  const start = performance.now()
  const done = spawnSync(program, args, { cwd, env, maxBuffer: 2 ** 30, timeout: 120_000, killSignal: 'SIGKILL', ...options })
  const took = performance.now() - start
  assert.equal(done.status, exits, `${program} ${args.join(' ')}: ${done.error ?? ''} ${done.stderr?.toString().slice(-2000)}`)
  return { took, stdout: done.stdout.toString() }
}

/** A measure of a process that succeeds and prints `expected`, if given. It is the mean of `times` starts by one shell,
 * because Node would add a millisecond to each. */
export function timing(cwd, command, expected, times = 1) {
  return () => {
    const { took, stdout } = run(cwd, ['sh', '-ec', `for _ in ${'. '.repeat(times)}; do "$@"; done`, 'sh', ...command])
    assert(!expected || stdout.split(expected).length > times, `${command.join(' ')} printed ${stdout.slice(0, 500)}`)
    return took / times
  }
}

/** Starts a process that lives until it is stopped or the benchmark ends. */
export function start(cwd, [program, ...args], options = {}) {
  const log = fs.openSync(join(folder(), 'log'), 'w')
  const child = spawn(program, args, { cwd, stdio: ['ignore', log, log], ...options, env: { ...env, ...options.env } })
  started.add(child)
  child.done = once(child, 'exit').finally(() => started.delete(child))
  child.stop = (signal = 'SIGKILL') => (child.kill(signal), child.done)
  return child
}

export async function until(what, test) {
  for (const deadline = Date.now() + 120_000; Date.now() < deadline; await sleep(20)) {
    if (await (async () => test())().catch(() => false)) return
  }
  throw new Error(`gave up waiting for ${what}`)
}

export async function freePort() {
  const server = net.createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = server.address()
  await once(server.close(), 'close')
  return port
}

/** A field of a process's file in /proc, in KiB. */
export const kib = (pid, field, file = 'status') => Number(fs.readFileSync(`/proc/${pid}/${file}`, 'utf8').match(`${field}:\\s+(\\d+)`)[1])

/** The time of `count` appends of one chained call's bytes, each flushed. */
export function flushes(count) {
  const file = fs.openSync(join(folder(), 'flushes'), 'a')
  const line = Buffer.alloc(750, 'x')
  const start = performance.now()
  for (let i = 0; i < count; i++) {
    fs.writeSync(file, line)
    fs.fdatasyncSync(file)
  }
  return performance.now() - start
}

export async function request(port, method, path, body, headers = {}) {
  const sent = http.request({ host: '127.0.0.1', port, method, path, headers: { 'content-type': 'application/json', ...headers } })
  const [response] = await once(sent.end(JSON.stringify(body)), 'response')
  const answer = await text(response)
  assert(response.statusCode < 300, `${path}: ${response.statusCode} ${answer}`)
  return answer
}

/** Keeps `width` calls of `work` going until `most` have begun or `seconds` have passed. */
export async function load(work, { width, most = Infinity, seconds = Infinity }) {
  const times = []
  const began = performance.now()
  const lane = async () => {
    while (most-- > 0 && performance.now() - began < seconds * 1000) times.push(await clock(work))
  }
  await Promise.all(Array.from({ length: width }, lane))
  return { median: median(times), perSecond: (times.length * 1000) / (performance.now() - began) }
}

// The workloads, as the body of a script and the expression that it returns.
export const chain = (n) => [`let done = 0\nfor (let i = 0; i < ${n}; i++) if (await agent('step ' + i)) done++`, 'done']
export const fanOut = (n) => [
  `const answers = []
  for (let from = 0; from < ${n}; from += 1000) {
    answers.push(...await parallel(Array.from({ length: Math.min(${n}, 1000) }, (_, i) => () => agent('item ' + (from + i)))))
  }`,
  'answers.filter(Boolean).length',
]
export const script = ([body, result]) => `${body}\nreturn ${result}\n`

export const SIMULATE = ['--agent', 'simulate', '--max-calls', '100000']

/** A new folder with a finished run of this workload in `flow.js`. */
export function ran(workload, flags = SIMULATE) {
  const dir = folder({ 'flow.js': script(workload) })
  run(dir, [WFX, 'exec', 'flow.js', ...flags])
  return dir
}
