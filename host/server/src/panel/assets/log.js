// A run's log, which has one line for each journal record that matters to a reader.

import { h } from './dom.js'
import { formatTime } from './format.js'
import { linkedText } from './links.js'
import { callLinkProps } from './route.js'
import { card, emptyMessage, longText, showMoreLimit } from './widgets.js'
import { ownWords } from './wording.js'

/** @param {Entry} entry */
const withPosition = ({ message, position }) => (position ? `${message} (${position.file}:${position.line})` : message)

/**
 * Gives the kind and text of the line for each type of record. `report.rs` must put the same types in a report.
 * @type {Record<string, (entry: Entry) => [string, string | undefined]>}
 */
const LOG_FORMATS = {
  opened: (entry) => ['start', entry.description],
  phase: (entry) => ['phase', entry.text],
  log: (entry) => ['log', entry.text],
  notice: (entry) => ['notice', ownWords(entry.text ?? '')],
  warning: (entry) => ['warning', withPosition(entry)],
  slot_failed: (entry) => ['error', `a slot threw: ${withPosition(entry)}`],
  faulted: ({ fault }) => {
    const advises = fault?.kind === 'unavailable' || fault?.kind === 'needs_grant'
    return [fault?.kind === 'interrupted' ? 'notice' : 'error', advises ? ownWords(fault.message) : fault?.message]
  },
  decided: ({ decision }) => ['answer', typeof decision === 'string' ? `told to ${decision}` : 'answered'],
  waiting: ({ message, until }) => ['wait', `${message}, until ${formatTime(until ?? 0)}`],
  paused: (entry) => ['pause', ownWords(entry.message ?? '')],
  ended: (entry) => ['end', entry.status],
}

/**
 * @param {Entry} entry
 * @returns {LogLine | undefined}
 */
export function logLine(entry) {
  const format = LOG_FORMATS[entry.type]
  if (!format) return undefined
  const [kind, text] = format(entry)
  return { at: entry.at, seq: entry.seq, kind, text: text ?? '' }
}

/**
 * @param {LogLine[]} log
 * @param {Details} run
 */
export function logView(log, run) {
  if (log.length === 0) return card('Log', null, emptyMessage('Nothing yet.'))
  const [shown, more] = showMoreLimit('log', log.length, 100)
  const first = Math.max(0, log.length - shown)
  const lines = log.slice(first).map((line, offset) => lineView(line, first + offset, run))
  return card('Log', null, h('div.log', { tabindex: 0, role: 'log' }, h('div', {}, more, h('ol', {}, lines))))
}

/**
 * @param {LogLine} line
 * @param {number} index
 * @param {Details} run
 */
function lineView({ at, kind, text, seq }, index, run) {
  const link = seq !== undefined && [h('a', callLinkProps(seq), run.call_list[seq]?.title || `call ${seq}`), ': ']
  return h(
    'li',
    { key: index, 'data-kind': kind },
    h('time', {}, formatTime(at)),
    h('b', {}, kind),
    h(
      'div',
      {},
      link,
      text.startsWith('node ') ? linkedText(`log ${index}`, text, run) : longText(`log ${index}`, text),
    ),
  )
}
