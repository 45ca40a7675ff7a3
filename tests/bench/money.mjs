// The time and the cost of whole runs, against a mock of Anthropic's API that takes a second a reply.
import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { WFX, clock, env as bare, fanOut, folder, kib, row, script, start } from './kit.mjs'

export const title = 'A model that takes a second a reply'

const REPLY_MS = 1000
const MODEL = 'claude-sonnet-5-6'
/** The rates of a cache read and a cache write, as parts of the rate of input. */
const [READ, WRITE] = [0.1, 1.25]

/** The request up to the end of each block: its hash, its tokens, and whether the block is marked for the cache. */
function prefixes({ model, tools, system, messages }) {
  const list = (value) => (typeof value === 'string' ? [{ type: 'text', text: value }] : (value ?? []))
  const hash = createHash('sha1').update(model)
  let tokens = 0
  return [tools, system, ...messages.map((message) => message.content)].flatMap(list).map(({ cache_control, ...block }) => {
    const content = block.text ?? JSON.stringify(block)
    tokens += Math.ceil(content.length / 4)
    return { hash: hash.update(content).copy().digest('hex'), tokens, isMarked: Boolean(cache_control) }
  })
}

/** Anthropic's rules: a mark writes an entry of at least 1,024 tokens, and finds one up to 20 blocks before it. */
function useCache(cache, body) {
  const all = prefixes(body)
  const inReach = all.filter((_, at) => all.slice(at, at + 21).some((prefix) => prefix.isMarked))
  const read = inReach.findLast((prefix) => cache.has(prefix.hash))?.tokens ?? 0
  const entries = all.filter((prefix) => prefix.isMarked && prefix.tokens >= 1024)
  const cached = entries.at(-1)?.tokens ?? 0
  return { read, written: cached - read, fresh: all.at(-1).tokens - cached, entries }
}

function events(id, model, { read, written, fresh }, { tool, input, words }) {
  const usage = { input_tokens: fresh, cache_read_input_tokens: read, cache_creation_input_tokens: written, output_tokens: 1 }
  const block = tool ? { type: 'tool_use', id, name: tool, input: {} } : { type: 'text', text: '' }
  const delta = tool ? { type: 'input_json_delta', partial_json: JSON.stringify(input) } : { type: 'text_delta', text: words }
  return [
    { type: 'message_start', message: { id, type: 'message', role: 'assistant', model, content: [], usage } },
    { type: 'content_block_start', index: 0, content_block: block },
    { type: 'content_block_delta', index: 0, delta },
    { type: 'content_block_stop', index: 0 },
    { type: 'message_delta', delta: { stop_reason: tool ? 'tool_use' : 'end_turn' }, usage: { output_tokens: 5 } },
    { type: 'message_stop' },
  ].map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join('')
}

/** Runs a command against a server whose `reply` gives each message, and which refuses more than `admits` at once. */
async function against(reply, dir, command, { admits = Infinity, replyMs = REPLY_MS } = {}) {
  const cache = new Set()
  const seen = { answers: 0, paid: 0, uncached: 0, peak: 0 }
  let [inside, requests] = [0, 0]
  const server = createServer(async (request, response) => {
    const sent = await text(request)
    if (!request.url.match(/^\/v1\/messages(\?|$)/)) return response.writeHead(404).end()
    if (inside >= admits) return response.writeHead(429).end('{"error": {"type": "rate_limit_error"}}')
    inside++
    const body = JSON.parse(sent)
    const tokens = useCache(cache, body)
    seen.peak = Math.max(seen.peak, kib(child.pid, 'VmHWM') / 1024)
    await sleep(replyMs)
    // An entry can be read only once the reply has begun.
    for (const entry of tokens.entries) cache.add(entry.hash)
    seen.paid += tokens.fresh + READ * tokens.read + WRITE * tokens.written
    seen.uncached += tokens.fresh + tokens.read + tokens.written
    const message = reply(body)
    if (message.words === 'done') seen.answers++
    inside--
    response.writeHead(200, { 'content-type': 'text/event-stream' }).end(events(`id${requests++}`, body.model, tokens, message))
  }).listen({ port: 0, host: '127.0.0.1', backlog: 1024 })
  await once(server, 'listening')
  const env = {
    ANTHROPIC_BASE_URL: `http://127.0.0.1:${server.address().port}`,
    ANTHROPIC_API_KEY: 'sk-made-up-0123456789',
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1',
  }
  const child = start(dir, command, { env })
  const took = await clock(async () => assert.equal((await child.done)[0], 0))
  server.close()
  return { ...seen, seconds: took / 1000 }
}

const wfx = (agent) => [WFX, 'exec', 'flow.js', '--agent', agent, '--model', MODEL]
const done = () => ({ words: 'done' })

/** 24 agents that each read a file twice and answer, under wfx or under Claude Code's own `Workflow` tool. */
async function readers(command) {
  const flow = `export const meta = { name: 'readers', description: 'Reads a file' }
    return await parallel(Array.from({ length: 24 }, (_, i) => () => agent('READER ' + i)))`
  const dir = folder({ 'flow.js': flow, 'a.txt': 'seven boats\n' })
  const reply = ({ messages }) => {
    const turns = messages.filter((message) => message.role === 'assistant').length
    if (JSON.stringify(messages[0]).includes('READER')) {
      return turns < 2 ? { tool: 'Read', input: { file_path: `${dir}/a.txt` } } : done()
    }
    return turns === 0 ? { tool: 'Workflow', input: { script: flow } } : { words: 'It has run.' }
  }
  const result = await against(reply, dir, command)
  assert.equal(result.answers, 24)
  return result
}

/** A value that fits a schema. Its lists have two to four items, and `seed` decides that and each choice. */
function fitting(schema, seed) {
  const pick = (count) => createHash('sha1').update(seed).digest()[0] % count
  if (schema.enum) return schema.enum[pick(schema.enum.length)]
  switch (schema.type) {
    case 'object':
      return Object.fromEntries(Object.entries(schema.properties).map(([name, part]) => [name, fitting(part, seed + name)]))
    case 'array': {
      const length = Math.max(schema.minItems ?? 0, Math.min(schema.maxItems ?? Infinity, 2 + pick(3)))
      return Array.from({ length }, (_, i) => fitting(schema.items, seed + i))
    }
    case 'string':
      return `text ${pick(256)}`
    case 'boolean':
      return pick(2) === 0
    default:
      return (schema.minimum ?? 1) + pick(2)
  }
}

/** Reads a file up to three times, by its prompt, and then answers. */
function varied({ messages, tools = [] }) {
  const seed = JSON.stringify(messages[0].content, ['text'])
  const turns = messages.filter((message) => message.role === 'assistant').length
  const offered = (name) => tools.find((tool) => tool.name === name)
  if (offered('Read') && turns < fitting({ enum: [0, 1, 2, 3] }, seed)) return { tool: 'Read', input: { file_path: 'a.txt' } }
  const answer = offered('StructuredOutput')
  return answer ? { tool: answer.name, input: fitting(answer.input_schema, seed) } : done()
}

/** The example scripts that only read, each with the args of the earlier run and of the estimated one. */
const EXAMPLES = {
  review: [{ target: 'src/api' }, { target: 'src/db' }],
  audit: [{ areas: 'src/api,src/db', child: 'review' }, { areas: 'a,b,c,d,e', child: 'review' }],
  'judge-panel': [{ question: 'How should we shard the orders?' }, { question: 'Which queue should we use?' }],
}

/** Estimates each example after one run on other args, and then runs it. `scripts` is their folder. */
export async function* estimates(scripts) {
  const saved = Object.keys(EXAMPLES).map((name) => [`.claude/workflows/${name}.js`, readFileSync(join(scripts, `${name}.js`))])
  for (const [name, [earlier, args]] of Object.entries(EXAMPLES)) {
    const dir = folder({ ...Object.fromEntries(saved), 'a.txt': 'seven boats\n'.repeat(200) })
    const exec = (args) => ['exec', name, '--agent', 'api', '--model', MODEL, '--args', JSON.stringify(args)]
    const env = { ...bare, ANTHROPIC_API_KEY: 'sk-made-up-0123456789' }
    const json = (words) => JSON.parse(execFileSync(WFX, [...words, '--json'], { cwd: dir, env }))
    await against(varied, dir, [WFX, ...exec(earlier)], { replyMs: 0 })
    const { low, high } = json([...exec(args), '--estimate']).cost
    await against(varied, dir, [WFX, ...exec(args)], { replyMs: 0 })
    const { spent } = json(['status']).cost
    const place = `the real cost, $${spent.toFixed(3)}, is ${low <= spent && spent <= high ? 'inside' : 'OUTSIDE'} it`
    const range = `$${low.toFixed(3)} to $${high.toFixed(3)}`
    yield [`The estimate of \`${name}.js\` after one run on other args`, range, '', `${(high / low).toFixed(1)}-fold; ${place}`]
  }
}

export async function* rows() {
  const own = await readers(['claude', '-p', 'Run the workflow.', '--model', MODEL, '--allowedTools', 'Workflow,Read'])
  const beside = { 'the model alone': (3 * REPLY_MS) / 1000, "Claude Code's own workflow": own.seconds }
  const api = await readers(wfx('api'))
  yield row('24 agents that read a file twice, on `api`', api.seconds, { beside, unit: 's' })
  const [name, memory] = row('Their peak memory', api.peak, { unit: 'MiB' })
  yield [name, memory, '', `${Math.round((100 * api.peak) / own.peak)}% of Claude Code's (${Math.round(own.peak)} MiB)`]
  yield row('The same on `claude`', (await readers(wfx('claude'))).seconds, { beside, unit: 's' })

  const flow = `const head = 'A line of the shared brief, forty bytes\\n'.repeat(2000)
    return await parallel(Array.from({ length: 50 }, (_, i) => () => agent(head + 'Now review part ' + i)))`
  const shared = await against(done, folder({ 'flow.js': flow }), wfx('api'))
  assert.equal(shared.answers, 50)
  yield row('50 calls that share their first 20,000 tokens', (100 * shared.paid) / shared.uncached, { unit: '% of the uncached input' })

  const narrow = await against(done, folder({ 'flow.js': script(fanOut(200)) }), wfx('api'), { admits: 6 })
  assert.equal(narrow.answers, 200)
  const best = (Math.ceil(200 / 6) * REPLY_MS) / 1000
  yield row('200 calls against a server that admits six at once', narrow.seconds, { beside: { 'the best possible': best }, unit: 's' })

  yield* estimates(process.env.WFX_EXAMPLES)
}
