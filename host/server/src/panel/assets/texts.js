// A run's script, its result and its audit.

import { h, memo } from './dom.js'
import { isFinished, readable } from './format.js'
import { capped, card, empty, facts, icon, longText, saveButton } from './widgets.js'

/** @param {string} title @param {string} file @param {string} text */
const textCard = (title, file, text) => card(title, saveButton(file, text), h('div.text', {}, longText(title, text)))

/**
 * @param {Workflow} workflow
 * @param {Details} run
 */
export function scriptView({ file, script, args }, run) {
  if (run.nodes) return textCard(`${file}, as checked and ordered`, `ordered-${file}`, readable(args))
  const lines = script.trimEnd().split(/\r?\n/)
  const [shown, more] = capped('script', lines.length, 1000)
  return [
    args !== null && textCard('Args', 'args.json', JSON.stringify(args, null, 2)),
    card(
      file,
      saveButton(file, script),
      h(
        'ol.text.source',
        {},
        lines.slice(0, shown).map((line) => h('li', {}, line)),
      ),
      more,
    ),
  ]
}

const resultOf = memo((/** @type {Details} */ run) => readable(run.result))

/** @param {Details} run */
export function resultView(run) {
  if (!isFinished(run.status)) return card('Result', null, empty('The script has not returned yet.'))
  if (run.status === 'failed' && run.result === null)
    return card('Result', null, empty('The run failed, and has no result.'))
  return textCard('Result', typeof run.result === 'string' ? 'result.txt' : 'result.json', resultOf(run))
}

/**
 * @param {Audit} audit
 * @returns {[CallState, string]}
 */
export function verdictOf({ holds, finding }) {
  if (finding) return ['failed', 'The audit does not hold']
  return holds ? ['done', 'The audit holds'] : ['waiting', 'The run is unfinished, and holds as far as it goes']
}

/**
 * @param {Audit} audit
 * @param {Feed} feed
 */
export function auditView(audit, feed) {
  const { finding, signers, notes } = audit
  const [state, verdict] = verdictOf(audit)
  /** @param {string} name @param {unknown} value @returns {[string, Child]} */
  const text = (name, value) => [name, value != null && longText(name, readable(value))]
  return h(
    'section.card.audit',
    { 'aria-label': 'Audit' },
    h('h2', {}, icon(state), verdict),
    h(
      'p.hint',
      {},
      'An audit checks the files, the chain of records and the signatures, and replays the script. It proves that this script, given these answers, made these calls. It does not prove that a model gave the answers.',
      !feed.served &&
        ' This verdict was reached when the report was written, and a report can be edited. To check for yourself, run wfx replay on the run or its bundle.',
    ),
    facts([
      text('Finding', finding?.message),
      text('In the journal', finding?.recorded),
      text('On replay', finding?.replayed),
      ['Signed by', signers.length > 0 && signers.map((signer) => h('div', {}, h('code', {}, signer)))],
      ['Notes', notes.length > 0 && notes.map((note) => h('div', {}, note))],
    ]),
  )
}
