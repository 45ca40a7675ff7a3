// The form that answers a call which waits for a person or a review.

import { act } from './api.js'
import { Action, checkField, field } from './dialog.js'
import { h, memo } from './dom.js'
import { nameOfCall } from './feed.js'
import { go } from './route.js'
import { hint, problem } from './widgets.js'

/** @type {(feed: Feed) => Map<number, Action>} */
const answering = memo(() => new Map())

/** @param {CallRow} call */
export const needsAnswer = (call) => call.state === 'waiting' || call.state === 'needs_review'

/**
 * @param {Feed} feed
 * @param {Details} run
 * @param {CallDetails} call
 */
export function answerForm(feed, run, call) {
  const action = answering(feed).get(call.seq) ?? new Action()
  answering(feed).set(call.seq, action)
  if (!needsAnswer(call)) return problem(action.error)

  const submit = action.submit(async (form) => {
    const decision = form.get('decision')
    const answer = decision ? { [String(decision)]: true } : { value: form.get('value') }
    await act(`runs/${feed.id}/answer`, { call: nameOfCall(feed, call), ...answer })
    if (!form.has('resume')) return
    const { run_id } = await act(`runs/${feed.id}/resume`)
    if (run_id !== feed.id) go({ run: run_id })
  })
  const isReview = call.state === 'needs_review'
  const disabled = run.status === 'running'
  /** @param {string} label @param {string} value */
  const decide = (label, value) => h('button', { name: 'decision', value, formnovalidate: true, disabled }, label)
  return h(
    'form.callout.waiting',
    { on: { submit }, 'aria-label': 'Answer the call', 'aria-busy': String(action.isBusy) },
    isReview &&
      h(
        'p',
        {},
        'This call was cut off, and may have changed something. Check, and then give its answer, run it again or fail it.',
      ),
    field(
      'Your answer',
      h('textarea', { name: 'value', rows: 3, required: true }),
      call.options?.schema ? 'JSON that fits the schema under Options' : '',
    ),
    checkField('Resume the run afterwards', 'resume', run.call_list.filter(needsAnswer).length === 1),
    disabled && hint('It can be answered once the run has paused, or been stopped.'),
    problem(action.error),
    h(
      'div.buttons',
      {},
      h('button.primary', { disabled }, 'Answer'),
      isReview && decide('Retry', 'retry'),
      decide('Fail', 'fail'),
    ),
  )
}
