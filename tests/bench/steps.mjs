// `tool()` beside simulated calls, and what a large repository adds to a run and to a command.
import { SIMULATE, WFX, chain, fanOut, folder, race, row, run, script, timing } from './kit.mjs'

export const title = '`tool()` and real repositories'

const READ = "tool('Read', { file_path: 'src/m0/f' + (i % 100) + '.js' })"
const SOURCE = 'export const value = compute(1, "some text")\n'.repeat(40)

/** The same workload with a step in place of each call. */
const ofSteps = ([body, result], step) => [body.replace(/agent\((?:[^()]|\([^()]*\))*\)/, step), result]

/** A repository of this many source files, with instructions, twenty skills and an ignored `.env`. */
function repository(size) {
  const files = { 'CLAUDE.md': 'See @docs/style.md\n', 'docs/style.md': SOURCE, '.gitignore': '.env\n*.flow.js\n', '.env': 'A=1\n' }
  for (let i = 0; i < 20; i++) files[`.claude/skills/s${i}/SKILL.md`] = `---\ndescription: Skill ${i}\n---\n${SOURCE}`
  for (let i = 0; i < size; i++) files[`src/m${Math.floor(i / 100)}/f${i % 100}.js`] = SOURCE
  const dir = folder(files)
  run(dir, ['sh', '-c', 'git init -q && git add . && git -c user.name=a -c user.email=a@example.com -c gc.auto=0 commit -qm first'])
  return dir
}

function wfx(dir, workload, expected, { flags = SIMULATE, times } = {}) {
  const file = `${folder({ 'a.flow.js': script(workload) })}/a.flow.js`
  return timing(dir, [WFX, 'exec', file, '--runs-dir', folder(), ...flags], `${expected}\n`, times)
}

export async function* rows() {
  const [small, usual, large] = [100, 10_000, 100_000].map(repository)
  const none = ['--agent', 'none']
  for (const [name, workload] of [['in a chain', chain], ['fanned out', fanOut]]) {
    const steps = (n) => wfx(small, ofSteps(workload(n), READ), n, { flags: none })
    const calls = wfx(small, workload(1000), 1000, { flags: [...SIMULATE, '--concurrency', '32'] })
    const [ours, theirs, tenfold] = await race(7, steps(1000), calls, steps(10_000))
    yield row(`1,000 steps of Read ${name}`, ours, { tenfold, beside: { 'simulated calls': theirs } })
  }

  const skill = ["await tool('Skill', { skill: 's7' }).catch(() => null)", '1']
  const [bare, ...found] = await race(15, ...[folder(), usual, large].map((dir) => wfx(dir, skill, 1, { flags: none, times: 10 })))
  yield row('A run that finds instructions and 20 skills among 10,000 files', found[0], { tenfold: found[1], beside: { 'in an empty folder': bare } })

  const diffs = ofSteps(chain(20), "tool('Bash', { command: 'git status --short' })")
  const [ours, tenfold, theirs] = await race(3, ...[usual, large].map((dir) => wfx(dir, diffs, 20, { flags: none })), timing(usual, ['git', 'status', '--short'], '', 20))
  yield row('A confined `git status` among 10,000 files', ours / 20, { tenfold: tenfold / 20, beside: { 'git itself': theirs } })
}
