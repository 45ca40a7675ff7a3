// The panel among real programs: Claude Code, Codex, PostgreSQL, a TLS proxy, and a clock that passes midnight.

import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import { chownSync, mkdtempSync, renameSync, rmSync } from 'node:fs'
import { request } from 'node:http'
import { createServer } from 'node:https'
import { tmpdir } from 'node:os'
import { dirname, join, resolve } from 'node:path'
import { createInterface } from 'node:readline'
import { pipeline } from 'node:stream'
import { end, scenario, shows } from './kit.mjs'

const CLIENTS = resolve('target/tools/clients/node_modules/.bin')
/** PostgreSQL refuses to run as root. */
const NOBODY = 65534

async function firstLine(stream, pattern) {
  for await (const line of createInterface(stream)) {
    if (!pattern.test(line)) continue
    setImmediate(() => stream.resume())
    return line.match(pattern)[0]
  }
  throw new Error(`no line matched ${pattern}`)
}

for (const cli of ['claude', 'codex']) {
  scenario(`a run on the real ${cli} is started, followed and read`, async (project, page) => {
    const usage = { input_tokens: 100, output_tokens: 10 }
    const fixtures = [
      { match: { userMessage: 'Count the boats' }, response: { content: 'There are **seven**.', usage } },
    ]
    project.env.PATH = `${CLIENTS}:${dirname(process.execPath)}:${project.env.PATH}`
    const flags = ['--port', '0', '--fixtures', project.write('../fixtures.json', JSON.stringify({ fixtures }))]
    const aimock = project.spawn('llmock', flags, { stdio: ['ignore', 'pipe', 'ignore'] })
    const url = await firstLine(aimock.stdout, /http:\/\/\S+/)
    project.write(
      `${project.env.HOME}/.codex/config.toml`,
      `model_provider = 'mock'\ncheck_for_update_on_startup = false\n[model_providers.mock]\nname = 'mock'
      base_url = '${url}/v1'\nwire_api = 'responses'\nenv_key = 'OPENAI_API_KEY'`,
    )
    Object.assign(project.env, {
      ANTHROPIC_BASE_URL: url,
      ANTHROPIC_API_KEY: 'made-up-key',
      OPENAI_API_KEY: 'made-up-key',
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1',
      // Codex will not install its helpers in a home that is under the temporary folder.
      TMPDIR: dirname(project.write(`${project.env.HOME}/tmp/.keep`, '')),
    })
    project.settings('')
    await project.ui('--agent', cli, '--model', 'first')
    await project.start('flow.js', `return await agent('Count the boats', { label: 'count' })`)
    await project.status('completed')
    await shows(page.getByRole('main'), 'At API prices')
    await project.call('count', 'done').click()
    await shows(project.region('Answer').locator('strong'), 'seven')
    await shows(project.region('Attempts'), `${cli} keeps the transcript, as session`)
    await project.tab('Cost')
    await shows(project.region('Cost by model').locator('tbody tr'), 'first')
    assert.equal(await project.region('Cost by model').locator('tbody tr').count(), 1)
  })
}

/** Calls `use` with the URL of a new database, which is removed afterwards. */
async function withPostgres(project, use) {
  const folder = mkdtempSync(join(tmpdir(), 'wfx-postgres-'))
  const user = process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY } : {}
  if (user.uid) chownSync(folder, NOBODY, NOBODY)
  const options = { ...user, cwd: folder, env: { PATH: process.env.PATH }, stdio: ['ignore', 'ignore', 'pipe'] }
  execFileSync('initdb', ['-D', '.', '-U', 'wfx', '-A', 'trust', '--no-sync', '--no-locale', '-E', 'UTF8'], options)
  // The tests have a network of their own, so any port below those that the system hands out is free.
  const postgres = project.spawn('postgres', ['-D', '.', '-h', '127.0.0.1', '-p', '15432', '-k', ''], options)
  try {
    await firstLine(postgres.stderr, /ready to accept connections/)
    await use('postgres://wfx@127.0.0.1:15432/postgres')
  } finally {
    await end(postgres, 'SIGQUIT')
    rmSync(folder, { recursive: true, force: true })
  }
}

/** Serves `/wfx/` over TLS, and sends each request to the first of `origins`, which it then moves to the back. */
async function tlsProxy(project, origins) {
  const files = ['-keyout', '../key.pem', '-out', '../cert.pem']
  const certificate = ['req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-subj', '/CN=127.0.0.1', ...files]
  execFileSync('openssl', certificate, { cwd: project.dir, stdio: 'ignore' })
  const proxy = createServer({ key: project.read('../key.pem'), cert: project.read('../cert.pem') }, (from, to) => {
    const origin = origins[0]
    origins.push(origins.shift())
    const { method, headers } = from
    const upstream = request(origin + from.url.replace(/^\/wfx/, ''), { method, headers }, (reply) => {
      to.writeHead(reply.statusCode, reply.headers).flushHeaders()
      pipeline(reply, to, () => {})
    })
    upstream.on('error', () => (to.headersSent ? to.destroy() : to.writeHead(502).end('Bad gateway')))
    from.pipe(upstream)
  })
  await once(proxy.listen(0, '127.0.0.1').unref(), 'listening')
  return `https://127.0.0.1:${proxy.address().port}/wfx/`
}

scenario('behind a TLS proxy, a run is followed and answered through two servers, one of which dies', (project, page) =>
  withPostgres(project, async (database) => {
    project.env.WFX_STORE = database
    const token = await project.wfx(['tenant', 'add', 'acme', '--models', 'mock/small'])
    const holder = await project.serve('api', '127.0.0.1:0', '--lease', '3000')
    const origins = [project.address]
    await page.goto(await tlsProxy(project, origins))
    await project.signIn(token)
    const release = project.model.hold('slow')
    await project.upload(
      'flow.js',
      `log('begun'); return await Promise.all([agent('Go?', { agentType: 'human' }), agent('slow')])`,
    )
    await project.call('slow', 'running').waitFor()

    await project.serve('api', '127.0.0.1:0', '--lease', '3000')
    origins.push(project.address)
    await page.reload()
    await page.getByRole('link', { name: 'Answer Go?' }).click()
    await page.getByLabel('Your answer').fill('yes')
    await project.press('Answer')
    await project.call('Go?', 'done').waitFor()

    await end(holder, 'SIGKILL')
    origins.splice(0, 2, project.address)
    release()
    await project.status('completed')
    assert.equal(await page.getByRole('log').getByText('begun').count(), 1)
    await project.tab('Audit')
    await shows(project.region('Audit'), 'The audit holds')
  }),
)

scenario('a used-up quota of tokens starts again at midnight', async (project, page) => {
  const setClock = (time) => {
    const offset = Math.round((Date.parse(time) - Date.now()) / 1000)
    renameSync(project.write('../clock.new', `+${offset}`), `${project.dir}/../clock`)
  }
  setClock('2100-01-01T23:50:00Z')
  Object.assign(project.env, {
    LD_PRELOAD: execFileSync('faketime', ['-m', '-f', '+0', 'printenv', 'LD_PRELOAD'], { encoding: 'utf8' }).trim(),
    FAKETIME_TIMESTAMP_FILE: `${project.dir}/../clock`,
    FAKETIME_NO_CACHE: '1',
    FAKETIME_DONT_FAKE_MONOTONIC: '1',
  })
  const token = await project.wfx(['tenant', 'add', 'acme', '--models', 'mock/small', '--tokens', '100'])
  // A server whose lease ran out in the clock's jump would refuse runs until it had joined again.
  await project.serve('api', '127.0.0.1:0', '--lease', '3600000')
  await page.goto(project.address)
  await project.signIn(token)
  await project.upload('flow.js', `await agent('one'); return await agent('two')`)
  await shows(page.getByRole('note'), /token quota is used up; it starts again at midnight UTC/)
  const run = project.runId()
  await project.press('Resume…')
  await project.press('Resume')
  await shows(page.getByRole('alert'), 'token quota is used up')
  await project.press('Cancel')
  await page.getByRole('link', { name: 'Runs' }).click()
  await shows(project.region('Quotas'), /Tokens today110 of 100Used up/)

  setClock('2100-01-02T00:00:01Z')
  await shows(project.region('Quotas'), /Tokens today0 of 100/)
  await project.show(run)
  await project.press('Resume…')
  await project.press('Resume')
  await project.status('completed')
})
