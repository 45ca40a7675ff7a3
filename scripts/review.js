// Reviews code from several angles, and has a second agent try to refute each finding before it is reported.
// Agents only read.
//
//   wfx exec scripts/review.js
//   wfx exec scripts/review.js --arg target=src/auth
//   wfx exec scripts/review.js --arg base=main

export const meta = {
  name: 'review',
  description: 'Review code from several angles, and report only the findings that survive a second look',
  whenToUse: 'Before merging, or on code that you have inherited. Args: { target } or { base }',
  phases: [
    { title: 'Find', detail: 'One reviewer for each angle' },
    { title: 'Verify', detail: 'A sceptic for each finding' },
  ],
}

/** @typedef {{ file: string, line: number, severity: string, problem: string, fix: string }} Finding */
/** @typedef {Finding & { angle: string, check: { holds: boolean, reason: string } | null }} Checked */

/** @type {string} */
const target =
  (typeof args === 'string' ? args : args?.target) ??
  (args?.base ? `the changes in \`git diff ${args.base}...HEAD\`` : 'the source code in this folder')

const ANGLES = {
  correctness: 'wrong results, unhandled errors, races, and edge cases such as empty or very large input',
  security: 'injection, missing authorisation, leaked secrets, and trust in input that an attacker controls',
  performance: 'work that grows faster than its input, repeated IO, and memory that is never released',
}
const SEVERITIES = ['high', 'medium', 'low']

const FINDINGS = {
  type: 'object',
  required: ['findings'],
  properties: {
    findings: {
      type: 'array',
      maxItems: 5,
      items: {
        type: 'object',
        required: ['file', 'line', 'severity', 'problem', 'fix'],
        properties: {
          file: { type: 'string' },
          line: { type: 'integer', minimum: 1 },
          severity: { type: 'string', enum: SEVERITIES },
          problem: { type: 'string', description: 'What goes wrong, and for which input, in one sentence' },
          fix: { type: 'string' },
        },
      },
    },
  },
}
const CHECK = {
  type: 'object',
  required: ['reason', 'holds'],
  properties: { reason: { type: 'string' }, holds: { type: 'boolean' } },
}
/** @type {wfx.AgentOptions} Files, git's history and skills, and nothing that changes them. */
const READ_ONLY = { permissionMode: 'plan', retrySafe: true }

/** @param {[string, string]} angle */
const find = ([name, concerns]) =>
  agent(
    `Review ${target} for ${name}: ${concerns}. Report the worst problems that you can point to in the code, ` +
      'five at most. Leave out matters of style. An empty list is a good answer if there are none.',
    { ...READ_ONLY, label: name, phase: 'Find', schema: FINDINGS },
  )

/** @param {Finding} finding @param {string} angle @returns {Promise<Checked>} */
async function verify(finding, angle) {
  const place = `${finding.file}:${finding.line}`
  const check = await agent(
    `A reviewer claims this about ${place}: ${finding.problem}\n\n` +
      'Try to refute it. Read the code and its callers. The claim holds only if you can show how it happens.',
    { ...READ_ONLY, label: place, phase: 'Verify', schema: CHECK },
  )
  return { ...finding, angle, check }
}

// A pipeline has no barrier: one angle's findings are verified while another's reviewer is still reading.
const angles = Object.entries(ANGLES)
const byAngle = await pipeline(angles, find, (/** @type {{ findings: Finding[] }} */ { findings }, [angle]) =>
  parallel(findings.map((finding) => () => verify(finding, angle))),
)

/** @type {Checked[]} */
const checked = byAngle.flat().filter((finding) => finding !== null)
// A finding that could not be checked is kept, and marked.
const kept = checked.filter(({ check }) => check?.holds ?? true)
kept.sort((a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity))

/** @param {Checked} finding */
const describe = ({ severity, file, line, angle, problem, fix, check }) =>
  [
    `## ${severity}: ${file}:${line} (${angle})`,
    problem,
    `- Evidence: ${check?.reason ?? 'none, because the check failed'}\n- Fix: ${fix}`,
  ].join('\n\n')

return [
  `# Review of ${target}`,
  `Findings: ${kept.length} kept, ${checked.length - kept.length} refuted.`,
  ...angles.flatMap(([angle], i) => (byAngle[i] ? [] : `The ${angle} review failed, so that angle is not covered.`)),
  ...kept.map(describe),
].join('\n\n')
