// What the dialog for a resume says before anything is paid for.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ownWords } from '../../../host/server/src/panel/assets/wording.js'
import { scenario, shows } from './kit.mjs'

const chain = (first) => `let answer = await agent('${first}', { label: 'step 1' })
for (const n of [2, 3, 4, 5, 6]) answer = await agent('Improve: ' + answer, { label: 'step ' + n })
return await agent('Sign it', { label: 'apart' })`

const submit = (page, name = 'Resume') => page.getByRole('button', { name, exact: true })

scenario(
  'a script edited in place is offered, and every call that is paid for again is counted',
  async (project, page) => {
    await project.view(await project.exec(chain('Draft')))
    project.write('flow.js', chain('Draft again'))
    await project.press('Resume…')
    await shows(project.region('Preview'), '7 calls reused, 0 to run')
    assert.doesNotMatch(await page.getByRole('dialog').innerText(), /--script/)
    await page.getByLabel('Use the edits made to flow.js').check()
    await shows(project.region('Preview'), /1 call reused, 6 to run.*6 finished calls not reused.*They cost \$0\.0600/s)
    await shows(project.region('Preview'), 'Estimate: 6 calls to a model')
    const lost = await page.getByRole('list', { name: 'Not reused' }).locator('.name').allTextContents()
    assert.deepEqual(
      lost,
      [1, 2, 3, 4, 5, 6].map((n) => `step ${n}`),
    )
    await project.press('Resume')
    await project.call('apart', 'reused').waitFor()
    assert.equal(project.model.requests.length, 7 + 6)
  },
)

scenario('an edit to an imported file is offered, and used', async (project, page) => {
  project.write('word.js', `export const word = 'old'`)
  await project.view(await project.exec(`import { word } from './word.js'\nreturn await agent(word)`))
  project.write('word.js', `export const word = 'new'`)
  await project.press('Resume…')
  await page.getByLabel('Use the edits made to word.js').check()
  await shows(project.region('Preview'), '1 to run')
  await project.press('Resume')
  await project.call('new', 'done').waitFor()
})

scenario('a script that throws at once has its error in the preview', async (project, page) => {
  await project.view(await project.exec(`return await agent('one')`))
  await project.press('Resume…')
  await page.getByText('Script, args and failures').click()
  await page.getByLabel('Edited script').setInputFiles(project.write('typo.js', `return await agnet('one')`))
  await shows(project.region('Preview'), /The script would fail.*agnet is not defined/s)
  assert.ok(await submit(page).isDisabled())
})

scenario('the preview of a switch follows the run, and says which calls name their model', async (project, page) => {
  const release = project.model.hold('slow')
  await project.ui()
  await project.start('flow.js', `await agent('slow'); return await agent('judge', { model: 'mock/large' })`)
  await project.call('slow', 'running').waitFor()
  await project.press('Switch model…')
  await page.getByRole('textbox', { name: 'Model' }).fill('mock/other')
  await shows(project.region('Preview'), /names the model of 1 call.*judge.*it names mock\/large/s)
  release()
  await shows(project.region('Preview'), 'The run has ended')
  assert.ok(await submit(page, 'Switch and continue').isDisabled())
})

scenario('a run at its cap has a higher one filled in', async (project, page) => {
  await project.view(await project.exec(`await agent('one'); return await agent('two')`, ['--max-calls', '1'], 4))
  await shows(page.getByRole('note'), /The call cap of 1 is reached.*Resume it with a higher cap/s)
  await project.press('Resume…')
  await shows(project.region('Preview'), '1 call reused, 1 to run')
  assert.equal(await page.getByLabel('Most calls').inputValue(), '2')
  await page.getByLabel('Most calls').fill('1')
  await shows(project.region('Preview'), 'Nothing would run')
  assert.ok(await submit(page).isDisabled())
  await page.getByLabel('Most calls').fill('2')
  await project.press('Resume')
  await project.status('completed')
})

scenario('a run that needs a grant says who can give it', async (project, page) => {
  const run = await project.exec(`return await tool('Write', { file_path: 'a.txt', content: 'a' })`, [], 4)
  await project.view(run)
  await project.press('Resume…')
  await shows(project.region('Preview'), new RegExp(`Nothing would run.*wfx resume ${run} --allow write`, 's'))
  assert.ok(await submit(page).isDisabled())
})

scenario('errors from the server are in the page’s own words', async (project, page) => {
  const workflow = (prompt) => ({
    id: 'essay',
    agents: { author: {} },
    nodes: [{ id: 'draft', agentId: 'author', prompt }],
  })
  await project.exec(workflow('Draft it'))
  await project.ui()
  await project.start('flow.json', JSON.stringify(workflow('Draft it again')))
  await shows(page.getByRole('alert'), /history mismatch.*set “Earlier answers” to “Reuse nothing”/s)
  assert.doesNotMatch(await page.getByRole('dialog').innerText(), /--\w|wfx exec/)
})

test('a message loses its advice for terminals and API clients, and an error in a script loses nothing', () => {
  const run = '01mbbeb57007xpegx7m1bfc8vs'
  const cases = [
    ['the store is not available; try again, with the same Idempotency-Key', 'The store is not available; try again'],
    ['invalid value: integer `5000000000`, expected u32 at line 1 column 23', 'A number in the form is out of range'],
    [
      `call 0 (a) is over and waits for nobody; to run it again: wfx resume ${run} --redo 0`,
      'Call 0 (a) is over and waits for nobody',
    ],
    [`reusing what still holds from run ${run}; --fresh reuses nothing`, `reusing what still holds from run ${run}`],
    ['m does not know the model; choose one with --model', 'm does not know the model; choose one with “Switch model”'],
    ['call 1 (git diff --stat) waits for a person', 'Call 1 (git diff --stat) waits for a person'],
  ]
  for (const [message, words] of cases) assert.equal(ownWords(message), words)
  const inScript = 'x is not defined\n  --> a.js:1:1\n 1 | x; --count'
  assert.equal(ownWords(inScript), inScript)
})
