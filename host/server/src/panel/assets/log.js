// The log: a line for each record that says something to a person.

import { h } from './dom.js'
import { timeOfDay } from './format.js'
import { callLink } from './route.js'
import { capped, card, empty, longText } from './widgets.js'

/** @param {Entry} entry */
const withPosition = ({ message, position }) => (position ? `${message} (${position.file}:${position.line})` : message)

/** `report.rs` keeps the same types. @type {Record<string, (entry: Entry) => [string, string | undefined]>} */
const WORDING = {
  opened: (entry) => ['start', entry.description],
  phase: (entry) => ['phase', entry.text],
  log: (entry) => ['log', entry.text],
  notice: (entry) => ['notice', entry.text],
  warning: (entry) => ['warning', withPosition(entry)],
  slot_failed: (entry) => ['error', `a slot threw: ${withPosition(entry)}`],
  faulted: ({ fault }) => [fault?.kind === 'interrupted' ? 'notice' : 'error', fault?.message],
  decided: ({ decision }) => ['answer', typeof decision === 'string' ? `told to ${decision}` : 'answered'],
  paused: (entry) => ['pause', entry.message],
  ended: (entry) => ['end', entry.status],
}

/**
 * @param {Entry} entry
 * @returns {LogLine | undefined}
 */
export function logLine(entry) {
  const [kind, text] = WORDING[entry.type]?.(entry) ?? []
  return kind ? { at: entry.at, seq: entry.seq, kind, text: text ?? '' } : undefined
}

/**
 * @param {LogLine[]} log
 * @param {CallRow[]} calls
 */
export function logView(log, calls) {
  const [shown, more] = capped('log', log.length, 100)
  const first = Math.max(0, log.length - shown)
  const lines = log
    .slice(first)
    .map(({ at, kind, text, seq }, index) =>
      h(
        'li',
        { key: first + index, 'data-kind': kind },
        h('time', {}, timeOfDay(at)),
        h('b', {}, kind),
        h(
          'div',
          {},
          seq !== undefined && h('a', callLink(seq), calls[seq]?.title || `call ${seq}`),
          seq !== undefined && ': ',
          longText(`log ${first + index}`, text),
        ),
      ),
    )
  return card(
    'Log',
    null,
    log.length > 0
      ? h('div.log', { tabindex: 0, role: 'log' }, h('div', {}, more, h('ol', {}, lines)))
      : empty('Nothing yet.'),
  )
}
