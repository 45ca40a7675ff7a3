// The same fan-out through each front end, from starting the process to having the result.
import assert from 'node:assert/strict'
import { createInterface } from 'node:readline'
import { SIMULATE, WFX, clock, fanOut, folder, race, row, run, script, start, timing } from './kit.mjs'
import { serve } from './serving.mjs'

export const title = 'Front ends: 1,000 calls fanned out'

const FLAGS = [...SIMULATE, '--concurrency', '64']

/** Sends `opening`, and gives each frame to `hear` until it returns a result. */
async function converse({ dir, calls }, args, opening, hear) {
  const child = start(dir, [WFX, ...args], { stdio: ['pipe', 'pipe', 'ignore'] })
  const send = (frame) => {
    // Replies to one burst go out together, as a host's would.
    child.stdin.cork()
    child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...frame })}\n`)
    process.nextTick(() => child.stdin.uncork())
  }
  const { promise: result, resolve } = Promise.withResolvers()
  createInterface({ input: child.stdout }).on('line', (line) => hear(JSON.parse(line), send, resolve))
  send(opening)
  assert.equal(await Promise.race([result, child.done.then(() => new Promise((late) => setTimeout(late, 1000)))]), calls)
  child.stdin.end()
}

function rpc(job) {
  const opening = { id: 1, method: 'workflow/start', params: { runId: 'bench', cwd: job.dir, script: job.text, maxConcurrency: 64 } }
  return converse(job, ['rpc', '--max-calls', '100000'], opening, ({ id, method, params }, send, end) => {
    if (method === 'agent/run') send({ id, result: { kind: 'ok', output: `an answer to ${params.prompt}`, usage: { outputTokens: 5 } } })
    if (method === 'workflow/done') end(params.returnValue)
  })
}

function mcp(job) {
  const params = { protocolVersion: '2025-06-18', capabilities: {}, clientInfo: { name: 'bench', version: '1' } }
  return converse(job, ['mcp', ...FLAGS], { id: 1, method: 'initialize', params }, ({ id, result }, send, end) => {
    if (id === 2) end(JSON.parse(result.content[0].text).result)
    if (id !== 1) return
    send({ method: 'notifications/initialized' })
    send({ id: 2, method: 'tools/call', params: { name: 'run', arguments: { script: job.text, waitSeconds: 30 } } })
  })
}

function detached({ dir, calls }) {
  const id = run(dir, [WFX, 'exec', 'flow.js', ...FLAGS, '--detach']).stdout.trim()
  assert.equal(Number(run(dir, [WFX, 'watch', id]).stdout), calls)
}

export async function* rows() {
  const [usual, large] = [1000, 10_000].map((calls) => {
    const text = script(fanOut(calls))
    return { calls, text, dir: folder({ 'flow.js': text }) }
  })
  const exec = ({ dir, calls }, ...flags) => timing(dir, [WFX, 'exec', 'flow.js', ...FLAGS, ...flags], `${calls}`)()
  const server = await serve()
  const asTenant = ['env', `WFX_TOKEN=${server.token('bench', '--calls-per-run', '100000')}`, WFX, '--server', server.url]
  const fronts = {
    '`exec --events`': (job) => exec(job, '--events'),
    '`exec --detach`, then `watch`': detached,
    '`exec --server`': ({ dir, calls }) => timing(dir, [...asTenant, 'exec', 'flow.js', ...FLAGS.slice(2)], `${calls}`)(),
    '`rpc`, with a host in Node': rpc,
    '`mcp`': mcp,
  }
  for (const [name, front] of Object.entries(fronts)) {
    const [ours, direct, tenfold] = await race(7, () => clock(() => front(usual)), () => exec(usual), () => clock(() => front(large)))
    yield row(name, ours, { tenfold, beside: { '`exec`': direct } })
  }
  await server.stop()
}
