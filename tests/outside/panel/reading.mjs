// Names, figures, transcripts and verdicts that must not mislead.

/* global dispatchEvent */

import assert from 'node:assert/strict'
import { rmSync } from 'node:fs'
import { gate, scenario, shows } from './kit.mjs'

const folderOf = (run) => `.claude/workflow-runs/${run}`
const fanOut = (count, prompt) => `await parallel(Array.from({ length: ${count} }, (_, n) => () => agent(${prompt})))`

scenario('a call that moves to another model is split by model', async (project, page) => {
  project.model.reply = ({ model, toolTurns }) => {
    if (toolTurns === 0) return { tool: 'Glob', input: { pattern: '*' } }
    return model === 'small' ? { refusal: 'You exceeded your current quota', status: 402 } : { text: 'done' }
  }
  await project.report(await project.exec(`return await agent('work')`, ['--fallback-model', 'mock/large']))
  await project.call('work', 'done').click()
  await shows(page.getByRole('complementary'), 'Modelmock/small, then mock/large')
  await project.tab('Cost')
  await shows(project.region('Cost by model').getByRole('row'), /^mock\/small110010\$0\.0100/)
  await shows(project.region('Cost by model').getByRole('row'), /^mock\/large110010\$0\.10/)
})

scenario('the transcript of a live call is followed past 60 messages', async (project, page) => {
  const [halfway, last] = [gate(), gate()]
  project.model.reply = async ({ toolTurns }) => {
    if (toolTurns === 32) await halfway.opened
    if (toolTurns === 36) await last.opened
    return { tool: 'Glob', input: { pattern: `turn-${toolTurns}-${'x'.repeat(200)}` } }
  }
  await project.ui()
  await project.start('flow.js', `return await agent('work')`)
  await project.call('work', 'running').click()
  await shows(page.getByRole('list', { name: 'Transcript' }), 'turn-31-')
  halfway.open()
  await shows(page.getByRole('list', { name: 'Transcript' }), 'turn-35-')
})

scenario('tool outputs are named, and a refusal has its text', async (project, page) => {
  project.write('a.txt', 'apples')
  project.model.reply = ({ prompt, toolTurns }) => {
    if (prompt.includes('Refuse')) return { declined: 'I cannot help with that' }
    const tools = [
      { tool: 'Read', input: { file_path: 'a.txt' } },
      { tool: 'Glob', input: { pattern: '*.txt' } },
    ]
    return toolTurns ? { text: 'done' } : { tools }
  }
  await project.report(await project.exec(`await agent('Look'); await agent('Refuse')`, [], 3))
  await project.call('Look', 'done').click()
  await shows(
    page.getByRole('list', { name: 'Transcript' }),
    /Output of Reada\.txt: .*apples.*Output of Glob\*\.txt: /s,
  )
  await project.call('Refuse', 'failed').click()
  await shows(page.getByRole('complementary'), /Cause.*I cannot help with that/s)
})

scenario('each part of a titled group or loop has one name everywhere, and every node opens', async (project, page) => {
  project.model.reply = ({ prompt }) =>
    prompt.includes('Judge')
      ? { tool: 'StructuredOutput', input: { verdict: 'approved', findings: [] } }
      : { text: 'done' }
  const part = (id, prompt) => ({ id, agentId: id, prompt })
  const reviewLoop = {
    maxRounds: 2,
    review: { agentId: 'ann', prompt: 'Judge' },
    fix: { agentId: 'bob', prompt: 'Mend' },
  }
  const nodes = [
    { id: 'n1', title: 'Study', agents: [part('ann', 'For'), part('bob', 'Against')] },
    { id: 'n2', title: 'Polish', deps: ['n1'], reviewLoop },
  ]
  await project.view(await project.exec({ id: 'essay', agents: { ann: {}, bob: {} }, nodes }))
  const pane = page.getByRole('complementary')
  const opens = async (name, state, text) => {
    await project.call(name, state).click()
    await pane.getByRole('heading', { name, exact: true }).waitFor()
    await shows(pane, text)
  }
  await opens('Study · bob', 'done', 'Against')
  await opens('Study · all members', 'done', /Every member has finished.*Study · ann/)
  await opens('Polish · review 1', 'done', 'approved')
  await opens('Polish · fix 1', 'skipped', 'An earlier review approved')
  await opens('Polish · verdict', 'done', 'A review approved')
  await shows(page.getByRole('log'), 'Polish · fix 1 is skipped')
  await project.tab('Timeline')
  await project.call('Polish · review 1', 'done').waitFor()
  await project.press('Resume…')
  await shows(project.region('Preview'), 'Study · ann')
})

scenario('failures have one figure, and a node that answers null has one state', async (project, page) => {
  project.model.reply = () => ({ refusal: 'no' })
  const script = `${fanOut(3, "'Try ' + n")}; await agent('Odd', { agentType: 'nobody' }).catch(() => {})`
  const run = await project.exec(script, [], 3)
  await project.ui()
  await shows(page.getByRole('row'), '3 failed')
  await project.show(run)
  await Promise.all(['3 failed', '1 rejected'].map((name) => page.getByRole('button', { name }).waitFor()))

  const nodes = [{ id: 'empty', prompt: 'Nothing', schema: { type: 'null' } }]
  await project.show(await project.exec({ id: 'nothing', nodes }, ['--agent', 'command:echo null'], 1))
  await project.call('empty', 'failed').click()
  await shows(page.getByRole('complementary'), /emptyfailed.*its answer is null/s)
})

scenario('calls that begin alike have numbers, links and a search over their prompts', async (project, page) => {
  project.model.reply = ({ prompt }) => (prompt.includes('item-7.') ? { refusal: 'no' } : { text: 'done' })
  const run = await project.exec(fanOut(12, "'Read this with care. '.repeat(5) + 'It is item-' + n + '.'"), [], 3)
  const calls = page.getByRole('list', { name: 'Calls of Calls' }).getByRole('link')
  for (const open of [() => project.view(run), () => project.report(run)]) {
    await open()
    await page.getByRole('link', { name: 'call 7', exact: true }).click()
    await shows(project.region('Prompt'), 'item-7.')
    assert.equal(new Set(await calls.allTextContents()).size, 12)
    for (const [text, number] of [
      ['ITEM-11', '11'],
      ['call 4', '4'],
    ]) {
      await page.getByLabel('Find a call').fill(text)
      await shows(calls.first().locator('.seq'), new RegExp(`^${number}$`))
      assert.equal(await calls.count(), 1)
    }
  }
})

scenario('a printed run has all its calls', async (project, page) => {
  await project.report(await project.exec(fanOut(200, "'Item ' + n"), ['--agent', 'simulate']))
  await project.call('Item 0', 'done').waitFor()
  await page.evaluate(() => dispatchEvent(new Event('beforeprint')))
  assert.equal(await page.getByRole('list', { name: 'Calls of Calls' }).getByRole('link').count(), 200)
})

scenario('a report of a journal whose ending is cut off is plainly unproved', async (project, page) => {
  const run = await project.exec(`return await agent('one')`)
  const journal = `${folderOf(run)}/journal.jsonl`
  project.write(journal, project.read(journal).replace(/.*\n$/, ''))
  rmSync(`${project.dir}/${folderOf(run)}/state.json`)
  await project.report(run, [], { exits: 4 })
  await shows(page.getByRole('note'), /Not proved.*its ending was cut off/s)
  await page.getByRole('link', { name: 'Not proved: the run has no signed ending' }).waitFor()
})

scenario('a damaged or edited run is flagged, and Audit looks again', async (project, page) => {
  const [torn, edited, later] = [
    await project.exec('return 1'),
    await project.exec(`return 'old'`),
    await project.exec(`return 'old'`),
  ]
  const forge = (run) =>
    project.write(`${folderOf(run)}/state.json`, project.read(`${folderOf(run)}/state.json`).replace('old', 'new'))
  project.write(`${folderOf(torn)}/journal.jsonl`, 'not a journal\n')
  forge(edited)
  await project.ui()
  const row = (run) => page.getByRole('row').filter({ hasText: run })
  await shows(row(torn), 'damaged')
  await shows(row(edited), /disagrees with the journal.*damaged/)
  await shows(row(later), 'completed')

  await project.show(later)
  await project.tab('Audit')
  await shows(project.region('Audit'), 'The audit holds')
  forge(later)
  await project.tab('Result')
  await project.region('Result').waitFor()
  await project.tab('Audit')
  await shows(project.region('Audit'), 'The audit does not hold')
  await shows(page.getByRole('note'), 'This run is damaged, or has been edited')
})
