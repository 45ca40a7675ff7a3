// Markup in any field stays text.

/* global document */

import assert from 'node:assert/strict'
import { scenario, shows } from './kit.mjs'

/** Short enough for a title, and with no slash, so that it can name a file. */
const marked = (field) => `"'><u id=${field}>&lt;`
const CLOSERS = '</script></style></title><!--'

/** Each field is on the page letter for letter, and none has become an element. */
async function stayText(place, ...fields) {
  for (const field of fields) await shows(place, marked(field))
  assert.equal(await place.page().locator('u').count(), 0)
}

const SCRIPT = `export const meta = ${JSON.stringify({ name: marked('name'), description: marked('about'), phases: [{ title: marked('phase') }] })}
// ${marked('source')} ${CLOSERS}
const marked = ${marked}
phase(marked('phase'))
log(marked('log'))
await agent(marked('prompt'), { label: marked('label'), [marked('option')]: 1 })
await agent('Refuse', { label: 'refused' })
await parallel([() => { throw new Error(marked('thrown')) }])
return marked('result') + ${JSON.stringify(CLOSERS)}`

async function runScript(project) {
  project.write('notes.txt', marked('output'))
  project.model.reply = ({ prompt, toolTurns }) => {
    if (prompt.includes('Refuse')) return { refusal: '<u id=cause>' }
    return (
      [
        { tool: 'Read', input: { file_path: 'notes.txt' } },
        { tool: marked('tool'), input: { note: '<u id=input>' } },
      ][toolTurns] ?? { text: marked('answer') }
    )
  }
  return project.exec(SCRIPT, ['--args-text', '<u id=args>', '--model', `mock/${marked('model')}`], 3)
}

async function lookAtScript(project, page) {
  const [main, call] = [page.getByRole('main'), page.getByRole('complementary')]
  await stayText(main, 'name', 'about', 'phase', 'label', 'log', 'thrown', 'model')
  assert.ok((await page.title()).startsWith(marked('name')))
  await project.call(marked('label'), 'done').click()
  await stayText(call, 'label', 'phase', 'prompt', 'answer', 'model', 'tool', 'output')
  await Promise.all(['<u id=input>', '<u id=option>'].map((text) => shows(call, text)))
  await project.call('refused', 'failed').click()
  await shows(call, '<u id=cause>')
  await stayText(call)
  await project.tab('Timeline')
  await stayText(project.region('Timeline'), 'label')
  await project.tab('Cost')
  await stayText(project.region('Cost by phase'), 'phase')
  await stayText(project.region('Cost by model'), 'model')
  await stayText(project.region('Cost by call'), 'label')
  await project.tab('Script')
  await shows(project.region('Args'), '<u id=args>')
  await stayText(project.region('flow.js'), 'source')
  await project.tab('Result')
  await shows(project.region('Result'), marked('result') + CLOSERS)
  await stayText(main)
}

scenario('markup in a script’s run stays text when served', async (project, page) => {
  const run = await runScript(project)
  project.write('.claude/workflows/saved.js', SCRIPT)
  await project.ui()
  await stayText(page.getByRole('table'), 'name')
  await project.press('New run')
  await stayText(page.getByRole('dialog'), 'name', 'about')
  await page.getByLabel('Workflow').selectOption('path')
  await page.getByLabel('Path').fill(marked('path'))
  await project.press('Start')
  await shows(page.getByRole('alert'), '<u id=path>')
  await stayText(page.getByRole('dialog'))
  await project.press('Cancel')
  await project.show(run)
  await lookAtScript(project, page)
  await project.press('Resume…')
  await stayText(project.region('Preview'), 'label')
})

scenario('markup in a script’s run stays text in a report', async (project, page) => {
  await project.report(await runScript(project))
  await lookAtScript(project, page)
})

scenario('markup in a graph stays text', async (project, page) => {
  const run = await project.exec({
    id: marked('id'),
    title: marked('title'),
    agents: { [marked('agentId')]: { title: marked('agent') } },
    roles: { [marked('role')]: { prompt: 'Be brief.' } },
    nodes: [
      {
        id: marked('nodeId'),
        title: marked('node'),
        agentId: marked('agentId'),
        role: marked('role'),
        prompt: marked('prompt'),
      },
    ],
  })
  await project.report(run)
  await stayText(page.getByRole('main'), 'id', 'title', 'agent', 'role', 'node')
  await project.call(marked('node'), 'done').click()
  await stayText(page.getByRole('complementary'), 'nodeId', 'prompt')
})

scenario('Markdown is rendered, and its HTML, images and scripts stay text', async (project, page) => {
  const text = `# Findings

- **bold** and \`code\` ${marked('item')}
- [the docs](https://example.com/docs), [a script](javascript:alert(1)) and [a file](src/a.js)

![a chart](https://example.com/chart.png)

<img src="https://example.com/raw.png"> ${CLOSERS}

| File | Bugs |
|---|---|
| a.js | 2 |

\`\`\`html
${marked('fence')}
\`\`\``
  project.model.reply = () => ({ text })
  const run = await project.exec(`return await agent('Review', { label: 'review' })`)
  const look = async (place) => {
    await place.getByRole('heading', { name: 'Findings' }).waitFor()
    await place.getByRole('cell', { name: 'a.js' }).waitFor()
    await shows(place.locator('strong'), 'bold')
    await stayText(place, 'item', 'fence')
    await shows(place, '<img src="https://example.com/raw.png">')
    const links = await place.getByRole('link').evaluateAll((all) => all.map((link) => link.href))
    assert.deepEqual(links, ['https://example.com/docs', 'https://example.com/chart.png'])
    assert.equal(await page.locator('img').count(), 0)
  }
  for (const open of [() => project.view(run), () => project.report(run)]) {
    await open()
    await project.call('review', 'done').click()
    await look(project.region('Answer'))
    await project.tab('Result')
    await look(project.region('Result'))
    await project.region('Result').getByRole('button', { name: 'Source' }).click()
    await shows(project.region('Result'), '# Findings')
  }
})

scenario('the policy refuses markup made from a string, served and in a report', async (project, page) => {
  const write = () => page.evaluate(() => (document.body.innerHTML = '<u>'))
  await project.ui()
  await assert.rejects(write, /Trusted|CSP/)
  await project.report(await project.exec('return 1'))
  await assert.rejects(write, /Trusted|CSP/)
  project.faults = project.faults.filter((fault) => !/Trusted/i.test(fault))
})
