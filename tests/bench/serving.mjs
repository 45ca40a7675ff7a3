// What the `server` and `postgres` sections share: a wfx server, and the four workloads of any engine.
import assert from 'node:assert/strict'
import { WFX, chain, clock, fanOut, folder, freePort, load, race, request, row, run, script, start, until } from './kit.mjs'

/** `store` is the flags that `tenant` and `serve` share. */
export async function serve({ store = [], flags = [], agent = 'simulate' } = {}) {
  const [dir, port] = [folder(), await freePort()]
  const server = start(dir, [WFX, 'serve', '--listen', `127.0.0.1:${port}`, '--agent', agent, ...store, ...flags])
  await until('wfx serve', () => request(port, 'GET', '/healthz'))
  server.metric = async (name) => Number((await request(port, 'GET', '/metrics')).match(new RegExp(`^${name} (\\d+)`, 'm'))[1])
  server.url = `http://127.0.0.1:${port}`
  server.token = (name, ...quotas) => run(dir, [WFX, 'tenant', 'add', name, ...store, ...quotas]).stdout.trim()
  server.tenant = (...args) => {
    const headers = { authorization: `Bearer ${server.token(...args)}` }
    return async (body, wait = true) => JSON.parse(await request(port, 'POST', `/v1/runs?wait=${wait}`, body, headers))
  }
  return server
}

/** An engine has `stop()`, and `flow(calls, fanned)`, which runs one new workflow to its end and gives its number of calls. */
export async function wfx(options) {
  const server = await serve(options)
  const post = server.tenant('bench')
  const flow = async (calls, fanned) => (await post({ script: script((fanned ? fanOut : chain)(calls)), concurrency: 64 })).result
  return { flow, stop: server.stop }
}

/** Gives each workload to the two engines in turns, and then stops them. */
export async function* compare(ours, peer, theirs) {
  const checked = ({ flow }, calls, fanned) => async () => assert.equal(await flow(calls, fanned), calls)
  async function both(name, measure, unit) {
    const [our, their] = await race(7, () => measure(ours), () => measure(theirs))
    return row(name, our, { beside: { [peer]: their }, unit })
  }
  const oneCall = (engine, width) => load(checked(engine, 1), { width, seconds: 2 })
  yield await both('A one-call run', async (engine) => (await oneCall(engine, 1)).median)
  yield await both('One-call runs, 64 in flight', async (engine) => (await oneCall(engine, 64)).perSecond, 'a second')
  yield await both('1,000 calls in a chain', (engine) => clock(checked(engine, 1000, false)))
  yield await both('1,000 calls fanned out', (engine) => clock(checked(engine, 1000, true)))
  await ours.stop()
  await theirs.stop()
}
