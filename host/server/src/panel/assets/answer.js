// The form for a call that is waiting for a person's answer or review, or whose answer the run has yet to act on.

import { get, postAction } from './api.js'
import { Action } from './dialog.js'
import { h, memoize, redraw } from './dom.js'
import { callPath, callReference } from './feed.js'
import { checkField, field } from './fields.js'
import { formatValue } from './format.js'
import { needsAnswer } from './pause.js'
import { navigate } from './route.js'
import { hasFields, readSchemaFields, schemaFields } from './schema-form.js'
import { errorCallout, longText } from './widgets.js'

/**
 * @typedef {object} Draft
 * @property {Action} action  Its error is still shown after the call has stopped waiting.
 * @property {string} [seen]  The decision that the call had when the user began to write, as JSON.
 * @property {boolean} [isRaw]  Whether the user writes JSON in place of filling in fields.
 */

/** @type {(feed: Feed) => Map<number, Draft>} */
const draftsOf = memoize(() => new Map())

/** @param {Decision} decision */
const describe = (decision) => (typeof decision === 'string' ? `told to ${decision}` : formatValue(decision.answer))

/**
 * @param {Feed} feed
 * @param {Details} run
 * @param {CallDetails} call
 */
export function answerView(feed, run, call) {
  const { decision } = call
  const recorded =
    decision &&
    h(
      'section',
      { 'aria-label': 'Recorded answer' },
      h('h3', {}, 'Recorded answer'),
      longText('decision', describe(decision)),
      !run.continued_as && h('p.hint', {}, 'The run acts on it when it is resumed. Until then it can be changed.'),
    )
  return [recorded, feed.isServed && answerForm(feed, run, call)]
}

/**
 * @param {Feed} feed
 * @param {Details} run
 * @param {CallDetails} call
 */
function answerForm(feed, run, call) {
  const draft = draftsOf(feed).get(call.seq) ?? { action: new Action() }
  draftsOf(feed).set(call.seq, draft)
  const { action } = draft
  if (!(needsAnswer(call) || call.state === 'answered') || run.continued_as) return errorCallout(action.error)

  const schema = call.options?.schema
  const initial = typeof call.decision === 'object' ? call.decision?.answer : undefined
  const slot = {
    schema: (!draft.isRaw && schema) || {},
    name: 'value',
    label: 'Your answer',
    isRequired: true,
    initial,
  }
  const submit = action.submit(async (form) => {
    const decision = form.get('decision')
    const answer = decision
      ? { [String(decision)]: true }
      : { value: schema ? readSchemaFields(slot, form) : form.get('value') }
    await checkNobodyWasFirst(feed, call, draft)
    const { status } = await postAction(`runs/${feed.id}/answer`, { call: callReference(feed, call), ...answer })
    draft.seen = undefined
    if (form.has('resume') && status !== 'running') await resume(feed)
  })
  /** @param {{ currentTarget: HTMLFormElement }} event */
  const input = (event) => {
    draft.seen ??= JSON.stringify(call.decision)
    draft.isRaw = new FormData(event.currentTarget).has('raw')
    redraw()
  }
  const isReview = call.tries > 0
  const isLast = !run.call_list.some((other) => other.seq !== call.seq && needsAnswer(other))
  /** @param {string} label @param {string} value */
  const decisionButton = (label, value) => h('button', { name: 'decision', value, formnovalidate: true }, label)
  return h(
    'form.callout.waiting',
    { novalidate: true, on: { submit, input }, 'aria-label': 'Answer the call', 'aria-busy': String(action.isBusy) },
    isReview &&
      h(
        'p',
        {},
        'This call was cut off, and may have changed something. Check, and then give its answer, run it again or fail it.',
      ),
    schema
      ? h('div', { key: String(Boolean(draft.isRaw)) }, schemaFields(slot))
      : field('Your answer', h('textarea', { name: 'value', rows: 3, required: true }, formatValue(initial))),
    hasFields(schema) && checkField('Write it as JSON', 'raw'),
    // A live run goes on by itself.
    run.status !== 'running' && checkField('Resume the run afterwards', 'resume', isLast),
    errorCallout(action.error),
    h(
      'div.buttons',
      {},
      h('button.primary', {}, call.decision ? 'Change the answer' : 'Answer'),
      isReview && decisionButton('Retry', 'retry'),
      decisionButton('Fail', 'fail'),
    ),
  )
}

/**
 * Throws if the call has been decided on since the user last saw it. A second try then replaces that decision.
 * @param {Feed} feed
 * @param {CallDetails} shown
 * @param {Draft} draft
 */
async function checkNobodyWasFirst(feed, shown, draft) {
  /** @type {CallDetails} */
  const { decision, answer, state } = await get(callPath(feed, shown))
  if (state === 'done')
    throw new Error(`Somebody else answered first, and the run went on with: ${formatValue(answer)}`)
  const seen = draft.seen ?? JSON.stringify(shown.decision)
  draft.seen = JSON.stringify(decision)
  if (decision && draft.seen !== seen) {
    throw new Error(`Somebody else has answered since: ${describe(decision)}\nSend yours again to replace that.`)
  }
}

/** @param {Feed} feed */
async function resume(feed) {
  const { run_id, reason } = await postAction(`runs/${feed.id}/resume`)
  if (reason === 'workspace_changed') {
    throw new Error('The answer is recorded, but the workspace has changed. To go on, choose Resume.')
  }
  if (run_id !== feed.id) navigate({ run: run_id })
}
