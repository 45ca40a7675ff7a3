// Runs the chosen sections, and prints their rows as one Markdown table.
import { cpus, totalmem } from 'node:os'
import { chain, cleanUp, flushes, ran, sample } from './kit.mjs'

const ALL = ['exec', 'commands', 'audit', 'agents', 'money', 'reuse', 'steps', 'changes', 'transcripts', 'fronts', 'server', 'postgres', 'panel']
const chosen = process.argv.length > 3 ? process.argv.slice(3) : ALL
const print = (cells) => console.log(`| ${cells.join(' | ')} |`)

const flush = ((await sample(5, () => flushes(1000))) / 1000).toFixed(3)
console.log(`${cpus().length} cores (${cpus()[0].model}), ${Math.round(totalmem() / 2 ** 30)} GiB; one flush takes ${flush} ms\n`)
print(['Workload', 'wfx', 'Ten times the size', 'Compared'])
console.log('|---|---|---|---|')
try {
  // The first run on a machine compiles the runtime, which no row should include.
  ran(chain(1))
  for (const section of chosen) {
    const { title, rows } = await import(`./${section}.mjs`)
    print([`**${title}**`, '', '', ''])
    for await (const row of rows()) print(row)
  }
} finally {
  cleanUp()
}
process.exit(0)
