// The form for a call that is waiting for a person's answer or review.

import { postAction } from './api.js'
import { Action, checkField, field } from './dialog.js'
import { h, memoize } from './dom.js'
import { callReference } from './feed.js'
import { navigate } from './route.js'
import { errorCallout, hint } from './widgets.js'

/**
 * Each call keeps its own action, so that an error is still shown after the call has stopped waiting.
 * @type {(feed: Feed) => Map<number, Action>}
 */
const actionsByCall = memoize(() => new Map())

/** @param {CallRow} call */
export const needsAnswer = (call) => call.state === 'waiting' || call.state === 'needs_review'

/**
 * @param {Feed} feed
 * @param {Details} run
 * @param {CallDetails} call
 */
export function answerForm(feed, run, call) {
  const action = actionsByCall(feed).get(call.seq) ?? new Action()
  actionsByCall(feed).set(call.seq, action)
  if (!needsAnswer(call) || run.continued_as) return errorCallout(action.error)

  const submit = action.submit(async (form) => {
    const decision = form.get('decision')
    const answer = decision ? { [String(decision)]: true } : { value: form.get('value') }
    await postAction(`runs/${feed.id}/answer`, { call: callReference(feed, call), ...answer })
    if (!form.has('resume')) return
    const { run_id, reason } = await postAction(`runs/${feed.id}/resume`)
    if (reason === 'workspace_changed') {
      throw new Error('The answer is recorded, but the workspace has changed. To go on, choose Resume.')
    }
    if (run_id !== feed.id) navigate({ run: run_id })
  })
  const isReview = call.state === 'needs_review'
  const disabled = run.status === 'running'
  /** @param {string} label @param {string} value */
  const decisionButton = (label, value) =>
    h('button', { name: 'decision', value, formnovalidate: true, disabled }, label)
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
    errorCallout(action.error),
    h(
      'div.buttons',
      {},
      h('button.primary', { disabled }, 'Answer'),
      isReview && decisionButton('Retry', 'retry'),
      decisionButton('Fail', 'fail'),
    ),
  )
}
