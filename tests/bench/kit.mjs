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
export const figure = (n) => Number(n.toPrecision(3)).toLocaleString('en')
export const ms = (n) => `${figure(n)} ms`
export const ratio = (a, b) => `${figure(a / b)}×`

export async function clock(work) {
  const start = performance.now()
  await work()
  return performance.now() - start
}

/** The median of `count` timings, after one that is thrown away. */
export async function sample(count, measure) {
  const times = []
  for (let i = 0; i <= count; i++) times.push(await measure())
  return median(times.slice(1))
}

/** Runs a whole process, which must succeed, and gives its output and wall time. */
export function run(cwd, [program, ...args], options = {}) {
  const start = performance.now()
  const done = spawnSync(program, args, { cwd, env, maxBuffer: 2 ** 30, timeout: 120_000, killSignal: 'SIGKILL', ...options })
  const took = performance.now() - start
  assert.equal(done.status, 0, `${program} ${args.join(' ')}: ${done.error ?? ''} ${done.stderr?.toString().slice(-2000)}`)
  return { took, stdout: done.stdout.toString() }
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
  const line = Buffer.alloc(700, 'x')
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
  `const answers = await parallel(Array.from({ length: ${n} }, (_, i) => () => agent('item ' + i)))`,
  'answers.filter(Boolean).length',
]
export const script = ([body, result]) => `${body}\nreturn ${result}\n`

/** Times `wfx exec` on a script, and checks what it returns. */
export function exec(dir, file, expected, ...flags) {
  const { took, stdout } = run(dir, [WFX, 'exec', file, '--agent', 'simulate', '--max-calls', '100000', ...flags])
  assert.equal(stdout.trim(), String(expected))
  return took
}
