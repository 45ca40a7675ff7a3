// The Changes tab: diffs by file and by call, and Apply and Undo.

import assert from 'node:assert/strict'
import { existsSync } from 'node:fs'
import { scenario, shows } from './kit.mjs'

const NAME = 'café <u>.txt'

/** Runs two steps, of which one edits a file and one adds another. */
function changeFiles(project, options = '') {
  project.write('a.txt', 'one\ntwo\n')
  project.commit()
  const script = `await tool('Write', { file_path: '${NAME}', content: '<u>new</u>\\n' }, { label: 'add', ${options} })
    await tool('Read', { file_path: 'a.txt' }, { ${options} })
    await tool('Edit', { file_path: 'a.txt', old_string: 'two', new_string: 'three' }, { label: 'edit', ${options} })`
  return project.exec(script, ['--allow', 'write'])
}

const section = (page, title) => page.getByRole('group').filter({ has: page.locator('summary', { hasText: title }) })

scenario('changes are shown by file and by call, served and in a report', async (project, page) => {
  const run = await changeFiles(project)
  for (const open of [() => project.report(run), () => project.view(run)]) {
    await open()
    await project.tab('Changes')
    await shows(section(page, 'a.txt'), /\+1−1Changed by edit.*-two\+three/)
    await shows(section(page, NAME), '+<u>new</u>')
    await project.press('By call')
    await shows(section(page, 'edit'), /a\.txt.*\+three/)
    assert.doesNotMatch(await section(page, 'edit').innerText(), /new/)
    assert.equal(
      await page
        .locator('u')
        .or(page.getByRole('button', { name: /Undo|Apply/ }))
        .count(),
      0,
    )
  }
  await shows(page.getByRole('main'), 'start the panel with the write grant')
})

scenario(
  'one call is undone and that is reversed, and an undo that would lose an edit is refused',
  async (project, page) => {
    await project.view(await changeFiles(project), '--allow', 'write')
    await project.tab('Changes')
    await project.press('By call')
    await section(page, 'edit').getByRole('button', { name: 'Undo this call…' }).click()
    await shows(project.region('Preview'), /1 file would changea\.txt/)
    await project.press('Undo')
    await shows(page.getByRole('alert'), '1 file changed')
    assert.deepEqual([project.read('a.txt'), existsSync(`${project.dir}/${NAME}`)], ['one\ntwo\n', true])

    await project.press('Reverse the last…')
    await project.press('Reverse')
    await page.getByRole('dialog').waitFor({ state: 'detached' })
    assert.equal(project.read('a.txt'), 'one\nthree\n')

    project.write('a.txt', 'one\nmine\n')
    await project.press('Undo…')
    await shows(project.region('Preview'), /cannot be done.*a\.txt/s)
    assert.ok(await page.getByRole('button', { name: 'Undo', exact: true }).isDisabled())
  },
)

scenario('the work in a worktree is applied', async (project, page) => {
  await project.view(await changeFiles(project, "worktree: 'side'"), '--allow', 'write')
  await project.tab('Changes')
  await project.press('Apply…')
  await shows(project.region('Preview'), '2 files would change')
  assert.equal(project.read('a.txt'), 'one\ntwo\n')
  await project.press('Apply')
  await shows(page.getByRole('alert'), '2 files changed')
  assert.equal(project.read('a.txt'), 'one\nthree\n')
})
