// Runs the tests and fixes what fails, until they pass or the rounds run out. The run fails if they are still red.
//
//   wfx exec scripts/fix-until-green.js --allow write,shell --arg command='npm test'
//
// Running the tests costs no tokens, and the verdict is the command's own. With no command, an agent finds it out once.
// A route from your settings needs no shell grant:
//
//   [routes]
//   tests = "npm test"
//
//   wfx exec scripts/fix-until-green.js --allow write --arg route=tests

export const meta = {
  name: 'fix-until-green',
  description: 'Run the tests and fix what fails, until they pass',
  whenToUse: 'After a change or an upgrade has broken the tests',
  args: {
    type: 'object',
    properties: {
      command: { type: 'string', description: 'The shell command that runs the tests. By default, an agent finds it' },
      route: { type: 'string', description: 'A route of the settings that runs the tests, in place of a command' },
      rounds: { type: 'integer', minimum: 0, default: 5, description: 'The most rounds of fixing' },
    },
  },
  phases: [{ title: 'Test' }, { title: 'Fix' }],
}

/** @type {{ command?: string, route?: string, rounds: number }} */
const { command: given, route, rounds } = args

const COMMAND = { type: 'object', required: ['command'], properties: { command: { type: 'string' } } }

/** @returns {Promise<string>} */
async function findCommand() {
  const found = await agent("Which one shell command runs this project's tests? Do not run it.", {
    label: 'find the command',
    phase: 'Test',
    agentType: 'Explore',
    schema: COMMAND,
    retrySafe: true,
  })
  if (!found) throw new Error('could not find the test command; give it with --arg command=…')
  return found.command
}

const command = route ? '' : (given ?? (await findCommand()))

/** @param {number} round @returns {Promise<wfx.CommandResult>} */
function test(round) {
  const options = { label: `test ${round}`, phase: 'Test', retrySafe: true }
  return route ? tool(route, {}, options) : tool('Bash', { command }, options)
}

/** @type {string[]} */
const fixes = []
let tested = await test(1)
for (let round = 1; tested.exitCode !== 0; round++) {
  if (round > rounds) throw new Error(`the tests still fail after ${rounds} rounds:\n${tested.output}`)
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
