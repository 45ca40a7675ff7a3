// The `api` back end against an instant model on loopback, and its Grep beside ripgrep.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { json } from 'node:stream/consumers'
import { WFX, chain, clock, fanOut, folder, kib, median, row, run, sample, script, start } from './kit.mjs'

export const title = 'The built-in agent'

/** Runs a script against a Chat Completions server whose `reply` gives each message. */
async function against(reply, dir, ...flags) {
  const server = createServer(async (request, response) => {
    const delta = await reply(await json(request), child)
    const chunk = { choices: [{ index: 0, delta, finish_reason: delta.tool_calls ? 'tool_calls' : 'stop' }] }
    const usage = { choices: [], usage: { prompt_tokens: 10, completion_tokens: 5 } }
    response.setHeader('content-type', 'text/event-stream')
    response.end(`data: ${JSON.stringify(chunk)}\n\ndata: ${JSON.stringify(usage)}\n\ndata: [DONE]\n\n`)
  }).listen({ port: 0, host: '127.0.0.1', backlog: 1024 })
  await once(server, 'listening')
  const env = { OPENAI_BASE_URL: `http://127.0.0.1:${server.address().port}/v1`, OPENAI_API_KEY: 'made-up' }
  const child = start(dir, [WFX, 'exec', 'flow.js', '--agent', 'api', '--model', 'openai/instant', ...flags], { env })
  const took = await clock(async () => assert.equal((await child.done)[0], 0))
  server.close()
  return took
}

async function memoryAt(width) {
  const { promise: together, resolve } = Promise.withResolvers()
  let [waiting, peak] = [0, 0]
  const reply = async (_, wfx) => {
    if (++waiting === width) resolve((peak = kib(wfx.pid, 'VmHWM')))
    await together
    return { content: 'done' }
  }
  await against(reply, folder({ 'flow.js': script(fanOut(width)) }), '--concurrency', `${width}`)
  return peak / 1024
}

/** From the model's asking for a search to its getting the result. */
async function grep(dir, pattern) {
  let [asked, times] = [0, []]
  const reply = ({ messages }) => {
    if (messages.at(-1).role === 'tool') {
      assert.match(messages.at(-1).content, /m7\/f77\.rs/)
      times.push(performance.now() - asked)
      return { content: 'found' }
    }
    asked = performance.now()
    const call = { name: 'Grep', arguments: JSON.stringify({ pattern, output_mode: 'content' }) }
    return { tool_calls: [{ index: 0, id: 'call', type: 'function', function: call }] }
  }
  await against(reply, dir)
  return median(times)
}

export async function* rows() {
  const instant = () => ({ content: 'done' })
  for (const [name, workload, width] of [['in a chain', chain, '1'], ['64 at a time', fanOut, '64']]) {
    const flags = ['--concurrency', width, '--max-calls', '10000']
    const timeOf = (calls, count) => sample(count, () => against(instant, folder({ 'flow.js': script(workload(calls)) }), ...flags))
    yield row(`1,000 calls ${name}, the model's own time included`, await timeOf(1000, 3), { tenfold: await timeOf(10_000, 1) })
  }
  yield row('Peak memory with 100 agents at once', await memoryAt(100), { tenfold: await memoryAt(1000), unit: 'MiB' })

  const files = { 'flow.js': script(chain(9)) }
  for (let i = 0; i < 20_000; i++) {
    const lines = Array.from({ length: 200 }, (_, line) => `    let value_${line} = compute(${i}, "some text ${line * i}");`)
    files[`m${Math.floor(i / 100)}/f${i % 100}.rs`] = `${lines.join('\n')}\n${i === 777 ? 'fn rare_needle() {}\n' : ''}`
  }
  const [tree, pattern] = [folder(files), 'fn \\w+_needle']
  const theirs = await sample(9, () => run(tree, ['rg', '--line-number', pattern, '.']).took)
  const ours = await grep(tree, pattern)
  yield row('Grep over 20,000 files (200 MB)', ours, { beside: { ripgrep: theirs } })
}
