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
  whenToUse: 'When there is too much code for one review',
  args: {
    type: 'object',
    properties: {
      areas: { type: 'array', items: { type: 'string' }, description: 'The folders to review. By default, the largest' },
      child: {
        type: ['string', 'object'],
        description: 'The saved workflow, or the { scriptPath }, that reviews an area. By default, scripts/review.js',
      },
    },
  },
  phases: [{ title: 'Map' }, { title: 'Find' }, { title: 'Verify' }, { title: 'Sum up' }],
}

/** @type {{ areas?: string[], child?: string | { scriptPath: string } }} */
const { areas: given, child = { scriptPath: 'scripts/review.js' } } = args

const SOURCE = '**/*.{c,cc,cpp,cs,go,java,js,jsx,kt,mjs,php,py,rb,rs,scala,swift,ts,tsx}'
const MOST_AREAS = 6

/** The top folders with the most source files. Listing them takes no model. @returns {Promise<string[]>} */
async function map() {
  const files = await tool('Glob', { pattern: SOURCE }, { label: 'map', phase: 'Map' })
  /** @type {Map<string, number>} */
  const sizes = new Map()
  for (const file of files.filter((file) => !/^(\.|vendor\/|third_party\/)/.test(file))) {
    const area = file.includes('/') ? file.split('/')[0] : 'the files at the top of the workspace'
    sizes.set(area, (sizes.get(area) ?? 0) + 1)
  }
  const largest = [...sizes].sort((a, b) => b[1] - a[1]).map(([area]) => area)
  if (!largest.length) throw new Error('found no source code; name its folders with --arg areas=a,b')
  // The smaller ones share a review, so that none is left out.
  const rest = largest.splice(MOST_AREAS - 1)
  return rest.length ? [...largest, rest.join(', ')] : largest
}

const areas = given ?? (await map())

// Promise.all and not parallel(), so that a child that cannot be loaded ends the run with its reason.
/** @type {string[]} */
const reviews = await Promise.all(areas.map((target) => workflow(child, { target })))

const summary = await agent(
  `${reviews.join('\n\n')}\n\nFrom these reviews, name the causes that recur and the five things to fix first.`,
  { label: 'summary', phase: 'Sum up', allowedTools: [], retrySafe: true },
)

return ['# Audit', summary ?? 'The summary failed.', ...reviews].join('\n\n')
