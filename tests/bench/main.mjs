// Runs the chosen sections, and prints one Markdown table for each.
import { cpus, totalmem } from 'node:os'
import { cleanUp, flushes } from './kit.mjs'

const ALL = ['cli', 'audit', 'agents', 'fronts', 'server', 'postgres']
const chosen = process.argv.length > 3 ? process.argv.slice(3) : ALL

const flush = (flushes(1000) / 1000).toFixed(3)
console.log(`${cpus().length} cores (${cpus()[0].model}), ${Math.round(totalmem() / 2 ** 30)} GiB; one flush takes ${flush} ms`)
try {
  for (const section of chosen) {
    const { columns, rows } = await import(`./${section}.mjs`)
    console.log(`\n### ${section}\n\n| ${columns.join(' | ')} |\n|${columns.map(() => '---|').join('')}`)
    for await (const row of rows()) console.log(`| ${columns.map((_, i) => row[i] ?? '').join(' | ')} |`)
  }
} finally {
  cleanUp()
}
process.exit(0)
