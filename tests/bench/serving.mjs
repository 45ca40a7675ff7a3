// What the `server` and `postgres` sections share: a wfx server, and the four workloads of any engine.
import assert from 'node:assert/strict'
import { WFX, chain, clock, fanOut, folder, freePort, load, request, row, run, sample, script, start, until } from './kit.mjs'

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

export async function measureWfx(options) {
  const server = await serve(options)
  const post = server.tenant('bench')
  const figures = await measure(async (calls, fanned) => {
    return (await post({ script: script((fanned ? fanOut : chain)(calls)), concurrency: 64 })).result
  })
  await server.stop()
  return figures
}

/** `flow(calls, fanned)` runs one new workflow to its end, and gives the number of calls that it made. */
export async function measure(flow) {
  const checked = (calls, fanned) => async () => assert.equal(await flow(calls, fanned), calls)
  await load(checked(1), { width: 8, seconds: 2 })
  return {
    latency: (await load(checked(1), { width: 1, seconds: 4 })).median,
    perSecond: (await load(checked(1), { width: 64, seconds: 5 })).perSecond,
    chain: await sample(3, () => clock(checked(1000, false))),
    fanOut: await sample(3, () => clock(checked(1000, true))),
  }
}

export function* compare(ours, peer, theirs) {
  const of = (name, key, unit) => row(name, ours[key], { beside: { [peer]: theirs[key] }, unit })
  yield of('A one-call run', 'latency')
  yield of('One-call runs, 64 in flight', 'perSecond', 'a second')
  yield of('1,000 calls in a chain', 'chain')
  yield of('1,000 calls fanned out', 'fanOut')
}
