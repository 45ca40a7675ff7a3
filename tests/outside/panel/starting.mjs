// The dialog that starts a run.

import assert from 'node:assert/strict'
import { gate, scenario, shows } from './kit.mjs'

const deploy = (target) => `export const meta = { name: 'deploy', description: 'Deploy' }\nreturn '${target}'`

scenario('of two saved workflows with one name, the one that is chosen runs', async (project, page) => {
  project.write('.claude/workflows/production.js', deploy('to production'))
  project.write('.claude/workflows/staging.js', deploy('to staging'))
  await project.ui()
  await project.press('New run')
  await page.getByLabel('Workflow').selectOption({ label: 'deploy (staging.js)' })
  await project.press('Start')
  await project.status('completed')
  assert.equal((await project.runs())[0].result, 'to staging')
})

scenario('a saved workflow’s declared args are a form', async (project, page) => {
  const properties = {
    target: { enum: ['staging', 'prod'], description: 'Where it goes' },
    count: { type: 'integer', minimum: 1, default: 3 },
    dirs: { type: 'array', items: { type: 'string' } },
    dry: { type: 'boolean' },
    owner: { type: 'object', properties: { name: { type: 'string', title: 'Owner’s name' } } },
  }
  const meta = { name: 'ship', description: 'Ship', args: { type: 'object', required: ['target'], properties } }
  project.write('.claude/workflows/ship.js', `export const meta = ${JSON.stringify(meta)}\nreturn args`)
  await project.ui()
  await project.press('New run')
  await shows(page.getByRole('dialog'), 'Where it goes')
  await project.press('Start')
  await shows(page.getByRole('alert'), 'target:')
  await page.getByLabel('target').selectOption('prod')
  await page.getByLabel('dirs').fill('src\n"docs"\n')
  await page.getByLabel('dry').selectOption('No')
  await page.getByLabel('Owner’s name').fill('42')
  await page.getByLabel('Workflow').scrollIntoViewIfNeeded()
  await shows(project.region('Estimate'), 'Estimate: 0 calls')
  const { y, height } = await project.region('Estimate').boundingBox()
  assert.ok(y + height <= page.viewportSize().height, 'the estimate is out of sight')
  await project.press('Start')
  await project.status('completed')
  const expected = { target: 'prod', count: 3, dirs: ['src', '"docs"'], dry: false, owner: { name: '42' } }
  assert.deepEqual((await project.runs())[0].result, expected)
})

scenario('a JSON workflow that ran before says what it would reuse, and can run afresh', async (project, page) => {
  const first = await project.exec({ id: 'essay', nodes: [{ id: 'draft', prompt: 'Draft it' }] })
  await project.ui()
  await project.press('New run')
  await page.getByLabel('Path').fill('flow.json')
  await page.getByRole('textbox', { name: 'Model' }).fill('mock/large')
  await shows(project.region('Estimate'), `1 call would be reused from run ${first}, with the answers of mock/small`)
  await page.getByLabel('Earlier answers').selectOption('Reuse nothing')
  await shows(project.region('Estimate'), /^Estimate: 1 call to a model, for \$0\.0588 to \$0\.17/)
  await project.press('Start')
  await project.call('draft', 'done').waitFor()
  assert.deepEqual(project.model.asked(), ['small', 'large'])
})

scenario('an incremental start pays for the file that changed, and each call says why', async (project, page) => {
  project.write('a.txt', 'one')
  project.write('b.txt', 'two')
  project.model.reply = ({ prompt, toolTurns }) =>
    toolTurns ? { text: 'fine' } : { tool: 'Read', input: { file_path: prompt.match(/\w\.txt/)[0] } }
  await project.exec(`const files = await tool('Glob', { pattern: '*.txt' })
    return await parallel(files.map((file) => () => agent('Review ' + file, { label: file })))`)
  project.write('b.txt', 'edited')
  await project.ui()
  await project.press('New run')
  await page.getByLabel('Path').fill('flow.js')
  await page.getByLabel('Earlier answers').selectOption('incremental')
  await shows(project.region('Estimate'), /1 call would be reused from earlier runs.*Estimate: 1 call/)
  await page.getByText('Caps').click()
  await page.getByLabel('Most dollars').fill('5')
  await project.press('Start')
  await project.status('completed')
  await shows(page.getByRole('main'), /Spent\$0\.0200\$0\.0200 reused\s+cap \$5\.00/)

  const pane = page.getByRole('complementary')
  await project.call('b.txt', 'done').click()
  await shows(pane, /Cost\$0\.0200.*Ran becauseb\.txt has changed/)
  await project.call('a.txt', 'reused').click()
  await shows(pane, /Cost\$0\.00, and \$0\.0200 reused.*Reused because.*all that it read.*Reada\.txt/)
  await project.press('1 step with no model')
  await project.call('a.txt', 'reused').waitFor({ state: 'detached' })
  await page.getByRole('link', { name: /step.*Glob/ }).click()
  await shows(pane, 'Glob, with no model')
  await project.tab('Cost')
  await shows(project.region('Cost by model').getByRole('row'), /mock\/small.*\$0\.0200\$0\.0200$/)
  await shows(project.region('Cost by call').getByRole('row'), /a\.txt.*\$0\.00\$0\.0200$/)
})

for (const server of ['ui', 'serve']) {
  scenario(
    `under ${server}, a start whose reply is lost makes one run when it is sent again`,
    async (project, page) => {
      const token = server === 'ui' ? void (await project.ui()) : await project.serveAcme()
      const loseReply = async (route) => {
        const request = route.request()
        const { authorization, 'idempotency-key': key } = request.headers()
        const headers = { authorization, 'idempotency-key': key }
        const body = JSON.stringify({ file: 'flow.js', script: 'return 1' })
        assert.equal((await fetch(request.url(), { method: 'POST', headers, body })).status, 200)
        await route.abort()
      }
      await page.route(/\/v1\/runs$/, loseReply, { times: 1 })
      await project.upload('flow.js', 'return 1')
      await shows(page.getByRole('alert'), 'The server cannot be reached')
      await project.press('Start')
      await project.status('completed')
      const where = token ? ['--server', project.address] : []
      assert.equal(JSON.parse(await project.wfx(['list', '--json', ...where], { env: { WFX_TOKEN: token } })).length, 1)
    },
  )
}

scenario(
  'a start that is cancelled too late says that it began, and leaves the next form alone',
  async (project, page) => {
    await project.ui()
    const slow = gate()
    await page.route(/\/v1\/runs$/, (route) => slow.opened.then(() => route.continue()))
    await project.start('flow.js', 'return 1')
    await project.press('Cancel')
    await project.press('New run')
    await page.getByLabel('Path').fill('another.js')
    slow.open()
    await shows(page.getByRole('alert'), /too late to cancel: flow began as run \w{26}/)
    assert.equal(await page.getByLabel('Path').inputValue(), 'another.js')
  },
)

scenario(
  'dismissing the file picker keeps the form, and a file that is not UTF-8 is refused',
  async (project, page) => {
    await project.ui()
    await project.press('New run')
    await page.getByLabel('Workflow').selectOption('upload')
    await page.getByLabel('Args').fill('"typed"')
    const file = page.getByLabel('File', { exact: true })
    await file.dispatchEvent('cancel', { bubbles: true })
    await file.setInputFiles(project.write('latin.js', Buffer.from(`return await agent('café')`, 'latin1')))
    await project.press('Start')
    await shows(page.getByRole('alert'), 'Cannot read latin.js: it is not UTF-8 text')
    assert.deepEqual([await page.getByLabel('Args').inputValue(), await project.runs()], ['"typed"', []])
  },
)

scenario('an invalid value in a folded section is shown, with the button in view', async (project, page) => {
  await page.setViewportSize({ width: 1280, height: 800 })
  await project.view(await project.exec(`return await agent('one')`))
  await project.press('Resume…')
  await page.getByText('Script, args and failures').click()
  await page.getByText('Caps', { exact: true }).click()
  await page.getByLabel('Most calls').fill('99999999999')
  await page.getByText('Caps', { exact: true }).click()
  await project.press('Resume')
  await shows(page.getByRole('alert'), /^Most calls: /)
  const resume = page.getByRole('button', { name: 'Resume', exact: true })
  for (const part of [page.getByLabel('Most calls'), page.getByRole('alert'), resume]) {
    const { y, height } = await part.boundingBox()
    assert.ok(y >= 0 && y + height <= 800)
  }
  assert.doesNotMatch(await page.getByRole('dialog').innerText(), /u32/)
})
