// Makes one change across many files. Each file is edited and tested in a worktree of its own, mended once if need be,
// and merged into the workspace if it passes. Without `test`, another agent checks the edit instead.
// After a crash or a spent quota, `wfx resume` goes on with the files that are left.
//
//   wfx exec scripts/migrate.js --allow write,shell --arg change='Replace moment with date-fns' --arg test='npm test'
//   wfx exec scripts/migrate.js --allow write,shell --arg change='Add type hints' --arg glob='src/**/*.py' \
//     --arg test='.venv/bin/pytest'
//   wfx exec scripts/migrate.js --allow write --args '{"change": "Add type hints", "files": ["a.py", "b.py"]}'

export const meta = {
  name: 'migrate',
  description: 'Apply one change to every file that needs it, and merge each file that passes',
  whenToUse: 'For a mechanical change that is too subtle for search and replace',
  args: {
    type: 'object',
    properties: {
      change: { type: 'string', default: 'Correct the spelling mistakes in comments, and change no code' },
      test: { type: 'string', description: 'The shell command that checks an edit. By default, an agent does' },
      files: { type: 'array', items: { type: 'string' }, description: 'The files to change' },
      glob: { type: 'string', description: 'Or a pattern for them. With neither, an agent chooses a search' },
    },
  },
  phases: [
    { title: 'Survey', detail: 'Find the files, unless they are given' },
    { title: 'Edit' },
    { title: 'Check' },
    { title: 'Merge' },
  ],
}

/** @type {{ change: string, test?: string, files?: string[], glob?: string }} */
const { change, test, files: given, glob } = args
log(`The change: ${change}`)

const SEARCH = {
  type: 'object',
  required: ['glob', 'pattern'],
  properties: {
    glob: { type: 'string', description: 'Such as src/**/*.ts' },
    pattern: { type: 'string', description: 'A regular expression that each file to change matches, or . for all' },
  },
}
const CHECK = {
  type: 'object',
  required: ['problems'],
  properties: { problems: { type: 'array', items: { type: 'string' } } },
}
const READ_ONLY = { allowedTools: ['Read', 'Grep', 'Glob'], retrySafe: true }

/** An agent only chooses the search, so the list is complete however long it is. @returns {Promise<string[]>} */
async function survey() {
  const options = { label: 'list', phase: 'Survey' }
  if (glob) return tool('Glob', { pattern: glob }, options)
  const search = await agent(
    `Give a search that finds the files this change must touch, and no generated or vendored ones.\n\n${change}`,
    { ...READ_ONLY, label: 'survey', phase: 'Survey', schema: SEARCH },
  )
  if (!search) throw new Error('could not list the files; give them with --arg files=a,b')
  return tool('Grep', { glob: search.glob, pattern: search.pattern, output_mode: 'files_with_matches' }, options)
}

/** @param {string} file @param {string[]} problems What a check found in an earlier edit. */
const edit = (file, problems = []) =>
  agent(
    `Make this change in ${file}. Edit no other file: other agents are working on them.\n\n${change}` +
      problems.map((problem) => `\n\nAn earlier edit left this to mend: ${problem}`).join(''),
    { label: `${problems.length ? 'mend' : 'edit'} ${file}`, phase: 'Edit', worktree: file },
  )

/** @param {string} file @returns {Promise<{ problems: string[] } | null>} */
async function check(file) {
  const options = { label: `check ${file}`, phase: 'Check', worktree: file, retrySafe: true }
  if (!test) {
    const prompt = `This change was made in ${file}. List what it missed or broke there, if anything.\n\n${change}`
    return agent(prompt, { ...READ_ONLY, ...options, schema: CHECK })
  }
  const { exitCode, output } = await tool('Bash', { command: test }, options)
  return { problems: exitCode === 0 ? [] : [`The tests fail:\n${output.slice(-4000)}`] }
}

/** @param {string} file */
async function merge(file) {
  const { conflicts } = await tool('Merge', { worktree: file }, { label: `merge ${file}`, phase: 'Merge' })
  return { problems: conflicts.map((path) => `${path} has changed in the workspace too`) }
}

const files = [...new Set(given ?? (await survey()))]

/** @type {({ problems: string[] } | null)[]} */
const checks = await pipeline(
  files,
  (file) => edit(file),
  (_, file) => check(file),
  async (first, file) => {
    if (!first.problems.length) return first
    return (await edit(file, first.problems)) === null ? null : check(file)
  },
  (last, file) => (last.problems.length ? last : merge(file)),
)

// The work on a file that needs attention stays in its worktree.
return {
  migrated: files.filter((_, i) => checks[i]?.problems.length === 0),
  needsAttention: files.flatMap((file, i) => (checks[i]?.problems.length ? { file, ...checks[i] } : [])),
  failed: files.filter((_, i) => !checks[i]),
}
