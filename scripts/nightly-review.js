// Reviews each source file, verifies what it finds, and sums up. Agents only read.
//
//   wfx exec scripts/nightly-review.js --incremental
//   wfx exec scripts/nightly-review.js --incremental --arg pattern='lib/**/*.py' --max-calls 5000
//
// With --incremental, each run after the first pays only for the files that have changed, and for the summary.
// That works because each call reads one file, and no prompt holds anything that changes from night to night.

export const meta = {
  name: 'nightly-review',
  description: 'Review every source file, and pay again only for those that changed',
  whenToUse: 'For a review that is repeated on a schedule or on each commit',
  args: {
    type: 'object',
    properties: {
      pattern: {
        type: 'string',
        default: '**/*.{c,cc,cpp,cs,go,java,js,jsx,kt,mjs,php,py,rb,rs,scala,swift,ts,tsx}',
        description: 'The files to review',
      },
    },
  },
  phases: [{ title: 'Review' }, { title: 'Verify' }, { title: 'Sum up' }],
}

/** @type {{ pattern: string }} */
const { pattern } = args

const BUGS = { type: 'object', required: ['bugs'], properties: { bugs: { type: 'array', items: { type: 'string' } } } }
const READER = { schema: BUGS, allowedTools: ['Read'], retrySafe: true }

/** @param {string} file @returns {Promise<string[] | null>} */
async function review(file) {
  const found = await agent(`Read ${file}, and list its bugs with their lines.`, { ...READER, label: file, phase: 'Review' })
  if (!found?.bugs.length) return found && []
  const verified = await agent(`Read ${file}, and keep only those of these bugs that are real:\n${found.bugs.join('\n')}`, {
    ...READER,
    label: `verify ${file}`,
    phase: 'Verify',
  })
  return verified && verified.bugs.map((/** @type {string} */ bug) => `${file}: ${bug}`)
}

const files = await tool('Glob', { pattern }, { label: 'files', phase: 'Review' })
if (!files.length) throw new Error(`no file matches ${pattern}`)
const reviews = await parallel(files.map((file) => () => review(file)))

const bugs = reviews.flatMap((found) => found ?? [])
const unreviewed = files.filter((_, index) => reviews[index] === null)
const summary = bugs.length
  ? await agent(`Rank these bugs, and name the five to fix first:\n${bugs.join('\n')}`, {
      label: 'summary',
      phase: 'Sum up',
      allowedTools: [],
      retrySafe: true,
    })
  : 'No bugs were found.'

return { summary, bugs, unreviewed }
