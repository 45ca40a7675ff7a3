// Reviews code from several angles, and has a second agent try to refute each finding before it is reported.
// Agents only read.
//
//   wfx exec scripts/review.js
//   wfx exec scripts/review.js --arg target=src/auth
//   wfx exec scripts/review.js --arg base=main --arg failOn=high --incremental
//
// With `base`, each file that the branch changes has a reviewer of its own, whose prompt holds that file's diff and no
// commit id. So with --incremental, a new commit costs only the files that it touches.

export const meta = {
  name: 'review',
  description: 'Review code from several angles, and report only the findings that survive a second look',
  whenToUse: 'Before merging, or on code that you have inherited',
  args: {
    type: 'object',
    properties: {
      target: { type: 'string', minLength: 1, description: 'What to review. With `base`, a path. By default, everything' },
      base: { type: 'string', pattern: '^[^-]', description: 'Review only what HEAD has changed since this branch' },
      failOn: {
        enum: ['high', 'medium', 'low', 'never'],
        default: 'never',
        description: 'Fail the run, after printing the report, if a finding is at least this severe',
      },
    },
  },
  phases: [
    { title: 'Find', detail: 'One reviewer for each angle, or for each changed file' },
    { title: 'Verify', detail: 'A sceptic for each finding' },
  ],
}

/** @typedef {{ file: string, line: number, severity: string, problem: string, fix: string }} Finding */
/** @typedef {Finding & { check: { holds: boolean, reason: string } | null }} Checked */
/** @typedef {{ name: string, task: () => Promise<string> }} Part One reviewer's share of the work. */

/** @type {{ target?: string, base?: string, failOn: string }} */
const { target, base, failOn } = args
const subject = base
  ? `the changes since ${base}${target ? ` in ${target}` : ''}`
  : (target ?? 'the source code in this folder')

const ANGLES = {
  correctness: 'wrong results, unhandled errors, races, and edge cases such as empty or very large input',
  security: 'injection, missing authorisation, leaked secrets, and trust in input that an attacker controls',
  performance: 'work that grows faster than its input, repeated IO, and memory that is never released',
}
const SEVERITIES = ['high', 'medium', 'low']
/** The most characters of a diff that go into a prompt. */
const LONGEST_DIFF = 60_000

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

/** One word for the shell. @param {string} text */
const quoted = (text) => `'${text.replaceAll("'", `'\\''`)}'`

/** What `git diff` says of a path, between HEAD and where it left `base`. @param {string} flags @param {string} path */
async function diff(flags, path) {
  const range = quoted(`${base}...HEAD`)
  const command = `git diff --no-color --no-ext-diff --no-renames --relative ${flags} ${range} -- ${quoted(`:(literal)${path}`)}`
  const { exitCode, output } = await tool('Bash', { command }, { label: `diff ${path}`, phase: 'Find' })
  if (exitCode !== 0) throw new Error(`cannot compare HEAD with ${base}; is its history fetched?\n${output}`)
  return output
}

/** @param {string} file @returns {Part} */
const changedFile = (file) => ({
  name: file,
  async task() {
    const patch = await diff('--unified=10', file)
    const rest = patch.length > LONGEST_DIFF ? '\nThe diff is cut short here. Read the file for the rest.' : ''
    const concerns = Object.values(ANGLES).join('; ')
    return `Review this change to ${file} for ${concerns}. Judge only what it changes.\n\n${patch.slice(0, LONGEST_DIFF)}${rest}`
  },
})

/** @returns {Promise<Part[]>} */
async function divide() {
  if (base) return (await diff('--name-only -z', target ?? '.')).split('\0').filter(Boolean).map(changedFile)
  return Object.entries(ANGLES).map(([name, concerns]) => ({
    name,
    task: async () => `Review ${subject} for ${name}: ${concerns}.`,
  }))
}

/** @param {Part} part @returns {Promise<{ findings: Finding[] } | null>} */
const find = async ({ name, task }) =>
  agent(
    `${await task()}\n\nReport the worst problems that you can point to in the code, five at most. ` +
      'Leave out matters of style. An empty list is a good answer if there are none.',
    { ...READ_ONLY, label: name, phase: 'Find', schema: FINDINGS },
  )

/** @param {Finding} finding @returns {Promise<Checked>} */
async function verify(finding) {
  const place = `${finding.file}:${finding.line}`
  const check = await agent(
    `A reviewer claims this about ${place}: ${finding.problem}\n\n` +
      'Try to refute it. Read the code and its callers. The claim holds only if you can show how it happens.',
    { ...READ_ONLY, label: place, phase: 'Verify', schema: CHECK },
  )
  return { ...finding, check }
}

// A pipeline has no barrier: one part's findings are verified while another's reviewer is still reading.
const parts = await divide()
const byPart = await pipeline(parts, find, ({ findings }) => parallel(findings.map((finding) => () => verify(finding))))

const checked = byPart.flat().filter((finding) => finding !== null)
// A finding that could not be checked is kept, and marked.
const kept = checked.filter(({ check }) => check?.holds ?? true)
kept.sort((a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity))

/** @param {Checked} finding */
const describe = ({ severity, file, line, problem, fix, check }) =>
  [
    `## ${severity}: ${file}:${line}`,
    problem,
    `- Evidence: ${check?.reason ?? 'none, because the check failed'}\n- Fix: ${fix}`,
  ].join('\n\n')

const report = [
  `# Review of ${subject}`,
  `${base ? `Files: ${parts.length}. ` : ''}Findings: ${kept.length} kept, ${checked.length - kept.length} refuted.`,
  ...parts.flatMap(({ name }, i) => (byPart[i] ? [] : `The ${name} review failed, so that part is not covered.`)),
  ...kept.map(describe),
].join('\n\n')

const blockers = kept.filter(({ severity }) => SEVERITIES.indexOf(severity) <= SEVERITIES.indexOf(failOn)).length
if (blockers) throw Object.assign(new Error(`findings that are ${failOn} or worse: ${blockers}`), { result: report })
return report
