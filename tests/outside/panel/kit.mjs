// A scratch project with its own home, model and page, for one test.

import assert from 'node:assert/strict'
import { spawn, execFile, execFileSync } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { tmpdir } from 'node:os'
import { dirname, join, resolve } from 'node:path'
import { createInterface } from 'node:readline'
import { test } from 'node:test'
import { pathToFileURL } from 'node:url'
import { Model } from './model.mjs'

export const WFX = resolve(process.env.WFX_BINARY ?? 'target/debug/wfx')
export const isFirefox = Boolean(process.env.PANEL_FIREFOX)
const playwright = createRequire(resolve(`target/tools/${isFirefox ? 'firefox' : 'panel'}/package.json`))(
  'playwright-core',
)
export const browser = isFirefox
  ? await playwright.firefox.launch({ channel: 'moz-firefox', executablePath: process.env.PANEL_FIREFOX })
  : await playwright.chromium.launch({ executablePath: process.env.CHROMIUM })

/** With these, a reply of the mock model costs a cent from `mock/small`, and ten from `mock/large`. */
const PRICES = '[prices."mock/small"]\ninput = 50\noutput = 500\n[prices."mock/large"]\ninput = 500\noutput = 5000\n'

export class Project {
  model = new Model()
  #root = mkdtempSync(join(tmpdir(), 'wfx-panel-'))
  dir = join(this.#root, 'work')
  env = { PATH: '/usr/bin:/bin', HOME: join(this.#root, 'home'), XDG_CACHE_HOME: resolve('target/tmp/cache') }
  #servers = []
  /** Errors that the page threw, breaches of its policy, and requests to anywhere but its server. */
  faults = []

  async open(options) {
    mkdirSync(this.dir)
    this.url = await this.model.listen()
    this.settings(`agent = "api"\nmodel = "mock/small"\n[providers.mock]\nbase_url = "${this.url}"\n${PRICES}`)
    this.page = await browser.newPage({ viewport: { width: 1280, height: 900 }, ignoreHTTPSErrors: true, ...options })
    this.page.setDefaultTimeout(Number(process.env.PANEL_TIMEOUT_MS ?? 60_000))
    this.page.on('pageerror', (error) => this.faults.push(error.stack))
    this.page.on(
      'console',
      (message) => /Content Security|Trusted/i.test(message.text()) && this.faults.push(message.text()),
    )
    this.page.on(
      'request',
      (request) =>
        /^(file:|blob:|data:|https?:\/\/127\.0\.0\.1:)/.test(request.url()) || this.faults.push(request.url()),
    )
    return this
  }

  async close() {
    await this.page?.close()
    await Promise.all(this.#servers.map((server) => end(server, 'SIGKILL')))
    this.model.close()
    rmSync(this.#root, { recursive: true, force: true, maxRetries: 5 })
  }

  settings(toml) {
    this.write(join(this.env.HOME, '.config/wfx/settings.toml'), toml)
  }

  write(path, content) {
    const file = resolve(this.dir, path)
    mkdirSync(dirname(file), { recursive: true })
    writeFileSync(file, content)
    return file
  }

  read(path) {
    return readFileSync(resolve(this.dir, path), 'utf8')
  }

  /** Makes the project a git repository, with all its files committed. */
  commit() {
    const script = 'git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm files'
    execFileSync('sh', ['-c', script], { cwd: this.dir, env: this.env })
  }

  /** The summaries of the runs, newest first. */
  async runs() {
    return JSON.parse(await this.wfx(['list', '--json']))
  }

  /** Runs a command to its end, and returns what it printed. */
  async wfx(args, { exits = 0, env } = {}) {
    const options = { cwd: this.dir, env: { ...this.env, ...env }, maxBuffer: Infinity }
    const [error, stdout, stderr] = await new Promise((ended) => execFile(WFX, args, options, (...all) => ended(all)))
    assert.equal(error?.code ?? 0, exits, stderr)
    return stdout.trim()
  }

  /** Runs `script` to its end, and returns the run's id. */
  async exec(script, flags = [], exits = 0) {
    const file = this.write(
      typeof script === 'string' ? 'flow.js' : 'flow.json',
      typeof script === 'string' ? script : JSON.stringify(script),
    )
    return JSON.parse(await this.wfx(['exec', file, '--json', ...flags], { exits })).run_id
  }

  /** Starts `wfx ui`, and opens its address. */
  async ui(...flags) {
    const { server, line } = await this.#start(['ui', ...flags], 'stdout', /^http/)
    this.address = new URL(line).origin
    await this.page.goto(line)
    await this.page.getByRole('heading', { name: 'Runs', exact: true }).waitFor()
    return server
  }

  /** Starts `wfx serve`. */
  async serve(agent, listen = '127.0.0.1:0', ...flags) {
    const args = ['serve', '--agent', agent, '--listen', listen, ...flags]
    const { server, line } = await this.#start(args, 'stderr', /"listening"/)
    this.address = `http://${JSON.parse(line).address}`
    return server
  }

  /** Adds the tenant `acme` on these terms, starts `wfx serve` on the mock model, and signs in. Returns the token. */
  async serveAcme(...terms) {
    const token = await this.wfx(['tenant', 'add', 'acme', '--models', 'mock/small,mock/large', ...terms])
    await this.serve('api')
    await this.page.goto(this.address)
    await this.signIn(token)
    await shows(this.page.getByRole('banner'), 'acme')
    return token
  }

  async signIn(token) {
    await this.page.getByLabel('Token', { exact: true }).fill(token)
    await this.page.keyboard.press('Enter')
  }

  /** Starts a process that is killed when the test ends. */
  spawn(program, args, options) {
    const child = spawn(program, args, { cwd: this.dir, env: this.env, stdio: 'ignore', ...options })
    this.#servers.push(child)
    return child
  }

  async #start(args, stream, ready) {
    const stdio = ['ignore', 'stdout', 'stderr'].map((name) => (name === stream ? 'pipe' : 'ignore'))
    const server = this.spawn(WFX, args, { stdio })
    const line = await new Promise((found, failed) => {
      const said = []
      createInterface(server[stream]).on('line', (line) => (ready.test(line) ? found(line) : said.push(line)))
      server.on('close', () => failed(new Error(`wfx ${args[0]} ended: ${said.join('\n')}`)))
    })
    return { server, line }
  }

  show(run) {
    return this.page.goto(`${this.address}/#run=${run}`)
  }

  /** Writes a report, and opens it from disk. */
  async report(run, flags = [], options = {}) {
    await this.wfx(['report', run, '-o', 'report.html', ...flags], options)
    await this.page.goto(pathToFileURL(join(this.dir, 'report.html')).href)
  }

  /** Starts a file of the workspace from the page. */
  async start(file, content) {
    this.write(file, content)
    await this.press('New run')
    await this.page.getByLabel('Path').fill(file)
    await this.press('Start')
  }

  /** Starts a script from the page, as a file from the browser's computer. */
  async upload(file, content) {
    await this.press('New run')
    await this.page.getByLabel('Workflow').selectOption('upload')
    await this.page.getByLabel('File', { exact: true }).setInputFiles(this.write(file, content))
    await this.press('Start')
  }

  /** Opens a run under `wfx ui`. */
  async view(run, ...flags) {
    await this.ui(...flags)
    await this.show(run)
  }

  press(name) {
    return this.page.getByRole('button', { name, exact: true }).click()
  }

  tab(name) {
    return this.page.getByRole('navigation', { name: 'Views' }).getByRole('link', { name }).click()
  }

  region(name) {
    return this.page.getByRole('region', { name, exact: true })
  }

  /** The link to a call, once it is in this state. */
  call(title, state) {
    const has = this.page.getByRole('img', { name: state, exact: true })
    return this.page.getByRole('main').getByTitle(title, { exact: true }).filter({ has })
  }

  status(status) {
    return this.page.getByRole('status').getByText(status, { exact: true }).waitFor()
  }

  /** The id of the run on show. */
  runId() {
    return new URLSearchParams(new URL(this.page.url()).hash.slice(1)).get('run')
  }
}

export async function end(server, signal) {
  if (server.exitCode === null && server.signalCode === null && server.kill(signal)) await once(server, 'exit')
}

/** Waits until `place` has this text in it. */
export function shows(place, text) {
  return place.filter({ hasText: text }).first().waitFor()
}

/** A promise, with the function that resolves it. */
export function gate() {
  let open
  return { opened: new Promise((resolve) => (open = resolve)), open }
}

export function scenario(name, body) {
  test(name, async () => {
    const project = new Project()
    try {
      await project.open()
      await body(project, project.page)
      assert.deepEqual(project.faults, [])
    } catch (error) {
      console.error(project.faults, await project.page?.locator('body').innerText())
      throw error
    } finally {
      await project.close()
    }
  })
}
