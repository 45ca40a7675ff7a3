// Runs the tests and fixes what fails, until they pass or the rounds run out. The run fails if they are still red.
//
//   wfx exec scripts/fix-until-green.js --allow write,shell --arg command='npm test'
//
// With a route in your settings, running the tests costs no tokens and the verdict is the command's own:
//
//   [routes]
//   tests = "npm test"
//
//   wfx exec scripts/fix-until-green.js --allow write --arg route=tests

export const meta = {
  name: 'fix-until-green',
  description: 'Run the tests and fix what fails, until they pass',
  whenToUse: 'After a change or an upgrade has broken the tests. Args: { command, route, rounds }',
  phases: [{ title: 'Test' }, { title: 'Fix' }],
}

/** @type {{ command?: string, route?: string, rounds?: number | string }} */
const { command, route, rounds = 5 } = typeof args === 'string' ? { command: args } : (args ?? {})
if (!(Number(rounds) >= 0)) throw new Error(`rounds must be a number, not ${JSON.stringify(rounds)}`)

const TESTED = {
  type: 'object',
  required: ['output', 'passed'],
  properties: {
    output: { type: 'string', description: 'The failures as they were printed, or the summary line' },
    passed: { type: 'boolean', description: 'Whether the command exited with 0' },
  },
}

/** @param {number} round @returns {Promise<{ passed: boolean, output: string }>} */
async function test(round) {
  const options = { label: `test ${round}`, phase: 'Test', retrySafe: true }
  const what = command ? `\`${command}\`` : "this project's tests"
  const prompt = `Test run ${round}. Run ${what} and report what happened. Change nothing.`
  /** @type {any} A route answers { exitCode, output }. */
  const tested = await agent(prompt, route ? { ...options, agentType: route } : { ...options, schema: TESTED })
  if (!tested) throw new Error('the tests could not be run')
  return { passed: route ? tested.exitCode === 0 : tested.passed, output: tested.output }
}

/** @type {string[]} */
const fixes = []
let tested = await test(1)
for (let round = 1; !tested.passed; round++) {
  if (round > Number(rounds)) throw new Error(`the tests still fail after ${rounds} rounds:\n${tested.output}`)
  // One session, so that each round knows what the earlier ones tried.
  const fix = await agent(
    `The tests fail:\n\n${tested.output.slice(-8000)}\n\n` +
      'Find the cause and fix it. Do not delete, skip or weaken a test. Say what you changed in a sentence or two.',
    { label: `fix ${round}`, phase: 'Fix', session: 'fixer' },
  )
  if (fix === null) throw new Error(`the fix of round ${round} failed`)
  fixes.push(fix)
  tested = await test(round + 1)
}

if (!fixes.length) return 'The tests already pass.'
return `The tests pass after these fixes:\n\n${fixes.map((fix, i) => `${i + 1}. ${fix}`).join('\n')}`
