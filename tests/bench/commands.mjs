// The other commands, as whole processes.
import { appendFileSync, cpSync } from 'node:fs'
import { join } from 'node:path'
import { SIMULATE, WFX, chain, fanOut, folder, load, race, ran, row, run, sample, script, start, timing } from './kit.mjs'

export const title = 'Other commands'

const wfx = (dir, args, expected, times) => timing(dir, [WFX, ...args], expected, times)

/** `measure(input)` of an input and of one ten times its size. */
async function both(name, inputs, measure, also = {}) {
  const [ours, tenfold, ...others] = await race(5, ...inputs.map(measure), ...Object.values(also))
  return row(name, ours, { tenfold, beside: Object.fromEntries(Object.keys(also).map((what, i) => [what, others[i]])) })
}

async function* ofOneRun() {
  const runs = [ran(chain(1000)), ran(chain(10_000))]
  const of = (args, expected) => (dir) => wfx(dir, args, expected)
  const [status, replay] = await race(5, of(['status'], 'completed')(runs[1]), of(['replay', 'latest'], 'holds')(runs[1]))
  yield row('`status` of a run of 10,000 calls', status, { beside: { 'its `replay`': replay } })
  yield await both('`status --call` in a run of 1,000 calls', runs, of(['status', '--call', '999'], 'step 999'))
  yield await both('`watch` of that run', runs, of(['watch'], '1000'))
  yield await both('`diff` of it with itself', runs, of(['diff', 'latest', 'latest', '--json'], '"changes":[]'))
  yield await both('`export` of it', runs, of(['export', 'latest', '-o', 'bundle']))
  yield await both('`replay` of its bundle', runs, of(['replay', 'bundle'], 'holds'))
  yield await both('`report` of it', runs, of(['report', 'latest', '-o', 'report.html']))
  const edited = (dir) => () => {
    appendFileSync(join(dir, 'flow.js'), '// An edit.\n')
    return of(['resume', 'latest', '--script', 'flow.js', '--json'], '"live":0')(dir)()
  }
  yield await both('`resume` of it after an edit, all reused', runs, edited)
}

async function* ofLiveRuns() {
  const afterCalls = (last) => [1000, 10_000].map((n) => folder({ 'flow.js': script([`${fanOut(n)[0]}\n${last}`, '1']) }))
  const exec = [WFX, 'exec', 'flow.js', ...SIMULATE, '--concurrency', '64']
  yield await both('`answer` after 1,000 calls', afterCalls("await agent('Go on?', { agentType: 'human', label: 'ask' })"), (dir) => {
    // `simulate` would answer for the person.
    run(dir, exec.with(exec.indexOf('simulate'), 'command:echo done'), { exits: 4 })
    return () => {
      const copy = folder()
      cpSync(dir, copy, { recursive: true })
      return wfx(copy, ['answer', 'latest', 'ask', 'yes'])()
    }
  })
  yield await both('`stop` after 1,000 calls', afterCalls("log('waiting'); await new Promise((go) => setTimeout(go, 1e6))"), (dir) => async () => {
    const child = start(dir, exec, { stdio: ['ignore', 'ignore', 'pipe'] })
    await new Promise((waits) => child.stderr.on('data', (text) => text.includes('log: waiting') && waits()))
    return wfx(dir, ['stop', 'latest', '--json'], '"stopped"')()
  })
}

async function* ofManyRuns(oneCall) {
  const dirs = []
  for (const most of [1000, 10_000]) {
    const dir = folder({ 'flow.js': 'return 1' })
    await load(() => start(dir, [WFX, 'exec', 'flow.js', ...SIMULATE], { stdio: 'ignore' }).done, { width: 4, most })
    dirs.push(dir)
  }
  const [list, one] = await race(5, wfx(dirs[1], ['list'], 'RUN', 10), oneCall)
  yield row('`list` over 10,000 runs', list, { beside: { 'one call': one } })
  yield await both('`list --all` of 1,000 runs', dirs, (dir) => wfx(dir, ['list', '--all'], 'completed'))
  const once = (args, expected) => dirs.map((dir) => wfx(dir, args, expected)())
  for (const [name, [ours, tenfold]] of [
    ['`replay --all` of them', once(['replay', '--all'], 'holds')],
    ['`prune` of them, timed once', once(['prune', '--keep', '1', '--json'], '"0')],
  ]) yield row(name, ours, { tenfold })
}

async function* ofScripts() {
  const step = (_, i) => `const found${i} = await agent(\`Look at \${args.files[${i}]}\`, { label: 'look ${i}' })\nlog(found${i})`
  const scripts = [100, 1000].map((n) => folder({ 'flow.js': Array.from({ length: n }, step).join('\n') }))
  yield await both('`check` of a script of 200 lines', scripts, (dir) => wfx(dir, ['check', 'flow.js', '--json'], '"errors":[]', 10))

  // This model sorts every message as a task, and answers all else with the same script.
  const model = `command:if grep -q '"model":"haiku"' "$WFX_CALL_FILE"; then echo '{"kind":"plan"}'; else cat flow.js; fi`
  const plans = [20, 200].map((n) => folder({ 'flow.js': script(fanOut(n)) }))
  yield await both('`plan` of 20 calls, with an instant model', plans, (dir) => wfx(dir, ['plan', 'Do it', '--agent', model], 'parallel'))
  yield await both('`auto` that plans the same', plans, (dir) => wfx(dir, ['auto', 'Do it', '--agent', model], 'parallel'))
}

export async function* rows() {
  const dir = folder({ 'flow.js': script(chain(1)) })
  yield* ofOneRun()
  yield* ofLiveRuns()
  yield* ofManyRuns(wfx(dir, ['exec', 'flow.js', ...SIMULATE], '1\n', 10))
  yield* ofScripts()
  const small = [['guide'], ['key'], ['models'], ['schema'], ['completions', 'bash'], ['tenant', 'list']]
  run(dir, [WFX, 'tenant', 'add', 'one'])
  const times = []
  for (const args of small) times.push(await sample(5, wfx(dir, args, '\n', 10)))
  yield row(`The slowest of ${small.map(([name]) => `\`${name}\``).join(', ')}`, Math.max(...times))
}
