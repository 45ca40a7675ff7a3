// Runs a server beside four hostile tenants, and times a quiet tenant's one-call runs. It fails if the server passes its
// memory, ends or loses its lease, or if one of those runs fails or repeats its call. The times are only printed.
// usage: main.mjs WFX SECONDS [POSTGRES_URL]
import assert from 'node:assert/strict'
import { once } from 'node:events'
import fs from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { WFX, cleanUp, clock, env, folder, freePort, kib, request, run, start, until } from '../kit.mjs'
import { serveModel } from './model.mjs'

const MEMORY_MIB = 1024
const MOST_MIB = 1.3 * 1024
const seconds = Number(process.argv[3])
const store = process.argv[4] ? ['--store', process.argv[4]] : []
process.on('exit', cleanUp)

// The hostile tenants have a model of their own, so that the mock's work on their prompts is not in the times.
const [dir, port, quietModel, hostileModel] = [folder(), await freePort(), await freePort(), await freePort()]
const provider = (name, at) => `[providers.${name}]\nbase_url = 'http://127.0.0.1:${at}/v1'\n`
fs.mkdirSync(join(env.HOME, '.config/wfx'), { recursive: true })
fs.writeFileSync(join(env.HOME, '.config/wfx/settings.toml'), provider('quiet', quietModel) + provider('hostile', hostileModel))
let asked = 0
await serveModel(quietModel, () => ({ content: `answer ${++asked}` }))

const addTenant = (name, ...terms) => run(dir, [WFX, 'tenant', 'add', name, ...store, ...terms]).stdout.trim()
const headers = { authorization: `Bearer ${addTenant('quiet')}` }
const tokens = ['a', 'b', 'c', 'd'].map((name) => addTenant(name, '--models', 'hostile/model'))
const flags = ['--listen', `127.0.0.1:${port}`, '--agent', 'api', '--model', 'quiet/model', '--memory', `${MEMORY_MIB}`]
const log = join(dir, 'server.log')
const server = start(dir, [WFX, 'serve', ...flags, ...store], { stdio: ['ignore', 'ignore', fs.openSync(log, 'w')] })
await until('wfx serve', () => request(port, 'GET', '/healthz'))

let runs = 0
async function oneCall() {
  const { status, result } = JSON.parse(await request(port, 'POST', '/v1/runs?wait=true', { script: "return await agent('hi')" }, headers))
  assert.deepEqual([status, result], ['completed', `answer ${++runs}`])
}
await oneCall()

// Real clients have machines of their own, so these get only the time that the server leaves them.
const script = new URL('hostile.mjs', import.meta.url).pathname
const hostileArguments = [port, hostileModel, Math.min(15, seconds / 3), ...tokens].map(String)
const hostile = start(dir, ['nice', '-n', '10', 'node', script, ...hostileArguments], { stdio: ['ignore', 'inherit', 'inherit', 'ipc'] })
hostile.done.then(() => assert.fail('the hostile tenants ended early'))
const times = []
/** Gives what the hostile tenants have done by then. */
async function soakFor(duration) {
  for (const end = Date.now() + duration * 1000; Date.now() < end; await sleep(25)) times.push(await clock(oneCall))
  hostile.send('report')
  return (await once(hostile, 'message'))[0]
}
const didEnough = (seen) => seen.statuses[200] > 100
let seen = await soakFor(seconds)
// A short soak of a debug build on a slow machine needs longer to prove anything.
for (let more = 0; more < 60 && !didEnough(seen); more++) seen = await soakFor(1)

const peak = Math.round(kib(server.pid, 'VmHWM') / 1024)
times.sort((a, b) => a - b)
const percentile = (part) => times[Math.floor(part * (times.length - 1))].toFixed(1)
console.log(`${runs} quiet runs: median ${percentile(0.5)} ms, 99th percentile ${percentile(0.99)} ms, slowest ${percentile(1)} ms`)
console.log(`peak memory ${peak} MiB; hostile responses by status ${JSON.stringify(seen.statuses)}`)
console.log(`${Object.keys(seen.means).length} of ${seen.allMeans} means, ${Object.keys(seen.routes).length} of ${seen.allRoutes} routes`)

const troubles = fs.readFileSync(log, 'utf8').split('\n').filter((line) => /"level":"(WARN|ERROR)"|panicked/.test(line))
assert.deepEqual(troubles.slice(0, 5), [])
assert(peak < MOST_MIB, `the server held ${peak} MiB`)
assert(didEnough(seen) && !seen.statuses[500], 'the hostile tenants did too little, or broke something')
process.exit()
