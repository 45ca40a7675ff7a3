// The dialogs that change something for good: the workspace's files, or the list of runs. Each first says what it would do.

import { deleteRun, post, postAction, resource } from './api.js'
import { FormDialog } from './dialog.js'
import { h } from './dom.js'
import { callReference } from './feed.js'
import { formatBytes, pluralize } from './format.js'
import { currentRoute, navigate } from './route.js'
import { showToast } from './toast.js'
import { hint, shortName, showMoreLimit, whenFetched } from './widgets.js'

const WORDS = {
  apply: { verb: 'Apply', about: 'This merges the work into the workspace.' },
  undo: { verb: 'Undo', about: 'This takes the changes back and keeps all others, yours included.' },
  reverse: { verb: 'Reverse', about: 'This takes back the last apply, undo or reverse of this run.' },
}

/**
 * @param {Feed} feed
 * @param {keyof typeof WORDS} edit
 * @param {CallRow} [call]  Only this call's changes are meant.
 */
export function openEditDialog(feed, edit, call) {
  const { verb, about } = WORDS[edit]
  const route = `runs/${feed.id}/${edit}`
  const calls = call ? [callReference(feed, call)] : []
  /** @type {() => Fetched<Edited>} */
  const loadPlan = resource(() => post(route, { calls, dry_run: true }))
  const onSubmit = async () => {
    /** @type {Edited} */
    const { files, conflicts } = await postAction(route, { calls })
    if (conflicts.length > 0) throw new Error(`Nothing was changed.\n${conflicts.map((it) => it.message).join('\n')}`)
    showToast(`${pluralize(files.length, 'file')} changed in the workspace.`)
  }
  new FormDialog().show(() => {
    const plan = loadPlan()
    return {
      title: call ? `${verb} ${call.title}` : verb,
      submitLabel: verb,
      isDisabled: !plan.value || plan.value.conflicts.length > 0 || plan.value.files.length === 0,
      onSubmit,
      content: [hint(about), h('section.preview', { 'aria-label': 'Preview' }, whenFetched(plan, planView))],
    }
  })
}

/** @param {Edited} plan */
function planView({ files, conflicts, skipped, notes }) {
  if (conflicts.length > 0) {
    const lines = conflicts.map(({ message }) => h('p', {}, message))
    return h('div.callout.failed', {}, h('h3', {}, 'This would lose other changes, so it cannot be done'), lines)
  }
  const [shown, more] = showMoreLimit('edited files', files.length, 50)
  const rows = files.slice(0, shown).map(({ path, change }) => h('li.row', {}, shortName(path), hint(change)))
  return [
    h('h3', {}, `${pluralize(files.length, 'file')} would change`),
    [...notes, ...skipped.map(({ message }) => `Left out: ${message}`)].map((note) => h('p.hint', {}, note)),
    files.length > 0 && h('ul', { tabindex: 0, 'aria-label': 'Files' }, rows, more && h('li', {}, more)),
  ]
}

/** @param {{ run_id: string, name?: string, bytes?: number }} run */
export function openDeleteDialog({ run_id, name = 'this run', bytes }) {
  const onSubmit = async () => {
    await deleteRun(run_id)
    if (currentRoute().run === run_id) navigate({})
  }
  const freed = bytes === undefined ? '' : `, which frees up to ${formatBytes(bytes)}`
  const content = h(
    'p',
    {},
    'This deletes the prompts and answers of run ',
    h('code', {}, run_id),
    `${freed}. It can then be neither resumed nor audited.`,
  )
  new FormDialog().show(() => ({
    title: `Delete ${name}?`,
    submitLabel: 'Delete',
    isDangerous: true,
    onSubmit,
    content,
  }))
}
