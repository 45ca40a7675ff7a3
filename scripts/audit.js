// Audits a whole codebase: splits it into areas, runs review.js on each as a child workflow, and sums up.
// The children share this run's caps, budget and journal. Agents only read.
//
//   wfx exec scripts/audit.js
//   wfx exec scripts/audit.js --arg areas=src/api,src/db
//
// A child must be inside the workspace. In another project, copy both scripts to .claude/workflows/ and run:
//
//   wfx exec audit --arg child=review

export const meta = {
  name: 'audit',
  description: 'Review each area of a codebase with the review workflow, and rank what to fix first',
  whenToUse: 'When there is too much code for one review. Args: { areas, child }',
  phases: [{ title: 'Map' }, { title: 'Find' }, { title: 'Verify' }, { title: 'Sum up' }],
}

/** @type {{ areas?: string[] | string, child?: string | { scriptPath: string } }} */
const { areas: given, child = { scriptPath: 'scripts/review.js' } } =
  typeof args === 'string' ? { areas: args } : (args ?? {})

const AREAS = {
  type: 'object',
  required: ['folders'],
  properties: { folders: { type: 'array', minItems: 1, maxItems: 6, uniqueItems: true, items: { type: 'string' } } },
}

/** @returns {Promise<string[]>} */
async function map() {
  const found = await agent(
    'Split the source code here into at most six folders that can be reviewed apart. Skip generated and vendored code.',
    { label: 'map', phase: 'Map', agentType: 'Explore', schema: AREAS, retrySafe: true },
  )
  if (!found) throw new Error('could not map the code; name its folders with --arg areas=a,b')
  return found.folders
}

const areas = typeof given === 'string' ? given.split(/\s*,\s*/) : (given ?? (await map()))

// Promise.all and not parallel(), so that a child that cannot be loaded ends the run with its reason.
/** @type {string[]} */
const reviews = await Promise.all(areas.map((target) => workflow(child, { target })))

const summary = await agent(
  `${reviews.join('\n\n')}\n\nFrom these reviews, name the causes that recur and the five things to fix first.`,
  { label: 'summary', phase: 'Sum up', allowedTools: [], retrySafe: true },
)

return ['# Audit', summary ?? 'The summary failed.', ...reviews].join('\n\n')
