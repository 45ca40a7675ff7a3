// The same fan-out through each front end, from starting the process to having the result.
import assert from 'node:assert/strict'
import { createInterface } from 'node:readline'
import { WFX, clock, exec, fanOut, folder, ms, ratio, sample, script, start } from './kit.mjs'

export const columns = ['1,000 calls fanned out, 64 at a time', 'Time', 'Compared with `exec`']

const SCRIPT = script(fanOut(1000))

/** Sends `opening`, and gives each frame to `hear` until it returns a result. */
async function converse(dir, args, opening, hear) {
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
  assert.equal(await Promise.race([result, child.done.then(() => new Promise((late) => setTimeout(late, 1000)))]), 1000)
  child.stdin.end()
}

function rpc(dir) {
  const opening = { id: 1, method: 'workflow/start', params: { runId: 'bench', cwd: dir, script: SCRIPT, maxConcurrency: 64 } }
  return converse(dir, ['rpc'], opening, ({ id, method, params }, send, end) => {
    if (method === 'agent/run') send({ id, result: { kind: 'ok', output: `an answer to ${params.prompt}`, usage: { outputTokens: 5 } } })
    if (method === 'workflow/done') end(params.returnValue)
  })
}

function mcp(dir) {
  const params = { protocolVersion: '2025-06-18', capabilities: {}, clientInfo: { name: 'bench', version: '1' } }
  return converse(dir, ['mcp', '--agent', 'simulate', '--concurrency', '64'], { id: 1, method: 'initialize', params }, ({ id, result }, send, end) => {
    if (id === 2) end(JSON.parse(result.content[0].text).result)
    if (id !== 1) return
    send({ method: 'notifications/initialized' })
    send({ id: 2, method: 'tools/call', params: { name: 'run', arguments: { script: SCRIPT, waitSeconds: 30 } } })
  })
}

export async function* rows() {
  const dir = folder({ 'flow.js': SCRIPT })
  const direct = await sample(15, () => exec(dir, 'flow.js', 1000, '--concurrency', '64'))
  yield ['`exec`', ms(direct)]
  for (const [name, front] of [['`rpc`, with a host in Node', rpc], ['`mcp`', mcp]]) {
    const took = await sample(15, () => clock(() => front(dir)))
    yield [name, ms(took), ratio(took, direct)]
  }
}
