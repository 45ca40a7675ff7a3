// Shows what a resume would reuse, what it would run, and which finished calls it would pay for again.

import { h } from './dom.js'
import { formatDollars, formatInteger, pluralize } from './format.js'
import { callName, nodeName } from './links.js'
import { pauseAdvice } from './pause.js'
import { estimateView } from './run-options.js'
import { hint, icon, longText, showMoreLimit } from './widgets.js'
import { ownWords } from './wording.js'

/**
 * Whether the resume would get nowhere. One that stops to ask a person does get somewhere.
 * @param {ResumePreview} preview
 */
export const isStuck = ({ error, pause }) =>
  Boolean(error) || (pause !== undefined && !['needs_answer', 'needs_review'].includes(pause.reason))

/**
 * @param {ResumePreview} preview
 * @param {{ run: Details, caller?: Caller, estimate?: Estimate, namesModels: boolean }} context  `namesModels` is set if the model changes.
 */
export function previewView({ forks, calls, later, left_out, notices, edited, error, pause, finishes }, context) {
  const { run, caller, estimate, namesModels } = context
  const all = [...calls, ...later]
  const reused = all.filter((call) => call.reused)
  const toRun = finishes ? [] : all.filter((call) => !call.reused)
  const lost = left_out.filter((call) => call.was_paid_for)
  const mayHaveWritten = left_out.filter((call) => call.changed_files).map((call) => nodeName(run, call.title))
  const withOwnModel = toRun.filter((call) => call.model)

  const notes = [forks ? 'This makes a new run, forked from this one.' : 'This continues the same run.']
  if (!finishes && !pause) {
    notes.push(
      later.length > 0
        ? 'What follows the first calls that run is judged by made-up answers, and real ones can lead to other calls.'
        : 'Real answers can lead to more calls.',
    )
  }
  if (namesModels && withOwnModel.length > 0) {
    notes.push(
      `The script names the model of ${pluralize(withOwnModel.length, 'call')}, which your choice does not change.`,
    )
  }
  if (mayHaveWritten.length > 0) {
    const others = mayHaveWritten.length > 8 ? ` and ${mayHaveWritten.length - 8} more` : ''
    notes.push(
      `Files are not rolled back, and these calls may have changed some: ${mayHaveWritten.slice(0, 8).join(', ')}${others}.`,
    )
  }
  // The dialog offers an edit itself.
  const otherNotices = notices.filter(
    (notice) => !edited?.some((file) => notice.startsWith(`${file} has changed, and`)),
  )
  const lostDollars = lost.reduce((sum, call) => sum + (call.cost ?? 0), 0)

  /** @param {PlannedCall | LostCall} call @param {CallState} state @param {string} why */
  const row = (call, state, why) =>
    h('li.row', {}, icon(state), callName({ ...call, title: nodeName(run, call.title) }), hint(why))
  /** @param {PlannedCall} call */
  const plannedRow = (call) =>
    row(
      call,
      call.reused ? 'reused' : 'queued',
      call.model && !call.reused ? `${call.why}; it names ${call.model}` : call.why,
    )
  const shownPause = pause && run.pause?.reason === pause.reason && pause.reason !== 'needs_answer' ? run.pause : pause
  return [
    error &&
      h(
        'div.callout.failed',
        {},
        h('h3', {}, 'The script would fail before any call ran'),
        longText('preview error', error),
      ),
    shownPause &&
      h(
        'div.callout.waiting',
        {},
        h('h3', {}, 'Nothing would run'),
        h('p.lines', {}, ownWords(shownPause.message)),
        h('p', {}, pauseAdvice(shownPause, run, caller)),
      ),
    h(
      'h3',
      {},
      `${pluralize(reused.length, 'call')} reused, ${formatInteger(toRun.length)} ${pause ? 'held back' : 'to run'}`,
    ),
    h('p.hint', {}, notes.join(' ')),
    otherNotices.map((notice) => h('p.hint', {}, ownWords(notice))),
    estimate && estimateView(estimate),
    callList('Calls', [...toRun, ...reused], plannedRow),
    lost.length > 0 && [
      h('h3', {}, `${pluralize(lost.length, 'finished call')} not reused`),
      h(
        'p.hint',
        {},
        `Each is paid for again if the script still makes it.${lostDollars ? ` They cost ${formatDollars(lostDollars)}.` : ''}`,
      ),
      callList('Not reused', lost, (call) => row(call, 'cancelled', call.why)),
    ],
  ]
}

/**
 * @template T
 * @param {string} label
 * @param {T[]} calls
 * @param {(call: T) => VNode} rowView
 */
function callList(label, calls, rowView) {
  if (calls.length === 0) return null
  const [shown, more] = showMoreLimit(`preview ${label}`, calls.length, 50)
  return h('ul', { tabindex: 0, 'aria-label': label }, calls.slice(0, shown).map(rowView), more && h('li', {}, more))
}
