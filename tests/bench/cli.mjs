// Whole processes: wfx with `simulate`, beside smol-wf with its debug provider. Both keep a durable store.
import assert from 'node:assert/strict'
import { join } from 'node:path'
import { WFX, chain, env, exec, fanOut, flushes, folder, load, ms, ratio, run, sample, script, start } from './kit.mjs'

export const columns = ['Workload', 'wfx', 'smol-wf', 'smol-wf ÷ wfx', 'Note']

const records = (n) => [
  `const text = JSON.stringify(Array.from({ length: ${n} }, (_, i) => (
    { id: i, file: 'src/m' + (i * 7919) % 400 + '.rs', line: (i * 104729) % 2000, note: 'finding number ' + i })))
  let length = 0
  for (let round = 0; round < 3; round++) {
    const groups = {}
    for (const record of JSON.parse(text)) (groups[record.file] ??= []).push(record)
    const section = (file) => groups[file].sort((a, b) => a.line - b.line || a.id - b.id)
      .map((record) => \`\${file}:\${record.line} \${record.note}\`).join('\\n')
    length += Object.keys(groups).sort().map(section).join('\\n\\n').length
  }`,
  'length',
]

function smol([body, result], expected, width = 3) {
  const dir = folder({ 'flow.mjs': `export const meta = { name: 'flow', description: 'flow' }\n${body}\nexport default ${result}\n` })
  const command = ['smol-wf', 'run', 'flow.mjs', '--agent-provider', 'debug', '--db', join(dir, 'db'), '--max-parallel-agents', `${width}`]
  return () => {
    const { took, stdout } = run(dir, command, { timeout: 20_000 })
    assert.match(stdout, new RegExp(`\\b${expected}\\b`))
    return took
  }
}

async function pair(name, workload, expected, count, flags = []) {
  const dir = folder({ 'flow.js': script(workload) })
  const ours = await sample(count, () => exec(dir, 'flow.js', expected, ...flags))
  const theirs = await sample(Math.min(count, 41), smol(workload, expected))
  return { dir, ours, row: [name, ms(ours), ms(theirs), ratio(theirs, ours)] }
}

export async function* rows() {
  const floor = await sample(41, () => run('/', ['true']).took)
  const one = await pair('One call', chain(1), 1, 41)
  yield [...one.row, `starting any process takes ${ms(floor)}`]

  const chained = await pair('1,000 calls in a chain', chain(1000), 1000, 5)
  yield [...chained.row, `${ratio(chained.ours, await sample(5, () => flushes(1000)))} 1,000 bare flushes`]
  const fanned = await pair('1,000 calls fanned out, 64 at a time', fanOut(1000), 1000, 5, ['--concurrency', '64'])
  yield [...fanned.row, 'smol-wf runs 3 at a time: it hangs at 16 and at 64']
  for (const n of [20_000, 200_000]) {
    const expected = new Function(script(records(n)))()
    yield (await pair(`Parse, group, sort and join ${n.toLocaleString('en')} records, three times`, records(n), expected, 3)).row
  }

  const large = folder({ 'chain.js': script(chain(10_000)), 'fan.js': script(fanOut(4000)) })
  const long = await sample(3, () => exec(large, 'chain.js', 10_000))
  yield ['10,000 calls in a chain', ms(long), '', '', `${ratio(long, chained.ours)} 1,000 calls`]
  const timeOf = (dir, ...args) => sample(5, () => run(dir, [WFX, ...args]).took)
  const [status, replay] = [await timeOf(large, 'status', 'latest'), await timeOf(large, 'replay', 'latest')]
  yield ['`status` of that run', ms(status), '', '', `${ratio(status, replay)} its replay`]
  yield ['`export` of that run', ms(await timeOf(large, 'export', 'latest', '-o', 'bundle'))]
  yield ['`diff` of that run with itself', ms(await timeOf(large, 'diff', 'latest', 'latest'))]
  yield ['`resume` of that run, all reused', ms(await timeOf(large, 'resume', 'latest'))]
  yield ['`report` of that run', ms(await timeOf(large, 'report', 'latest', '-o', 'report.html'))]

  const many = folder({ 'flow.js': 'return 1' })
  const command = [WFX, 'exec', 'flow.js', '--agent', 'simulate']
  await load(() => start(many, command, { env, stdio: 'ignore' }).done, { width: 4, most: 10_000 })
  const list = await timeOf(many, 'list')
  yield ['`list` over 10,000 runs', ms(list), '', '', `${ratio(list, one.ours)} a one-call process`]

  const node = (_, i) => ({ id: `n${i}`, prompt: `step ${i}`, deps: [i - 1, i - 7].filter((dep) => dep >= 0).map((dep) => `n${dep}`) })
  const graph = folder({ 'graph.json': JSON.stringify({ id: 'graph', nodes: Array.from({ length: 100 }, node) }) })
  const took = await timeOf(graph, 'exec', 'graph.json', '--agent', 'simulate', '--fresh')
  yield ['A JSON workflow of 100 nodes in a chain', ms(took), '', '', `${ms(took - one.ours)} more than one call`]
}
