// What the views show, served and in a report.

/* global document, getComputedStyle, innerWidth */

import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { scenario, shows } from './kit.mjs'

const many = (calls) => `for (let from = 0; from < ${calls}; from += 1000) {
  await parallel(Array.from({ length: 1000 }, (_, n) => () => agent('Item ' + (from + n), { label: 'item ' + (from + n) })))
}`
const focused = (page) => page.evaluate(() => document.activeElement.title || document.activeElement.textContent)

scenario(
  'a report opens from disk with a call’s transcript, a failure’s cause and the verdict',
  async (project, page) => {
    project.write('notes.txt', 'the note itself')
    project.model.reply = ({ prompt, toolTurns }) => {
      if (prompt.includes('Refuse')) return { refusal: 'that is not allowed' }
      return toolTurns ? { text: 'I have read it' } : { tool: 'Read', input: { file_path: 'notes.txt' } }
    }
    const script = `log('begun'); return [await agent('Read the notes', { label: 'read' }), await agent('Refuse', { label: 'bad' })]`
    const run = await project.exec(script, [], 3)
    await project.report(run)
    await project.status('degraded')
    await shows(page.getByRole('log'), 'begun')
    await shows(page.getByRole('main'), /Tool calls\s*1/)
    assert.equal(await page.getByRole('button', { name: /Resume|New run/ }).count(), 0)

    await project.call('read', 'done').click()
    await shows(project.region('Prompt'), 'Read the notes')
    await shows(project.region('Answer'), 'I have read it')
    await shows(page.getByRole('complementary'), new RegExp(`Model\\s*mock/small\\s*Session\\s*${run}-0`))
    await shows(page.getByRole('list', { name: 'Transcript' }), /Read.*notes\.txt.*the note itself/s)
    await project.call('bad', 'failed').click()
    await shows(page.getByRole('complementary'), /Cause.*that is not allowed/s)
    await page.getByRole('link', { name: 'The audit holds' }).click()
    await shows(project.region('Audit'), await project.wfx(['key']))

    const state = `.claude/workflow-runs/${run}/state.json`
    project.write(state, readFileSync(`${project.dir}/${state}`, 'utf8').replace('I have read it', 'I never read it'))
    await project.report(run, [], { exits: 5 })
    await page.getByRole('link', { name: 'The audit does not hold' }).waitFor()
  },
)

scenario('a report that leaves out a transcript names the command that prints it', async (project, page) => {
  const run = await project.exec(`await agent('one'); await agent('two')`)
  await project.report(run)
  const html = readFileSync(`${project.dir}/report.html`, 'utf8')
  const json = await page.locator('#report').textContent()
  const report = JSON.parse(json)
  report.calls[1].transcript_omitted = true
  for (const attempt of report.calls[1].attempts) attempt.messages = []
  project.write('report.html', html.split(json).join(JSON.stringify(report)))
  await page.reload()

  await project.call('two', 'done').click()
  await shows(project.region('Attempts'), `wfx status ${run} --call 1 --json`)
  assert.equal(await page.getByRole('list', { name: 'Transcript' }).count(), 0)
  await project.call('one', 'done').click()
  await shows(page.getByRole('list', { name: 'Transcript' }), 'Re: one')
  assert.equal(await page.getByText('leaves out the transcript').count(), 0)
})

scenario('a graph gives each shared agent one colour, and names its current role', async (project, page) => {
  const workflow = {
    id: 'essay',
    agents: { author: { title: 'Author' }, critic: { title: 'Critic' } },
    roles: { planner: { prompt: 'Plan.' }, writer: { prompt: 'Write.' } },
    nodes: [
      { id: 'outline', agentId: 'author', role: 'planner', prompt: 'Outline it' },
      { id: '0', agentId: 'critic', deps: ['outline'], prompt: 'Find a flaw' },
      { id: 'final', agentId: 'author', role: 'writer', deps: ['0'], prompt: 'Revise it' },
    ],
  }
  const release = project.model.hold('Outline')
  await project.ui()
  await project.start('essay.json', JSON.stringify(workflow))
  await project.call('outline', 'running').waitFor()
  const agents = page.getByRole('list', { name: 'Shared agents' })
  await shows(agents, 'Author as planner')
  const colours = () =>
    page.locator('.node .agent-name').evaluateAll((all) => all.map((who) => getComputedStyle(who).color))
  const [outline, critic, final] = await colours()
  assert.ok(outline === final && outline !== critic)
  release()
  await project.status('completed')
  await shows(agents, 'Author as writer')
  assert.deepEqual(await colours(), [outline, critic, final])
  assert.equal(await page.locator('.graph > div > svg path').count(), 3)

  await project.call('outline', 'done').click()
  await shows(project.region('Prompt'), 'Outline it')
  await project.call('final', 'done').click()
  await shows(page.getByRole('complementary'), `${project.runId()}-0, continued`)
  await project.tab('Definition')
  await shows(page.getByRole('main'), '"prompt": "Find a flaw"')
})

scenario('the timeline shows how many calls ran at once, and the slowest path', async (project, page) => {
  const release = project.model.hold('slow')
  await project.ui()
  await project.start(
    'flow.js',
    `
    await agent('first')
    await parallel(['quick', 'slow', 'brief'].map((prompt) => () => agent(prompt)))
    await agent('last')`,
  )
  await Promise.all(['quick', 'brief'].map((title) => project.call(title, 'done').waitFor()))
  release()
  await project.status('completed')
  await project.tab('Timeline')
  await shows(project.region('Timeline'), '3 at once')
  await page.getByRole('button', { name: 'Slowest path: 3 calls' }).click()
  await project.call('quick', 'done').waitFor({ state: 'detached' })
  assert.deepEqual(await page.locator('.lane .name').allTextContents(), ['first', 'slow', 'last'])
})

scenario('a run of 10,000 calls draws only what is in view, and works by keyboard', async (project, page) => {
  const run = await project.exec(many(10_000), ['--agent', 'simulate', '--max-calls', '10000', '--concurrency', '64'])
  await project.ui()
  const tabTo = async (text) => {
    for (let stops = 0; (await focused(page)) !== text; stops++) {
      assert.ok(stops < 20, `Tab does not lead to ${text}`)
      await page.keyboard.press('Tab')
    }
  }
  await tabTo('flow')
  await page.keyboard.press('Enter')
  await project.status('completed')
  assert.equal(project.runId(), run)
  await tabTo('item 0')
  for (const key of ['End', 'ArrowUp', 'Enter']) await page.keyboard.press(key)
  await shows(project.region('Prompt'), 'Item 9998')
  await page.keyboard.press('Escape')
  await page.getByRole('complementary').waitFor({ state: 'detached' })
  assert.equal(await focused(page), 'item 9998')
  assert.ok((await page.locator('#app *').count()) < 600)

  await page.getByLabel('Find a call').fill('ITEM 4321')
  await project.call('item 4321', 'done').waitFor()
  await page.getByRole('button', { name: 'Resume…' }).press('Enter')
  await shows(project.region('Preview'), '10,000 calls reused')
  await page.keyboard.press('Escape')
  await page.getByRole('dialog').waitFor({ state: 'detached' })
  assert.equal(await focused(page), 'Resume…')

  await project.tab('Timeline')
  await project.call('item 0', 'done').hover()
  await page.mouse.wheel(0, 400_000)
  await project.call('item 9999', 'done').waitFor()
  assert.ok((await page.locator('#app *').count()) < 600)
})

scenario('no view is wider than a phone', async (project, page) => {
  const word = 'long'.repeat(60)
  const run = await project.exec(`export const meta = { name: '${word}', description: '${word}' }
    phase('${word}'); log('${word}'); return await agent('${word}')`)
  await page.setViewportSize({ width: 360, height: 700 })
  await project.ui()
  const fits = async (view) =>
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), view)
  await fits('Runs')
  await project.show(run)
  for (const tab of ['Overview', 'Timeline', 'Cost', 'Script', 'Result', 'Audit']) {
    await project.tab(tab)
    await shows(page.locator('[aria-current=page]'), tab)
    await page.locator('.view .card').first().waitFor()
    await fits(tab)
  }
})
