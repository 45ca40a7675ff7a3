// Signing in, and what a tenant is told at its quotas.

/* global document */

import assert from 'node:assert/strict'
import { end, scenario, shows } from './kit.mjs'

const hasFocus = (page, name) => page.waitForFunction((name) => document.activeElement.name === name, name)

scenario('a revoked token says what happened, whom to ask, and that runs go on', async (project, page) => {
  await project.serveAcme()
  await project.wfx(['tenant', 'revoke', 'acme'])
  await shows(page.getByRole('alert'), /has been revoked.*operator.*Your runs go on/)
})

scenario('signing in has the focus, a way back, and nothing of the tenant before', async (project, page) => {
  const acme = await project.wfx(['tenant', 'add', 'acme', '--models', 'mock/small'])
  const other = await project.wfx(['tenant', 'add', 'other', '--models', 'mock/large'])
  const server = await project.serve('api')
  await page.goto(project.address)
  await hasFocus(page, 'token')
  await project.signIn(acme)
  await shows(page.getByRole('banner'), 'acme')
  await project.press('Sign out')
  await hasFocus(page, 'token')

  await end(server, 'SIGTERM')
  await project.signIn(other)
  await shows(page.getByRole('alert'), 'Connection lost')
  assert.doesNotMatch(await page.locator('body').innerText(), /acme/)
  await project.press('Use another token')
  await project.serve('api', new URL(project.address).host)
  await project.signIn(other)
  await project.press('New run')
  await page.getByLabel('Model').waitFor()
  assert.deepEqual(await page.getByLabel('Model').locator('option').allTextContents(), ['Default', 'mock/large'])
})

scenario('the quota of calls in a run is named, and Resume works once it is raised', async (project, page) => {
  await project.serveAcme('--calls-per-run', '1')
  await project.upload('flow.js', `await agent('one'); return await agent('two')`)
  await shows(page.getByRole('note'), /The quota of calls in one run is 1.*Ask the server’s operator/s)
  await project.press('Resume…')
  await shows(project.region('Preview'), /Nothing would run.*Ask the server’s operator/s)
  await project.press('Cancel')
  await project.wfx(['tenant', 'set', 'acme', '--calls-per-run', '5'])
  // The server learns of new terms within a moment, and each opening of the dialog asks it anew.
  for (let preview = ''; !preview.includes('1 to run');) {
    await page.keyboard.press('Escape')
    await project.press('Resume…')
    await shows(project.region('Preview'), 'reused')
    preview = await project.region('Preview').innerText()
  }
  await shows(project.region('Preview'), 'Estimate: 1 call')
  assert.equal(project.model.requests.length, 1, 'a preview or an estimate asked the model')
  await project.press('Resume')
  await project.status('completed')
})

scenario(
  'a full storage quota shows its use and each run’s size, and a suspended run is deleted',
  async (project, page) => {
    await project.serveAcme('--storage', '1')
    const script = `await agent('a'.repeat(1_200_000), { label: 'large', agentType: 'human' })`
    await project.upload('large.js', script)
    await project.status('suspended')
    await page.getByRole('link', { name: 'Runs' }).click()
    await shows(project.region('Quotas'), /Storage1\.\d MiB of 1 MiBUsed up\. Delete runs/)
    await shows(page.getByRole('row'), /large.*suspended.*1\.\d MiB/)
    await project.upload('small.js', 'return 1')
    await shows(page.getByRole('alert'), 'The storage quota is used up')
    await project.press('Cancel')

    await project.press('Delete large')
    await project.press('Delete')
    await shows(page.getByRole('main'), 'No runs yet')
    await project.region('Quotas').getByText('Used up').waitFor({ state: 'detached' })
    await project.upload('small.js', 'return 1')
    await project.status('completed')
  },
)

scenario('with a quota of one run, that run can switch its model', async (project, page) => {
  await project.serveAcme('--runs', '1')
  project.model.reply = ({ model }) => (model === 'small' ? new Promise(() => {}) : { text: 'done' })
  await project.upload('flow.js', `return await agent('work')`)
  await project.call('work', 'running').waitFor()
  await project.press('Switch model…')
  await page.getByRole('combobox', { name: 'Model' }).selectOption('mock/large')
  await project.press('Switch and continue')
  await project.status('completed')
  assert.equal(project.model.asked().at(-1), 'large')
})
