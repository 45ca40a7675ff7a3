// Commands on a run whose agents each made 40 tool calls of 30 KB: their time, their memory and what a fork adds.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import fs from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { WFX, clock, fanOut, folder, median, row, run, sample, script, start, timing } from './kit.mjs'

export const title = 'Transcripts: 300 agents, each with 40 tool calls of 30 KB'

const LONG = `${'x'.repeat(94)}\n`.repeat(300)
const FLAGS = ['--agent', 'api', '--model', 'openai/instant', '--max-calls', '100000', '--concurrency', '8']

/** A model that has each agent read a file `reads` times. It asks for all of them at once, so that the benchmark need not
 * send each conversation 40 times. */
async function reader(reads) {
  const calls = Array.from({ length: reads }, (_, index) => {
    return { index, id: `read${index}`, type: 'function', function: { name: 'Read', arguments: '{"file_path":"long.txt"}' } }
  })
  const server = createServer(async (request, response) => {
    const hasRead = Number(request.headers['content-length']) > 100_000 || reads === 0
    await once(request.resume(), 'end')
    const choice = hasRead ? { delta: { content: 'done' }, finish_reason: 'stop' } : { delta: { tool_calls: calls }, finish_reason: 'tool_calls' }
    response.setHeader('content-type', 'text/event-stream')
    response.end(`data: ${JSON.stringify({ choices: [{ index: 0, ...choice }] })}\n\ndata: [DONE]\n\n`)
  }).listen({ port: 0, host: '127.0.0.1' })
  await once(server, 'listening')
  return { server, env: { OPENAI_BASE_URL: `http://127.0.0.1:${server.address().port}/v1`, OPENAI_API_KEY: 'made-up' } }
}

const workflow = (agents, last) => script([`${fanOut(agents)[0]}\nawait agent('${last}')`, 'answers.length'])

/** The time in milliseconds and the peak memory in MiB of one command. */
async function measure({ dir, env }, ...args) {
  const child = start(dir, ['time', '-f', '%M', '-o', 'peak', WFX, ...args], { env })
  const took = await clock(async () => assert.equal((await child.done)[0], 0, args.join(' ')))
  return { took, peak: Number(fs.readFileSync(join(dir, 'peak'), 'utf8')) / 1024 }
}

const diskUse = (dir) => parseInt(run(dir, ['du', '-sk', '.claude']).stdout)

async function measureAll(agents, reads) {
  const { server, env } = await reader(reads)
  const job = { env, dir: folder({ 'flow.js': workflow(agents, 'last'), 'long.txt': LONG }) }
  const figures = { exec: await measure(job, 'exec', 'flow.js', ...FLAGS) }
  figures.statusTime = await sample(7, timing(job.dir, [WFX, 'status'], 'completed', 5))
  if (reads > 0) {
    const first = JSON.parse(run(job.dir, [WFX, 'status', '--json']).stdout).run_id
    figures.status = await measure(job, 'status')
    figures.replay = await measure(job, 'replay', first)
    figures.export = await measure(job, 'export', first, '-o', 'run.wfx')
    figures.bundle = await measure(job, 'replay', 'run.wfx')
    figures.report = await measure(job, 'report', first, '-o', 'run.html')
    const size = diskUse(job.dir)
    figures.forks = []
    for (let edit = 1; edit <= 21; edit++) {
      fs.writeFileSync(join(job.dir, 'flow.js'), workflow(agents, `edit ${edit}`))
      figures.forks.push(await measure(job, 'resume', first, '--script', 'flow.js'))
    }
    figures.added = (100 * (diskUse(job.dir) - size)) / figures.forks.length / size
  }
  server.close()
  fs.rmSync(job.dir, { recursive: true })
  return figures
}

export async function* rows() {
  const [bare, usual, large] = [await measureAll(300, 0), await measureAll(300, 40), await measureAll(3000, 40)]
  const both = (name, pick, options) => row(name, pick(usual), { tenfold: pick(large), ...options })
  const commands = { exec: '`exec`', status: '`status`', replay: '`replay`', export: '`export`', bundle: '`replay` of the bundle', report: '`report`' }
  for (const [key, name] of Object.entries(commands)) yield both(`Peak memory of ${name}`, (it) => it[key].peak, { unit: 'MiB' })
  yield both('Peak memory of `resume`', (it) => Math.max(...it.forks.map((fork) => fork.peak)), { unit: 'MiB' })
  yield both('`status`', (it) => it.statusTime, { beside: { 'with no tool calls': bare.statusTime } })
  yield both('`replay`, timed once', (it) => it.replay.took)
  yield both('`export`, timed once', (it) => it.export.took)
  const timeOf = (forks) => median(forks.map((fork) => fork.took))
  yield both('The twentieth edit of the last prompt', (it) => timeOf(it.forks.slice(-3)), { beside: { 'the first': timeOf(usual.forks.slice(0, 3)) } })
  yield both("What each edit adds to the run's size", (it) => it.added, { unit: '%' })
}
