// Where a run's time went, and what it waits for.

import assert from 'node:assert/strict'
import { WFX, end, gate, scenario, shows } from './kit.mjs'

async function slowestPath(project) {
  await project.tab('Timeline')
  const chip = project.page.getByRole('button', { name: /^Slowest path/ })
  await chip.click()
  await chip.and(project.page.locator('[aria-pressed=true]')).waitFor()
  return project.page.locator('a.lane .name').allTextContents()
}

scenario('the downtime of a killed run is a pause, and no part of its call', async (project, page) => {
  const reached = gate()
  project.model.reply = () => (reached.open(), gate().opened)
  const exec = project.spawn(WFX, ['exec', project.write('flow.js', `return await agent('work')`)])
  await reached.opened
  await end(exec, 'SIGKILL')
  project.model.reply = () => ({ text: 'done' })
  // The resume takes place an hour later, by its own clock.
  const resume = project.spawn('faketime', ['-f', '+1h', WFX, 'resume', 'latest'])
  assert.equal(await new Promise((ended) => resume.on('exit', ended)), 0)

  await project.view((await project.runs())[0].run_id)
  await shows(project.call('work', 'done'), /\d(ms|s)$/)
  assert.doesNotMatch(await project.call('work', 'done').innerText(), /\dh|\dm /)
  await shows(page.getByRole('main'), /Took[\d.]+m?spaused 1h 0m/)
  await project.tab('Timeline')
  await shows(project.region('Timeline'), /of work.*1h 0m paused/)
  assert.match(await project.wfx(['status']), /paused +1h/)
})

scenario('the slowest path follows one item through a pipeline, a race’s winner and a timer', async (project) => {
  const [first, second] = [project.model.hold('3.a'), project.model.hold('3.b')]
  project.model.hold('loser')
  await project.ui()
  await project.start(
    'flow.js',
    `await pipeline([0, 1, 2, 3, 4, 5, 6, 7, 8, 9], (n) => agent(n + '.a'), (_, n) => agent(n + '.b'))
    await Promise.race([agent('loser'), agent('winner')])
    agent('aside')
    await new Promise((resolve) => setTimeout(resolve, 300))
    return await agent('last')`,
  )
  await project.press('18 done')
  first()
  await project.press('19 done')
  second()
  await project.status('completed')
  assert.deepEqual(await slowestPath(project), ['3.a', '3.b', 'winner', 'last'])
  await shows(project.region('Timeline'), 'in timers')
})

scenario('a wait for a slot is shown as one', async (project, page) => {
  const release = project.model.hold('first')
  await project.ui('--concurrency', '1')
  await project.start('flow.js', `return await parallel([() => agent('first'), () => agent('second')])`)
  await shows(page.getByRole('main'), '1 waits for a slot')
  await project.call('second', 'queued').click()
  await shows(page.getByRole('complementary'), 'Waits fora free slot')
  await shows(project.call('first', 'running'), /\ds$|[1-9]\d\dms$/)
  release()
  await project.status('completed')
  assert.deepEqual(await slowestPath(project), ['second'])
  await shows(project.region('Timeline'), /of work, [\d.]+m?s waiting for a slot/)
})

scenario('a wait for a rate limit is drawn as waiting, with its end', async (project, page) => {
  project.model.reply = () => ({ refusal: 'Rate limit reached', status: 429, headers: { 'retry-after': '100' } })
  await project.ui()
  await project.start('flow.js', `return await agent('limited')`)
  await shows(page.getByRole('note'), /Waiting until [\d:]+, in 1m \d+s.*mock is limiting requests/s)
  await shows(project.call('limited', 'waiting for its provider'), /waits 1m/)
  await shows(page.getByRole('main'), /Elapsed([2-9]\.\d|\d\d)s/)
  await project.tab('Timeline')
  const width = async (bar) => (await page.locator(bar).first().boundingBox()).width
  assert.ok((await width('.wait-time')) > (await width('.run-time')))
})

scenario('a run that is out of quota says until when, whether it sleeps or is suspended', async (project, page) => {
  project.model.reply = () => ({ refusal: 'Rate limit reached', status: 429, headers: { 'retry-after': '7200' } })
  const run = await project.exec(`return await agent('work')`, [], 4)
  await project.view(run, '--wait')
  await shows(page.getByRole('note'), /The quota is expected back at .*, in (1h 59m|2h)/)
  await project.press('Resume…')
  await project.press('Resume')
  await project.status('running')
  await shows(page.getByRole('note'), /Waiting until .*, in (1h 59m|2h)/)
  await page.getByRole('link', { name: 'Runs' }).click()
  await shows(page.getByRole('row'), /running.*until /)
})
