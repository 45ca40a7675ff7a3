// Whole processes: `wfx exec` with `simulate`, beside smol-wf with its debug provider. Both keep a durable store.
import { join } from 'node:path'
import { SIMULATE, WFX, chain, fanOut, flushes, folder, race, row, sample, script, timing } from './kit.mjs'

export const title = '`exec`'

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

const logLines = (n) => [
  `const line = (_, i) => \`2026-03-\${10 + i % 19} \${['INFO', 'WARN', 'ERROR'][i % 3]} job=\${(i * 7919) % 977} took \${i % 812} ms: Step \${i}\`
  const totals = new Map()
  for (const text of Array.from({ length: ${n} }, line).join('\\n').split('\\n')) {
    const [, level, job, took, rest] = text.match(/^\\S+ (\\w+) job=(\\d+) took (\\d+) ms: (.*)$/)
    const key = level.toLowerCase() + '/' + job
    totals.set(key, (totals.get(key) ?? 0) + Number(took) + rest.replace(/\\d+/g, '#').length)
  }`,
  '[...totals.values()].reduce((sum, total) => sum + total)',
]

const stages = (n) => [
  `const schema = { type: 'object', required: ['title', 'tags'], properties: { title: { type: 'string' }, tags: { type: 'array', items: { type: 'string' } } } }
  const stage = (name) => (before, item) => agent(\`\${name} \${item}: \${JSON.stringify(before)}\\n\${'Some context. '.repeat(150)}\`, { schema })
  const done = await pipeline(Array.from({ length: ${n} }, (_, i) => i), stage('Find'), stage('Check'), stage('Sum up'))`,
  'done.filter((it) => Array.isArray(it.tags)).length',
]

function wfx(workload, expected, { times, flags = [] } = {}) {
  return timing(folder({ 'flow.js': script(workload) }), [WFX, 'exec', 'flow.js', ...SIMULATE, ...flags], `${expected}\n`, times)
}

/** Three calls at once is its best: it hangs at 16 and at 64. */
function smol([body, result], expected, { times } = {}) {
  const dir = folder({ 'flow.mjs': `export const meta = { name: 'flow', description: 'flow' }\n${body}\nexport default ${result}\n` })
  const flags = ['--agent-provider', 'debug', '--db', join(dir, 'db'), '--max-parallel-agents', '3']
  return timing(dir, ['smol-wf', 'run', 'flow.mjs', ...flags], new RegExp(`"results": ${expected}\\b`), times)
}

function graph(nodes) {
  const node = (_, i) => ({ id: `n${i}`, prompt: `step ${i}`, deps: [i - 1, i - 7].filter((dep) => dep >= 0).map((dep) => `n${dep}`) })
  const dir = folder({ 'graph.json': JSON.stringify({ id: 'graph', nodes: Array.from({ length: nodes }, node) }) })
  return timing(dir, [WFX, 'exec', 'graph.json', ...SIMULATE, '--fresh', '--json'], `"live":${nodes}`)
}

/** `also` holds measures of other things to compare with. */
async function beside(name, workload, size, { expect = (n) => n, flags, also = {} } = {}) {
  const [usual, expected] = [workload(size), expect(size)]
  const [ours, ...others] = await race(7, wfx(usual, expected, { flags }), smol(usual, expected), ...Object.values(also))
  const tenfold = await sample(3, wfx(workload(size * 10), expect(size * 10), { flags }))
  return row(name, ours, { tenfold, beside: Object.fromEntries(['smol-wf', ...Object.keys(also)].map((what, i) => [what, others[i]])) })
}

export async function* rows() {
  const [ours, theirs] = await race(15, wfx(chain(1), 1, { times: 20 }), smol(chain(1), 1, { times: 20 }))
  yield row('One call', ours, { beside: { 'smol-wf': theirs } })
  yield await beside('1,000 calls in a chain', chain, 1000, { also: { '1,000 bare flushes': () => flushes(1000) } })
  yield await beside('1,000 calls fanned out, 64 at a time', fanOut, 1000, { flags: ['--concurrency', '64'] })
  yield await beside('A pipeline of 100 items and 3 stages, with schemas', stages, 100)
  const asInNode = (workload) => ({ expect: (n) => new Function(script(workload(n)))() })
  yield await beside('Parse, group, sort and join 20,000 records, three times', records, 20_000, asInNode(records))
  yield await beside('Match and tally 20,000 log lines', logLines, 20_000, asInNode(logLines))
  const [usual, tenfold] = await race(5, graph(10), graph(100))
  yield row('A JSON workflow of 10 nodes in a chain', usual, { tenfold })
}
