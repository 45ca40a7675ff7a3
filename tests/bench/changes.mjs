// What recording changes and making worktrees cost in a large repository, beside git itself.
import fs from 'node:fs'
import { join } from 'node:path'
import { WFX, folder, race, row, run, timing } from './kit.mjs'

export const title = 'Changes and worktrees, among 20,000 files and 50,000 in `node_modules`'

const CALLS = 20
const source = (n) => `export const value${n} = compute(1, "some text")\n`.repeat(40)
const path = (n) => `src/m${Math.floor(n / 100)}/f${n % 100}.js`

function repository() {
  const files = { '.gitignore': 'node_modules\n' }
  for (let i = 0; i < 20_000; i++) files[path(i)] = source(i)
  for (let i = 0; i < 50_000; i++) files[`node_modules/p${Math.floor(i / 50)}/f${i % 50}.js`] = 'module.exports = 1\n'
  const dir = folder(files)
  run(dir, ['sh', '-c', 'git init -q && git add . && git -c user.name=a -c user.email=a@example.com -c gc.auto=0 commit -qm first'])
  return dir
}

/** A measure of a script whose agents run their prompts as shell commands. */
function wfx(dir, body, flags = [], runs = folder()) {
  const file = join(folder({ 'flow.js': `${body}\nreturn 'finished'` }), 'flow.js')
  return timing(dir, [WFX, 'exec', file, '--runs-dir', runs, '--agent', 'command:sh', ...flags], 'finished')
}

/** The same measure, which then removes every worktree. */
const thenRemovingTrees = (dir, measure) => () => {
  const took = measure()
  run(dir, ['sh', '-c', 'rm -rf .claude/worktrees && git worktree prune'])
  return took
}

function bytesOnDisk(dir) {
  return fs.readdirSync(dir, { recursive: true }).reduce((sum, name) => sum + fs.lstatSync(join(dir, name)).blocks * 512, 0)
}

export async function* rows() {
  const dir = repository()
  const empty = folder({ [path(0)]: source(0) })
  const write = ['--allow', 'write']
  const repeat = (count, call) => `for (let i = 0; i < ${count}; i++) await ${call}`

  // A run notes the workspace at its start and its end, so a run of one call is taken off a run of many.
  const calls = {
    'a command that changes one file': `agent('echo x >> ${path(0)}; echo ok')`,
    'a Write': `tool('Write', { file_path: '${path(0)}', content: String(i) })`,
    'a call that cannot write': `tool('Read', { file_path: '${path(0)}' })`,
  }
  for (const [name, call] of Object.entries(calls)) {
    const runs = [dir, empty].flatMap((place) => [CALLS + 1, 1].map((count) => wfx(place, repeat(count, call), write)))
    const [many, one, manyBare, oneBare, status] = await race(5, ...runs, timing(dir, ['git', 'status', '--short'], '', 5))
    const beside = { '`git status`': status, 'in a folder of one file': (manyBare - oneBare) / CALLS }
    yield row(`Running and recording ${name}`, (many - one) / CALLS, { beside })
  }

  const inTrees = (count) => {
    const body = `await parallel(Array.from({ length: ${count} }, (_, i) => () => agent('echo ok', { worktree: 'w' + i })))`
    return thenRemovingTrees(dir, wfx(dir, body, ['--concurrency', '16']))
  }
  const byGit = thenRemovingTrees(dir, timing(dir, ['git', 'worktree', 'add', '-q', '--detach', '.claude/worktrees/git']))
  const [one, theirs] = await race(3, inTrees(1), byGit)
  yield row('A run of one call in a new worktree', one, { beside: { '`git worktree add`': theirs } })
  yield row('Sixteen worktrees at once, timed once', inTrees(16)(), { beside: { 'sixteen of `git worktree add` in turn': 16 * theirs } })

  const runs = folder()
  wfx(dir, repeat(100, "agent(`echo '// one more line' >> src/m1/f${i}.js; echo ok`)"), [], runs)()
  yield row('Disk blocks used for 100 one-line changes', bytesOnDisk(join(runs, '.changes')) / 1024, { unit: 'KiB' })
}
