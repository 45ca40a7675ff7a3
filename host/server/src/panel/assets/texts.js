// The tabs that show a run's script, its result and its audit.

import { h, memoize, redraw } from './dom.js'
import { formatValue, isFinished } from './format.js'
import { proseView } from './markdown.js'
import { button, card, definitionList, downloadButton, emptyMessage, icon, longText, showMoreLimit } from './widgets.js'

export const UNPROVED =
  'Either the run is unfinished, or its ending was cut off. Anyone could have written or removed the records after its last signature, so its answers and figures are not proved.'

/** @param {string} title @param {string} file @param {string} text */
const textCard = (title, file, text) =>
  card(title, downloadButton(file, text), h('div.text', {}, longText(title, text)))

/**
 * @param {Workflow} workflow
 * @param {Details} run
 */
export function scriptView({ file, script, args }, run) {
  // A JSON workflow runs as a built-in script whose args are the checked definition.
  if (run.nodes) return textCard(`${file}, as checked and ordered`, `ordered-${file}`, formatValue(args))
  const lines = script.trimEnd().split(/\r?\n/)
  const [shown, more] = showMoreLimit('script', lines.length, 1000)
  return [
    args !== null && textCard('Args', 'args.json', JSON.stringify(args, null, 2)),
    card(
      file,
      downloadButton(file, script),
      h(
        'ol.text.source',
        {},
        lines.slice(0, shown).map((line) => h('li', {}, line)),
      ),
      more,
    ),
  ]
}

const resultText = memoize((/** @type {Details} */ run) => formatValue(run.result))

/** @param {Details} run */
export function resultView(run) {
  if (!isFinished(run.status)) return card('Result', null, emptyMessage('The script has not returned yet.'))
  if (run.status === 'failed' && run.result === null) {
    return card('Result', null, emptyMessage('The run failed, and has no result.'))
  }
  if (typeof run.result !== 'string') return textCard('Result', 'result.json', resultText(run))
  const { toggle, content } = proseView('Result', run.result)
  const buttons = h('div.buttons', {}, toggle, downloadButton(toggle ? 'result.md' : 'result.txt', run.result))
  return card('Result', buttons, h('div.text', {}, content))
}

/**
 * Returns the state whose icon stands for the verdict, and the verdict's text.
 * @param {Audit} audit
 * @returns {[CallState, string]}
 */
export function auditVerdict({ holds, finding }) {
  if (finding) return ['failed', 'The audit does not hold']
  if (holds) return ['done', 'The audit holds']
  return ['waiting', 'Not proved: the run has no signed ending']
}

/**
 * @param {Audit} audit
 * @param {Feed} feed
 */
export function auditView(audit, feed) {
  const { finding, signers, notes } = audit
  const [state, verdict] = auditVerdict(audit)
  const auditAgain = () => {
    feed.auditAgain()
    redraw()
  }
  /** @param {string} name @param {unknown} value @returns {[string, Child]} */
  const textRow = (name, value) => [name, value != null && longText(name, formatValue(value))]
  return h(
    'section.card.audit',
    { 'aria-label': 'Audit' },
    h('h2', {}, icon(state), verdict),
    state === 'waiting' && h('p', {}, UNPROVED),
    h(
      'p.hint',
      {},
      'An audit checks the files, the chain of records and the signatures, and replays the script. It proves that this script, given these answers, made these calls. It does not prove that a model gave the answers.',
      !feed.isServed &&
        ' This verdict was reached when the report was written, and a report can be edited. To check for yourself, run wfx replay on the run or its bundle.',
    ),
    definitionList([
      textRow('Finding', finding?.message),
      textRow('In the journal', finding?.recorded),
      textRow('On replay', finding?.replayed),
      ['Signed by', signers.length > 0 && signers.map((signer) => h('div', {}, h('code', {}, signer)))],
      ['Notes', notes.length > 0 && notes.map((note) => h('div', {}, note))],
    ]),
    feed.isServed && h('div.buttons', {}, button('Audit again', auditAgain)),
  )
}
