// Finding a run, and addresses that lead nowhere.

/* global document, innerWidth, scrollY */

import assert from 'node:assert/strict'
import { scenario, shows } from './kit.mjs'

const focused = (page, text) => page.waitForFunction((text) => document.activeElement.textContent === text, text)

async function startRuns(project, token, names) {
  for (const name of names) {
    const script = `export const meta = { name: '${name}', description: '' }\n${name === 'broken' ? 'throw 1' : 'return 1'}`
    const request = { method: 'POST', headers: { authorization: `Bearer ${token}` }, body: JSON.stringify({ script }) }
    assert.equal((await fetch(`${project.address}/v1/runs?wait=true`, request)).status, 200)
  }
}

scenario('a run is found by search, filter and arrow keys, and Back keeps the place', async (project, page) => {
  const token = await project.serveAcme()
  await startRuns(project, token, ['needle', 'broken', ...Array.from({ length: 58 }, (_, n) => `job ${n}`)])
  const names = page.locator('a.run-name')
  await page.getByLabel('Find a run').fill('NEED')
  await shows(names.first(), 'needle')
  await page.reload()
  await shows(names.first(), 'needle')
  assert.equal(await page.getByLabel('Find a run').inputValue(), 'NEED')
  await page.getByLabel('Status').selectOption('failed')
  await shows(page.getByRole('main'), 'No run matches')
  await page.getByLabel('Find a run').fill('')
  await shows(names.first(), 'broken')
  assert.ok(page.url().endsWith('#status=failed'))

  await page.getByLabel('Status').selectOption('')
  await shows(names.first(), 'job 57')
  await page.getByLabel('Status').press('Tab')
  await focused(page, 'job 57')
  for (const key of ['PageDown', 'PageDown', 'PageDown', 'ArrowDown']) await page.keyboard.press(key)
  await focused(page, 'job 26')
  const place = await page.evaluate(() => scrollY)
  assert.ok(place > 0)
  await page.keyboard.press('Enter')
  await project.status('completed')
  await page.goBack()
  await focused(page, 'job 26')
  assert.ok(Math.abs((await page.evaluate(() => scrollY)) - place) < 2)
  for (const key of ['Tab', 'Tab']) await page.keyboard.press(key)
  await focused(page, 'Older')
})

scenario('on a phone, long names of runs and tenants can be told apart, and fit', async (project, page) => {
  const token = await project.wfx(['tenant', 'add', 'platform-engineering-nightly-automation-eu-west'])
  await project.serve('simulate')
  await startRuns(
    project,
    token,
    ['frontend', 'backend'].map((part) => `nightly-dependency-audit-of-the-${part}`),
  )
  await page.setViewportSize({ width: 390, height: 800 })
  await page.goto(project.address)
  await project.signIn(token)
  await shows(project.region('Quotas'), 'platform-engineering-nightly-automation-eu-west')
  const row = page.getByRole('row').filter({ hasText: 'frontend' })
  assert.match(await row.innerText(), /frontend\n.*\d:\d\d/)
  const isWhole = (element) =>
    element.scrollWidth <= element.clientWidth && element.getBoundingClientRect().right <= innerWidth
  for (const part of [
    row.locator('a.run-name'),
    page.getByRole('banner'),
    page.getByRole('banner').getByText('-eu-west'),
    page.locator('html'),
  ]) {
    assert.ok(await part.evaluate(isWhole), String(part))
  }
})

scenario('a mistyped address and an empty older page say what is the matter', async (project, page) => {
  const run = await project.exec('return 1')
  await project.ui()
  const cases = [
    [`run=${run.slice(1)}`, 'is not the id of a run'],
    [`rnu=${run}`, 'a part named “rnu”'],
    [`run=${run}&tab=results`, '“results” in the address is not the name of a tab'],
    [`run=${run}&call=9`, 'This run has no call 9'],
    [`run=${'0'.repeat(26)}`, 'There is no such run'],
    [`before=${run}`, 'There are no older runs'],
  ]
  for (const [address, cause] of cases) {
    await page.goto(`${project.address}/#${address}`)
    await page.getByText(cause).waitFor()
  }
})
