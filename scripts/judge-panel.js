// Answers a hard question several ways, has a panel score the answers blind, and improves the winner.
// Agents only read.
//
//   wfx exec scripts/judge-panel.js --args-text 'How should we shard the orders table?'

export const meta = {
  name: 'judge-panel',
  description: 'Write competing proposals, score them with a panel of judges, and refine the best',
  whenToUse: 'For a design decision with no obvious answer',
  args: {
    type: 'object',
    properties: { question: { type: 'string', default: 'Which one change would most improve this project?' } },
  },
  phases: [{ title: 'Propose' }, { title: 'Judge' }, { title: 'Refine' }],
}

/** @type {{ question: string }} */
const { question } = args

const STANCES = {
  simple: 'the least that could work',
  robust: 'what will still hold when everything is ten times larger and parts of it fail',
  contrarian: 'an approach that the obvious answers overlook',
}
const CRITERIA = {
  soundness: 'Are its claims true of this project, and does it answer the question?',
  cost: 'How cheap is it to build, to run and to undo?',
  risk: 'How little can go wrong?',
}
const SCORE = {
  type: 'object',
  required: ['critique', 'score'],
  properties: { critique: { type: 'string' }, score: { type: 'integer', minimum: 1, maximum: 10 } },
}
const READ_ONLY = { allowedTools: ['Read', 'Grep', 'Glob'], retrySafe: true }

/** @typedef {{ stance: string, proposal: string, score: number, critiques: string[] }} Entry */

/** @param {[string, string]} stance */
const propose = ([stance, aim]) =>
  agent(`${question}\n\nPropose an answer in under 300 words. Aim for ${aim}.`, {
    ...READ_ONLY,
    label: stance,
    phase: 'Propose',
  })

/**
 * Each judge sees one proposal and not its stance, so neither order nor name can sway the score.
 * @param {string} proposal @param {[string, string]} stance @returns {Promise<Entry | null>}
 */
async function judge(proposal, [stance]) {
  const verdicts = await parallel(
    Object.entries(CRITERIA).map(
      ([criterion, test]) => () =>
        agent(`Question: ${question}\n\nProposal:\n${proposal}\n\nScore it from 1 to 10 on this alone: ${test}`, {
          ...READ_ONLY,
          label: `${stance}: ${criterion}`,
          phase: 'Judge',
          schema: SCORE,
        }),
    ),
  )
  // Scores from part of the panel would not compare with the others.
  if (verdicts.includes(null)) return null
  const score = verdicts.reduce((sum, verdict) => sum + verdict.score, 0)
  return { stance, proposal, score, critiques: verdicts.map((verdict) => verdict.critique) }
}

/** @type {Entry[]} */
const entries = (await pipeline(Object.entries(STANCES), propose, judge)).filter((entry) => entry !== null)
const [winner, ...others] = entries.sort((a, b) => b.score - a.score)
if (!winner) throw new Error('no proposal was written and judged')

const refined = await agent(
  [
    `Question: ${question}`,
    `The winning proposal:\n${winner.proposal}`,
    `What the judges said of it:\n${winner.critiques.join('\n')}`,
    ...others.map(({ proposal }) => `A runner-up:\n${proposal}`),
    'Write the final answer: the winner, with the criticism met and anything better borrowed from the others.',
  ].join('\n\n'),
  { ...READ_ONLY, label: 'final answer', phase: 'Refine' },
)

const most = 10 * Object.keys(CRITERIA).length
const scores = entries.map(({ stance, score }) => `- ${stance}: ${score} of ${most}`)
return `# ${question}\n\n${refined ?? winner.proposal}\n\n## Scores\n\n${scores.join('\n')}`
