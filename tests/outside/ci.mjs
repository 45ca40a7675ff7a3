// Runs the review step of docs/ci.md as a runner would: each job has a new clone and a new home folder, and gets only
// the cached runs from the one before.
//
// usage: node ci.mjs WFX

import assert from 'node:assert/strict'
import { execFileSync, spawn } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import fs from 'node:fs'
import { createServer } from 'node:http'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { json, text } from 'node:stream/consumers'

/** @param {string} path From the top of wfx's repository. */
const source = (path) => fs.readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8')
const page = source('docs/ci.md')
const settings = /^```toml\n([^]*?)^```/m.exec(page)[1]
const step = /run: \|\n((?: {10}.*\n)+)/.exec(page)[1]

const root = fs.mkdtempSync(join(tmpdir(), 'wfx-ci-'))
process.on('exit', () => fs.rmSync(root, { recursive: true }))
const [bin, origin, cache] = ['bin', 'origin', 'cache'].map((name) => join(root, name))
fs.mkdirSync(bin)
fs.symlinkSync(process.argv[2], join(bin, 'wfx'))
const PATH = [bin, dirname(process.execPath), '/usr/bin', '/bin'].join(':')

/** @param {string} cwd @param {string[]} args */
const git = (cwd, ...args) =>
  execFileSync('git', ['-c', 'user.name=test', '-c', 'user.email=test@example.com', ...args], {
    cwd,
    env: { PATH, HOME: root },
    stdio: 'pipe',
  })

/** @param {Record<string, string>} files */
function commit(files) {
  for (const [path, content] of Object.entries(files)) {
    fs.mkdirSync(dirname(join(origin, path)), { recursive: true })
    fs.writeFileSync(join(origin, path), content)
  }
  git(origin, 'add', '.')
  git(origin, 'commit', '-m', 'Change files')
}

/** What the model has been asked since the job began: `review FILE` or `verify FILE`. @type {string[]} */
let asked = []

/**
 * A reviewer finds a bug in a diff that adds `BUG`, and a sceptic reads the file and agrees.
 * @param {{ content: unknown }[]} messages @returns {[string, object]} The tool to call, and its input.
 */
function reply(messages) {
  const prompt = JSON.stringify(messages[0].content)
  const reviewed = /Review this change to (.+?) for /.exec(prompt)?.[1]
  if (reviewed) {
    asked.push(`review ${reviewed}`)
    const finding = { file: reviewed, line: 1, severity: 'high', problem: 'It has a bug.', fix: 'Remove it.' }
    return ['StructuredOutput', { findings: prompt.includes('+BUG') ? [finding] : [] }]
  }
  const file = /claims this about (.+?):1/.exec(prompt)[1]
  if (messages.length > 1) return ['StructuredOutput', { holds: true, reason: 'It is on line 1.' }]
  asked.push(`verify ${file}`)
  return ['Read', { file_path: file }]
}

const model = createServer(async (request, response) => {
  const [name, input] = reply((await json(request)).messages)
  const events = [
    { type: 'message_start', message: { role: 'assistant', content: [], usage: { input_tokens: 1000 } } },
    { type: 'content_block_start', index: 0, content_block: { type: 'tool_use', id: `use${asked.length}`, name, input: {} } },
    { type: 'content_block_delta', index: 0, delta: { type: 'input_json_delta', partial_json: JSON.stringify(input) } },
    { type: 'content_block_stop', index: 0 },
    { type: 'message_delta', delta: { stop_reason: 'tool_use' }, usage: { output_tokens: 100 } },
    { type: 'message_stop' },
  ]
  response.writeHead(200, { 'content-type': 'text/event-stream' })
  response.end(events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(''))
})
await once(model.listen(0, '127.0.0.1'), 'listening')

/** Runs one job, and checks its exit code. @param {string} signingKey @param {number} expectedCode */
async function job(signingKey, expectedCode) {
  const runner = fs.mkdtempSync(join(root, 'runner-'))
  const [checkout, home, runs, summary] = ['checkout', 'home', 'wfx-runs', 'summary'].map((name) => join(runner, name))
  fs.mkdirSync(home)
  git(runner, 'clone', origin, checkout)
  git(checkout, 'checkout', '--detach', 'origin/feature')
  if (fs.existsSync(cache)) fs.cpSync(cache, runs, { recursive: true })
  const env = {
    PATH,
    HOME: home,
    // Only to save time: a binary that comes with no compiled runtime would compile it for each job.
    XDG_CACHE_HOME: join(root, 'compiled'),
    RUNNER_TEMP: runner,
    GITHUB_BASE_REF: 'main',
    GITHUB_STEP_SUMMARY: summary,
    ANTHROPIC_BASE_URL: `http://127.0.0.1:${model.address().port}`,
    ANTHROPIC_API_KEY: 'made-up-key-for-the-mock',
    WFX_SIGNING_KEY: signingKey,
  }
  asked = []
  const shell = spawn('bash', ['-e', '-c', step], { cwd: checkout, env, stdio: ['ignore', 'inherit', 'pipe'] })
  const [log, [code]] = await Promise.all([text(shell.stderr), once(shell, 'exit')])
  assert.equal(code, expectedCode, log)
  fs.rmSync(cache, { recursive: true, force: true })
  fs.cpSync(runs, cache, { recursive: true })
  console.log(`asked: ${asked.sort().join(', ')}\n  ${/^(completed|failed): .*/m.exec(log)[0]}`)
  return { log, report: fs.readFileSync(summary, 'utf8') }
}

const ODD = "src/it's $(odd) [1].js"
git(root, 'init', '--initial-branch=main', origin)
commit({
  '.claude/workflows/review.js': source('scripts/review.js'),
  '.github/wfx.toml': settings,
  'src/a.js': 'a\n',
  'src/untouched.js': 'untouched\n',
})
git(origin, 'checkout', '-b', 'feature')
commit({ 'src/a.js': 'a\nmore\n', 'src/b.js': 'BUG\n', [ODD]: 'odd\n' })
const key = randomBytes(32).toString('hex')

const first = await job(key, 1)
assert.deepEqual(asked, ['review src/a.js', 'review src/b.js', `review ${ODD}`, 'verify src/b.js'])
assert.match(first.report, /Files: 3\. Findings: 1 kept[^]*## high: src\/b\.js:1/)

commit({ 'src/a.js': 'a\nmore\nand more\n' })
assert.equal((await job(key, 1)).report, first.report)
assert.deepEqual(asked, ['review src/a.js'])

commit({ 'src/b.js': 'mended\n' })
git(origin, 'checkout', 'main')
commit({ 'src/untouched.js': 'The base moves on.\n' })
assert.match((await job(key, 0)).report, /Files: 3\. Findings: 0 kept/)
assert.deepEqual(asked, ['review src/b.js'])

assert.match((await job(randomBytes(32).toString('hex'), 0)).log, /is signed by another key/)
assert.equal(asked.length, 3)
model.close()
console.log('The job of docs/ci.md pays only for what changed.')
