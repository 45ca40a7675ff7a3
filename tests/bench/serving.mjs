// What the `server` and `postgres` sections share: a wfx server, and the four workloads of any engine.
import assert from 'node:assert/strict'
import { WFX, chain, clock, fanOut, figure, folder, freePort, load, ms, ratio, request, run, sample, script, start, until } from './kit.mjs'

/** `store` is the flags that `tenant` and `serve` share. */
export async function serve({ store = [], flags = [], agent = 'simulate' } = {}) {
  const [dir, port] = [folder(), await freePort()]
  const server = start(dir, [WFX, 'serve', '--listen', `127.0.0.1:${port}`, '--agent', agent, ...store, ...flags])
  await until('wfx serve', () => request(port, 'GET', '/healthz'))
  server.metric = async (name) => Number((await request(port, 'GET', '/metrics')).match(new RegExp(`^${name} (\\d+)`, 'm'))[1])
  server.tenant = (name, ...quotas) => {
    const headers = { authorization: `Bearer ${run(dir, [WFX, 'tenant', 'add', name, ...store, ...quotas]).stdout.trim()}` }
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

export function* compare(ours, theirs) {
  const timed = (name, key) => [name, ms(ours[key]), ms(theirs[key]), ratio(theirs[key], ours[key])]
  yield timed('A one-call run, median', 'latency')
  yield ['One-call runs a second, 64 in flight', figure(ours.perSecond), figure(theirs.perSecond), ratio(ours.perSecond, theirs.perSecond)]
  yield timed('1,000 calls in a chain', 'chain')
  yield timed('1,000 calls fanned out', 'fanOut')
}
