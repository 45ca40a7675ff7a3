// What `--incremental` saves, and what its checks and the noting of a workspace cost.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import fs from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { WFX, clock, folder, race, row, run, sample, start, timing } from './kit.mjs'

export const title = 'Reuse'

const SOURCE = 'export const value = compute(1, "some text")\n'.repeat(80)
const REVIEW = join(process.env.WFX_EXAMPLES, 'nightly-review.js')

/** A repository with 500 files in `src`, and as many more elsewhere as make up `size`. */
function repository(size) {
  const dir = folder()
  for (let i = 0; i < size; i++) {
    const place = join(dir, i < 500 ? 'src' : `other/m${Math.floor(i / 100)}`)
    fs.mkdirSync(place, { recursive: true })
    fs.writeFileSync(join(place, `f${i}.js`), i < 500 ? `// ${i}\n${SOURCE}` : `// ${i % 100}\n`)
  }
  const commit = 'git init -q && git add . && git -c user.name=a -c user.email=a@example.com -c gc.auto=0 commit -qm first'
  run(dir, ['sh', '-c', `${commit} && sleep 2 && git status`])
  return dir
}

/** The reviewer reads its file, and finds a bug in every fifth file and in each that was changed. */
function reply({ messages, tools = [] }) {
  const said = JSON.stringify(messages)
  const [, file_path, number] = said.match(/Read (src\/f(\d+)\.js)/) ?? []
  if (!file_path) return { content: 'Fix the first five.' }
  const call = (name, input) => ({ tool_calls: [{ index: 0, id: `c${messages.length}`, function: { name, arguments: JSON.stringify(input) } }] })
  if (!messages.some(({ role }) => role === 'tool')) return call('Read', { file_path })
  const bugs = said.includes('changed();') ? ['line 82: changed is not defined'] : number % 5 ? [] : ['line 2: compute is not defined']
  const answer = tools.find((tool) => tool.function.parameters.properties?.bugs)
  return answer ? call(answer.function.name, { bugs }) : { content: JSON.stringify({ bugs }) }
}

/** A Chat Completions server that counts a token for every four bytes. */
async function model() {
  const seen = { tokens: 0 }
  const server = createServer(async (request, response) => {
    const sent = await text(request)
    const delta = reply(JSON.parse(sent))
    const usage = { prompt_tokens: sent.length >> 2, completion_tokens: JSON.stringify(delta).length >> 2 }
    seen.tokens += usage.prompt_tokens + usage.completion_tokens
    const chunk = { choices: [{ delta, finish_reason: delta.tool_calls ? 'tool_calls' : 'stop' }], usage }
    response.writeHead(200, { 'content-type': 'text/event-stream' }).end(`data: ${JSON.stringify(chunk)}\n\ndata: [DONE]\n\n`)
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  const env = { OPENAI_BASE_URL: `http://127.0.0.1:${server.address().port}/v1`, OPENAI_API_KEY: 'made-up' }

  /** Runs the nightly review, and gives its time and the tokens that it used. */
  return async (dir, pattern) => {
    const before = seen.tokens
    const command = [WFX, 'exec', REVIEW, '--incremental', '--agent', 'api', '--model', 'openai/mock', '--arg', `pattern=${pattern}`]
    const took = await clock(async () => assert.deepEqual(await start(dir, command, { env }).done, [0, null]))
    return { took, tokens: seen.tokens - before }
  }
}

export async function* rows() {
  const review = await model()
  const usual = repository(20_000)
  const full = await review(usual, 'src/*.js')
  for (let i = 1; i <= 5; i++) fs.appendFileSync(join(usual, `src/f${i * 77}.js`), 'changed();\n')
  const { tokens } = await review(usual, 'src/*.js')
  yield row("`nightly-review.js` on 500 files after five change, as a share of a full run's tokens", (100 * tokens) / full.tokens, { unit: '%' })

  const unchanged = (dir, pattern) => async () => {
    const { took, tokens } = await review(dir, pattern)
    assert.equal(tokens, 0)
    return took
  }
  yield row('The same with no change and no request, among 20,000 files', await sample(5, unchanged(usual, 'src/*.js')))

  // A script that ends at once notes its workspace once, and a simulated run does not note it.
  const script = join(folder({ 'flow.js': 'return 1' }), 'flow.js')
  for (const [size, dir] of [['20,000', usual], ['200,000', repository(200_000)]]) {
    const exec = (agent) => timing(dir, [WFX, 'exec', script, '--agent', agent, '--runs-dir', folder()], '1\n')
    const [noted, bare, status] = await race(7, exec('none'), exec('simulate'), timing(dir, ['git', 'status']))
    yield row(`Noting the state of ${size} files`, noted - bare, { beside: { '`git status`': status } })
  }

  // Each earlier run saw another version of one file, so each adds answers that the look-up must pass over.
  const [one, many] = [repository(500), repository(500)]
  await review(one, 'src/f1?.js')
  for (let i = 0; i < 1000; i++) {
    fs.appendFileSync(join(many, `src/f1${i % 10}.js`), `// ${i}\n`)
    await review(many, 'src/f1?.js')
  }
  const [afterMany, afterOne] = await race(9, unchanged(many, 'src/f1?.js'), unchanged(one, 'src/f1?.js'))
  yield row('A run that looks up 14 calls among 1,000 earlier runs', afterMany, { beside: { 'with one earlier run': afterOne } })
}
