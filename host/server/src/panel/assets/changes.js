// The tab that shows what a run's calls changed, by file or by call.

import { diffLines, parsePatch } from './diff.js'
import { h, isPrinting, memoize, redraw } from './dom.js'
import { openEditDialog } from './edit.js'
import { pluralize } from './format.js'
import { callName } from './links.js'
import { callLinkProps } from './route.js'
import {
  button,
  card,
  chip,
  downloadButton,
  emptyMessage,
  hint,
  shortName,
  showMoreLimit,
  whenFetched,
} from './widgets.js'

/** Only this many diffs are open at first, so that a change to many files draws quickly. */
const OPEN_AT_FIRST = 5

/**
 * `isOpen` has the sections that the user has opened or closed.
 * @type {(feed: Feed) => { isByCall: boolean, isOpen: Map<string, boolean> }}
 */
const stateOf = memoize(() => ({ isByCall: false, isOpen: new Map() }))
const filesOf = memoize((/** @type {{ patch: string }} */ { patch }) => parsePatch(patch))

/** @param {{ feed: Feed, run: Details, caller?: Caller }} context */
export function changesView({ feed, run, caller }) {
  if (!run.has_changes) return card('Changes', null, emptyMessage('No call has changed a file.'))
  const state = stateOf(feed)
  const mayWrite = Boolean(caller?.grants?.some((grant) => grant === 'write' || grant === 'all'))
  const canEdit = mayWrite && run.status !== 'running'
  let whyNot = null
  if (caller && !mayWrite) {
    whyNot = `To apply or undo changes here, ${caller.tenant ? 'ask the operator for' : 'start the panel with'} the write grant.`
  } else if (caller && !canEdit) {
    whyNot = 'Changes can be applied or undone once the run has stopped.'
  }
  const wholePatch = feed.patch().value
  const toolbar = h(
    'div.toolbar',
    {},
    h(
      'div.buttons',
      {},
      chip('By file', !state.isByCall, () => (state.isByCall = false), { class: 'plain' }),
      chip('By call', state.isByCall, () => (state.isByCall = true), { class: 'plain' }),
    ),
    h(
      'div.buttons',
      {},
      // The patch has been read as UTF-8, which damages one that is not.
      wholePatch && !wholePatch.patch.includes('\ufffd') && downloadButton(`${run.run_id}.patch`, wholePatch.patch),
      canEdit && [
        button('Reverse the last…', () => openEditDialog(feed, 'reverse')),
        button('Undo…', () => openEditDialog(feed, 'undo')),
        run.worktrees && button('Apply…', () => openEditDialog(feed, 'apply'), { class: 'primary' }),
      ],
    ),
  )
  return [
    toolbar,
    whyNot && h('p.hint', {}, whyNot),
    whenFetched(feed.changes(), (changes) => [
      [...changes.notes, ...changes.skipped.map(({ message }) => `Not shown: ${message}`)].map((note) =>
        h('p.hint', {}, note),
      ),
      state.isByCall ? byCall(feed, run, changes, canEdit) : byFile(feed, run, changes),
    ]),
  ]
}

/**
 * A section whose content is built only while it is open.
 * @param {Feed} feed
 * @param {string} key
 * @param {number} index
 * @param {Child} summary
 * @param {() => Child} content
 */
function foldable(feed, key, index, summary, content) {
  const { isOpen } = stateOf(feed)
  const open = isPrinting || (isOpen.get(key) ?? index < OPEN_AT_FIRST)
  /** @param {{ currentTarget: HTMLDetailsElement }} event */
  const toggle = (event) => {
    if (!isPrinting) isOpen.set(key, event.currentTarget.open)
    redraw()
  }
  return h('details.card.change', { key, open, on: { toggle } }, h('summary', {}, summary), open && content())
}

/** @param {import('./diff.js').FileDiff} file */
const fileHeading = ({ path, added, removed }) => [
  shortName(path),
  h('span.lines-added', {}, `+${added}`),
  h('span.lines-removed', {}, `−${removed}`),
]

/** @param {Feed} feed @param {Details} run @param {Changes} changes */
function byFile(feed, run, changes) {
  return whenFetched(feed.patch(), (patch) => {
    const files = filesOf(patch)
    if (files.length === 0) return emptyMessage('The changes cancel each other out.')
    const [shown, more] = showMoreLimit('changed files', files.length, 100)
    const sections = files.slice(0, shown).map((file, index) => {
      const key = `file ${index} ${file.path}`
      return foldable(feed, key, index, fileHeading(file), () => {
        // The paths of a patch start at the repository's root, and those of a call at the workspace.
        const isThis = (/** @type {{ path: string }} */ { path }) => `/${file.path}`.endsWith(`/${path}`)
        const authors = changes.calls.filter((call) => call.files.some(isThis)).map(({ seq }) => run.call_list[seq])
        const links = authors
          .filter(Boolean)
          .map((call, position) => [position > 0 && ', ', h('a', callLinkProps(call.seq), call.title)])
        return [h('p.hint', {}, 'Changed by ', links), diffLines(key, file)]
      })
    })
    return [sections, more]
  })
}

/** @param {Feed} feed @param {Details} run @param {Changes} changes @param {boolean} canEdit */
function byCall(feed, run, changes, canEdit) {
  const calls = changes.calls.filter(({ seq }) => seq < run.call_list.length)
  const [shown, more] = showMoreLimit('changing calls', calls.length, 100)
  const sections = calls.slice(0, shown).map(({ seq, files, worktree }, index) => {
    const call = run.call_list[seq]
    const summary = [callName(call), hint(pluralize(files.length, 'file') + (worktree ? ', in a worktree' : ''))]
    return foldable(feed, `call ${seq}`, index, summary, () => [
      h(
        'div.buttons',
        {},
        h('a.button', callLinkProps(seq), 'Open the call'),
        canEdit && [
          button('Undo this call…', () => openEditDialog(feed, 'undo', call)),
          button('Apply this call…', () => openEditDialog(feed, 'apply', call)),
        ],
      ),
      whenFetched(feed.patch(call), (patch) =>
        filesOf(patch).map((file) => [h('h3', {}, fileHeading(file)), diffLines(`call ${seq} ${file.path}`, file)]),
      ),
    ])
  })
  return [sections, more]
}
