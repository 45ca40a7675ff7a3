// Answering a call that waits for a person.

import assert from 'node:assert/strict'
import { scenario, shows } from './kit.mjs'

const asks = (schema) => `agent('Where to?', { label: 'ask', agentType: 'human', schema: ${JSON.stringify(schema)} })`

scenario(
  'an answer is a form made from its schema, and can be changed until the run goes on',
  async (project, page) => {
    await project.view(await project.exec(`return await ${asks({ enum: ['staging', 'prod'] })}`, [], 4))
    await page.getByRole('link', { name: 'Answer ask' }).click()
    await page.getByLabel('Your answer').selectOption('staging')
    await page.getByLabel('Resume the run afterwards').uncheck()
    await project.press('Answer')
    await shows(project.region('Recorded answer'), 'staging')
    await shows(page.getByRole('note'), /Call 0 \(ask\) has been answered.*Resume the run/s)
    assert.doesNotMatch(await page.getByRole('main').locator('.callout').innerText(), /waits for a person/)

    await page.getByLabel('Your answer').selectOption('prod')
    await page.getByLabel('Resume the run afterwards').check()
    await project.press('Change the answer')
    await project.status('completed')
    assert.equal((await project.runs())[0].result, 'prod')
  },
)

scenario('an answer warns before it replaces one that came in the meantime', async (project, page) => {
  const run = await project.exec(`return await ${asks()}`, [], 4)
  await project.view(run)
  await page.getByRole('link', { name: 'Answer ask' }).click()
  await page.getByLabel('Your answer').fill('mine')
  await project.wfx(['answer', run, 'ask', 'theirs'])
  await page.getByRole('button', { name: /^(Answer|Change the answer)$/ }).click()
  await shows(page.getByRole('alert'), 'Somebody else has answered since: theirs')
  await shows(project.region('Recorded answer'), 'theirs')
  await project.press('Change the answer')
  await project.status('completed')
  assert.equal((await project.runs())[0].result, 'mine')
})

scenario('a question is answered while the run is live', async (project, page) => {
  const release = project.model.hold('slow')
  const schema = {
    type: 'object',
    required: ['ship'],
    properties: { ship: { type: 'boolean' }, note: { type: 'string' } },
  }
  await project.ui()
  await project.start('flow.js', `return await Promise.all([${asks(schema)}, agent('slow')])`)
  await page.getByRole('link', { name: 'Answer ask' }).click()
  await page.getByLabel('ship').selectOption('Yes')
  await project.press('Answer')
  await project.call('ask', 'done').waitFor()
  await project.call('slow', 'running').waitFor()
  release()
  await project.status('completed')
  assert.deepEqual((await project.runs())[0].result[0], { ship: true })
})
