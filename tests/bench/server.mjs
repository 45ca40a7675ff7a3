// `wfx serve` on its embedded store, beside Restate; then with a hostile tenant, and with 10,000 waiting runs.
import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { globSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { chain, folder, freePort, kib, load, request, row, script, start, until } from './kit.mjs'
import { compare, serve, wfx } from './serving.mjs'

export const title = '`serve`'

const HOSTILE = [
  'while (true) {}',
  'const all = []; while (true) all.push(new Array(1e5).fill(all.length))',
  'const down = () => down() + 1; down()',
  "while (true) { for (let i = 0; i < 4000; i++) log('x'.repeat(1000)); await new Promise((go) => setTimeout(go)) }",
]

async function restate() {
  const dir = folder()
  const [node, admin, ingress, service] = [await freePort(), await freePort(), await freePort(), await freePort()]
  const [binary] = globSync(`${import.meta.dirname}/../node_modules/@restatedev/restate-server-*/bin/restate-server`)
  const env = {
    RESTATE_ADMIN__BIND_ADDRESS: `127.0.0.1:${admin}`,
    RESTATE_INGRESS__BIND_ADDRESS: `127.0.0.1:${ingress}`,
    RESTATE_DISABLE_TELEMETRY: 'true',
    RESTATE_LOGGING: 'WARN',
  }
  const network = ['--listen-mode', 'tcp', '--bind-ip', '127.0.0.1', '--advertised-host', '127.0.0.1', '--bind-port', `${node}`]
  const processes = [
    start(dir, [binary, '--base-dir', dir, '--log-filter', 'warn', ...network], { env }),
    start(dir, ['node', `${import.meta.dirname}/peers/restate.mjs`, `${service}`], { env }),
  ]
  const flow = async (calls, fanned) => JSON.parse(await request(ingress, 'POST', `/flow/${randomUUID()}/run`, { calls, fanned }))
  await until('Restate', () => request(admin, 'POST', '/deployments', { uri: `http://127.0.0.1:${service}` }))
  await until('its service', () => flow(1))
  return { flow, stop: () => Promise.all(processes.map((process) => process.stop())) }
}

async function besideAHostileTenant() {
  const server = await serve()
  const [good, bad] = [server.tenant('good'), server.tenant('bad')]
  let over = false
  const attack = async (text) => {
    while (!over) assert.equal((await bad({ script: text }).catch(() => ({ status: 'failed' }))).status, 'failed')
  }
  const attacks = HOSTILE.flatMap((text) => Array.from({ length: 8 }, () => attack(text)))
  await sleep(1000)
  const one = async () => assert.equal((await good({ script: script(chain(1)) })).status, 'completed')
  const { median } = await load(one, { width: 1, seconds: 8 })
  over = true
  await server.stop()
  await Promise.all(attacks)
  return median
}

/** The memory that each of 10,000 runs adds, while it waits for a timer after one call. */
async function perWaitingRun() {
  const sandboxes = 200
  const server = await serve({ flags: ['--sandboxes', `${sandboxes}`, '--memory', '16384'] })
  // One tenant may have only half of the pool.
  const tenants = ['a', 'b'].map((name) => server.tenant(name, '--runs', '20000', '--sandboxes', `${sandboxes}`))
  let sent = 0
  const wait = () => tenants[sent++ % 2]({ script: "await agent('first'); await new Promise((go) => setTimeout(go, 36e5))" }, false)
  // Resident size would count the runtime's shared pages once for each sandbox.
  const memory = () => kib(server.pid, 'Pss', 'smaps_rollup')
  const evicted = async () => {
    await sleep(4000)
    await until('every run to be evicted', async () => (await server.metric('wfx_sandboxes')) === 0)
  }
  await load(wait, { width: 16, most: 300 })
  await evicted()
  const before = memory()
  await load(wait, { width: 16, most: 10_000 })
  await evicted()
  assert.equal(await server.metric('wfx_runs_held'), 10_300)
  const each = (memory() - before) / 10_000
  await server.stop()
  return each
}

export async function* rows() {
  yield* compare(await wfx(), 'Restate', await restate())
  yield row('A one-call run beside a hostile tenant', await besideAHostileTenant())
  yield row('Each of 10,000 waiting runs', await perWaitingRun(), { unit: 'KiB' })
}
