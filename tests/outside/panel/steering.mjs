// Starting, stopping, resuming and answering runs from the page.

/* global document */

import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { end, scenario, shows } from './kit.mjs'

const SURVEY = `export const meta = { name: 'survey', description: 'Look at each topic', phases: [{ title: 'Look' }, { title: 'Sum up' }] }
phase('Look')
log('looking')
const found = await parallel((args?.topics ?? ['quick', 'slow']).map((topic) => () => agent('Study ' + topic, { label: topic })))
phase('Sum up')
return await agent('Sum up ' + found.length, { label: 'sum' })`

/** Starts the survey, and returns while its second call is held open. */
async function halfway(project) {
  const release = project.model.hold('slow')
  await project.start('survey.js', SURVEY)
  await project.call('quick', 'done').waitFor()
  await project.call('slow', 'running').waitFor()
  return release
}

scenario('a saved workflow starts with args, model and concurrency, and is followed live', async (project, page) => {
  project.write('.claude/workflows/survey.js', SURVEY)
  await project.ui()
  assert.ok(!page.url().includes('token'))
  const release = project.model.hold('first')
  await project.press('New run')
  await page.getByLabel('Workflow').selectOption('survey (survey.js)')
  await page.getByLabel('Args').fill('{ topics }')
  await project.press('Start')
  await shows(page.getByRole('alert'), 'Args must be JSON')
  await page.getByLabel('Args').fill('{ "topics": ["first", "second"], "big": 12345678901234567890 }')
  await page.getByRole('textbox', { name: 'Model' }).fill('mock/large')
  await page.getByLabel('Concurrency').fill('1')
  await project.press('Start')

  await project.call('first', 'running').waitFor()
  await project.call('second', 'queued').waitFor()
  await shows(project.region('Sum up'), 'No calls')
  await shows(page.getByRole('log'), 'looking')
  release()
  await project.status('completed')
  await project.call('sum', 'done').waitFor()
  assert.deepEqual(project.model.asked(), ['large', 'large', 'large'])
  await project.tab('Result')
  await shows(project.region('Result'), 'Re: Sum up 2')
  await project.tab('Script')
  await shows(project.region('Args'), '12345678901234567890')
  await shows(project.region('survey.js'), "phase('Sum up')")
  await project.tab('Audit')
  await shows(project.region('Audit'), 'The audit holds')
})

scenario('a file that cannot start says why, and keeps the form', async (project, page) => {
  await project.ui()
  await project.start('broken.js', 'return await agent(')
  await shows(page.getByRole('alert'), 'broken.js:1')
  assert.equal(await page.getByLabel('Path').inputValue(), 'broken.js')
})

scenario('a run is stopped, and resumed after a preview, without paying twice', async (project) => {
  await project.ui()
  const release = await halfway(project)
  const run = project.runId()
  await project.press('Stop')
  await project.status('stopped')
  await project.call('slow', 'interrupted').waitFor()
  await project.press('Resume…')
  await shows(project.region('Preview'), '1 call reused, 2 to run')
  await shows(project.region('Preview').getByRole('listitem'), /slow.*it did not finish/)
  release()
  await project.press('Resume')
  await project.status('completed')
  assert.equal(project.runId(), run)
  assert.equal(project.model.asked('quick').length, 1)
})

scenario('a resume after a change to the workspace asks what to do', async (project, page) => {
  const run = await project.exec("return await agent('Ship?', { agentType: 'human' })", [], 4)
  await project.wfx(['answer', run, '0', 'yes'])
  project.write('app.js', 'changed')
  await project.ui()
  await project.show(run)
  await project.press('Resume…')
  await shows(page.getByRole('dialog'), 'app.js changed')
  await project.press('Resume')
  await shows(page.getByRole('alert'), 'The workspace has changed')
  await page.getByLabel('Go on with the old answers').check()
  await project.press('Resume')
  await project.status('completed')
})

scenario('switching model keeps what is finished, and continues the rest on the new one', async (project, page) => {
  await project.ui()
  await halfway(project)
  await project.press('Switch model…')
  await page.getByRole('textbox', { name: 'Model' }).fill('mock/large')
  project.model.hold('slow')()
  await project.press('Switch and continue')
  await project.status('completed')
  assert.deepEqual(
    [project.model.asked('quick'), project.model.asked('slow').at(-1), project.model.asked('Sum up')],
    [['small'], 'large', ['large']],
  )
  await project.tab('Cost')
  await shows(project.region('Cost by model').getByRole('row'), /mock\/large\s*2\s*200\s*20/)
  await shows(project.region('Cost by phase').getByRole('row'), /Look\s*2\s*200\s*20/)
})

scenario('an edited script and a call run again each make a fork that names its parent', async (project, page) => {
  const first = await project.exec(SURVEY)
  await project.ui()
  await project.show(first)
  await project.press('Resume…')
  await shows(project.region('Preview'), '3 calls reused, 0 to run')
  await page.getByText('Script, args and failures').click()
  await page
    .getByLabel('Edited script')
    .setInputFiles(project.write('edited.js', SURVEY.replace("'Sum up ' +", "'Condense ' +")))
  await shows(project.region('Preview'), /2 calls reused, 1 to run.*makes a new run/s)
  await project.press('Resume')
  await project.call('quick', 'reused').waitFor()
  await project.status('completed')

  await project.call('quick', 'reused').click()
  await shows(page.getByRole('complementary'), `Paid for in${first}`)
  await project.press('Run again…')
  await shows(project.region('Preview'), 'it runs again, as asked')
  await project.press('Resume')
  await project.call('quick', 'done').waitFor()
  assert.deepEqual([project.model.asked('quick').length, project.model.asked('slow').length], [2, 1])
  await page.getByRole('link', { name: 'Runs' }).click()
  await shows(page.getByRole('row'), `forked from ${first}`)
})

scenario('an approval is answered, and an answer that does not fit its schema is refused', async (project, page) => {
  await project.ui()
  await project.start(
    'approve.js',
    `
    const schema = { type: 'object', required: ['ship'] }
    return await agent('Ship it?', { label: 'approval', agentType: 'human', schema })`,
  )
  await project.status('suspended')
  await page.getByRole('link', { name: 'Answer approval' }).click()
  await shows(project.region('Prompt'), 'Ship it?')
  await page.getByLabel('Your answer').fill('yes')
  // Esc would lose what has been written.
  await page.keyboard.press('Escape')
  await project.press('Answer')
  await shows(page.getByRole('alert'), 'Your answer must be JSON')
  await page.getByLabel('Your answer').fill('{}')
  await project.press('Answer')
  await shows(page.getByRole('alert'), /The answer does not fit.*ship/s)
  await page.getByLabel('Your answer').fill('{"ship": true}')
  await project.press('Answer')
  await project.status('completed')
  await project.tab('Result')
  await shows(project.region('Result'), '"ship": true')
})

scenario('calls in doubt are reviewed: one is retried, and one failed', async (project, page) => {
  await project.ui('--allow', 'write', '--agent', 'command:test -e go || sleep 600; cat')
  await project.start(
    'edit.js',
    `return await parallel(['one', 'two'].map((label) => () => agent('Edit ' + label, { label })))`,
  )
  await project.call('two', 'running').waitFor()
  await project.press('Stop')
  await project.press('Resume…')
  await project.press('Resume')
  await project.status('suspended')
  project.write('go', '')
  await page.getByRole('link', { name: 'Review one', exact: true }).click()
  await project.press('Retry')
  await project.call('one', 'answered').waitFor()
  await page.getByRole('link', { name: 'Review two', exact: true }).click()
  await shows(project.region('Prompt'), 'Edit two')
  await project.press('Fail')
  await project.status('degraded')
  assert.deepEqual(JSON.parse(await project.wfx(['status', 'latest', '--json'])).result, ['Edit one', null])
})

scenario(
  'a run that continued as a fork links to it, and can be neither answered nor resumed',
  async (project, page) => {
    const run = await project.exec(`return await agent('Well?', { label: 'ask', agentType: 'human' })`, [], 4)
    await project.view(run)
    await project.status('suspended')
    project.write('flow.js', `return await agent('Never mind')`)
    const fork = JSON.parse(await project.wfx(['resume', run, '--script', 'flow.js', '--json'])).run_id
    await shows(page.getByRole('note'), fork)
    assert.equal(await page.getByRole('button', { name: /Resume|Switch/ }).count(), 0)
    await project.call('ask', 'waiting').click()
    await shows(project.region('Prompt'), 'Well?')
    assert.equal(await page.getByLabel('Your answer').count(), 0)
    assert.equal(await page.getByRole('link', { name: 'Answer ask' }).count(), 0)
    await page.getByRole('note').getByRole('link', { name: fork }).click()
    await project.status('completed')
    assert.equal(project.runId(), fork)
  },
)

scenario('a run that another process takes up is followed again', async (project) => {
  const run = await project.exec(`return await agent('Well?', { label: 'ask', agentType: 'human' })`, [], 4)
  await project.ui()
  await project.show(run)
  await project.status('suspended')
  await project.wfx(['answer', run, 'ask', 'fine'])
  await project.wfx(['resume', run])
  await project.status('completed')
})

scenario('a hidden tab frees its connection, and catches up when it is shown', async (project, page) => {
  await project.ui()
  const release = await halfway(project)
  const hide = (value) =>
    page.evaluate((value) => void Object.defineProperty(document, 'hidden', { value, configurable: true }), value)
  await Promise.all([page.waitForEvent('requestfailed', (request) => request.url().endsWith('/events')), hide(true)])
  release()
  await project.wfx(['watch', project.runId()])
  await hide(false)
  await project.status('completed')
  await shows(page.getByRole('log'), 'Sum up')
})

scenario('a lost connection takes the place of a live run, and of the list', async (project, page) => {
  const server = await project.ui()
  await halfway(project)
  await end(server, 'SIGKILL')
  await shows(page.getByRole('alert'), 'Connection lost')
  assert.equal(await page.getByText('running').filter({ visible: true }).count(), 0)
  await page.getByRole('link', { name: 'Runs' }).click()
  await shows(page.getByRole('alert'), 'Connection lost')
})

scenario('a tenant signs in, runs a file, outlasts a restart, and sees no run of another', async (project, page) => {
  const acme = await project.wfx(['tenant', 'add', 'acme', '--models', 'mock/small,mock/large'])
  const other = await project.wfx(['tenant', 'add', 'other'])
  const agent = `command:until [ "$WFX_LABEL" != slow ] || [ -e ${project.dir}/go ]; do sleep 0.1; done; cat "$WFX_CALL_FILE"`
  const server = await project.serve(agent)
  await page.goto(project.address)
  await project.signIn('wfx_wrong')
  await shows(page.getByRole('alert'), 'does not take that token')
  await project.signIn(` ${acme} `)
  await shows(page.getByRole('banner'), 'acme')

  await project.press('New run')
  await page
    .getByLabel('File', { exact: true })
    .setInputFiles(project.write('survey.js', `\ufeff${SURVEY.replaceAll('\n', '\r\n')}`))
  await page.getByLabel('Model').selectOption('mock/large')
  await project.press('Start')
  await project.call('slow', 'running').waitFor()
  project.write('go', '')
  await project.status('completed')
  await project.call('slow', 'done').click()
  await shows(project.region('Answer'), '"model":"mock/large"')
  const run = project.runId()

  await end(server, 'SIGTERM')
  await shows(page.getByRole('alert'), 'Connection lost')
  await project.serve(agent, new URL(project.address).host)
  await project.status('completed')
  assert.equal(await page.getByRole('log').getByText('looking').count(), 1)

  await project.press('Sign out')
  await project.signIn(other)
  await shows(page.getByRole('main'), 'No runs yet')
  await project.show(run)
  await shows(page.getByRole('alert'), 'there is no such run')

  await project.report(run, ['--server', project.address], { env: { WFX_TOKEN: acme } })
  await page.getByRole('link', { name: 'The audit holds' }).waitFor()
  assert.ok(!readFileSync(`${project.dir}/report.html`, 'utf8').includes(acme))
})
