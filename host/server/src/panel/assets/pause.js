// Says what a run waits for, until when, and what would let it go on.

import { h } from './dom.js'
import { TONES, formatUntil, pluralize } from './format.js'
import { linkedText, runLink } from './links.js'
import { callLinkProps } from './route.js'
import { shortName } from './widgets.js'
import { ownWords } from './wording.js'

const MOST_BUTTONS = 8

/** @param {CallRow} call */
export const needsAnswer = (call) => call.state === 'waiting' || call.state === 'needs_review'

/**
 * What to do about a pause, in terms of this page.
 * @param {Pause} pause
 * @param {Details} run
 * @param {Caller} [caller]
 * @returns {Child}
 */
export function pauseAdvice({ reason, needs = {} }, run, caller) {
  switch (reason) {
    case 'needs_grant': {
      if (caller?.tenant) return 'Ask the server’s operator for the grant, and then resume the run.'
      const grants = needs.grants?.join(',') ?? '…'
      return [
        'A page cannot give a grant. In a terminal: ',
        h('code', {}, `wfx resume ${run.run_id} --allow ${grants}`),
      ]
    }
    case 'call_cap':
    case 'budget':
    case 'cost':
      if (needs.max_calls || needs.budget || needs.max_cost) return 'Resume it with a higher cap.'
      if (caller?.tenant) return 'Ask the server’s operator to raise the quota, and then resume the run.'
      return 'The cap was set when this panel was started. Start it again with a higher one, or resume in a terminal.'
    case 'needs_answer':
    case 'needs_review':
      return needs.calls?.length ? 'Open each call to answer it.' : 'Resume the run to go on.'
    default:
      return 'Resume the run to go on.'
  }
}

/**
 * The banners above a run's tabs.
 * @param {{ feed: Feed, run: Details, caller?: Caller, now: number }} context
 */
export function attentionView({ feed, run, caller, now }) {
  if (run.continued_as) {
    const link = runLink(run.continued_as)
    return h('div.callout.reused', { role: 'note' }, h('p', {}, 'This run continued as the fork ', link, '.'))
  }
  const waiting = run.call_list.filter(needsAnswer)
  const isExplained = waiting.length > 0 && (run.reason === 'needs_answer' || run.reason === 'needs_review')
  return [
    waiting.length > 0 && waitingCallsView(waiting, feed.isServed),
    run.waiting && run.resumes_at && run.resumes_at > now ? providerWaitView(run, run.resumes_at, now) : null,
    run.pause && !isExplained && pauseView(run, run.pause, feed.isServed && pauseAdvice(run.pause, run, caller)),
    !run.pause &&
      run.error !== null &&
      h('div.callout.reason', { class: TONES[run.status], tabindex: 0 }, linkedText('reason', run.error, run)),
  ]
}

/** @param {Details} run @param {Pause} pause @param {Child} advice */
function pauseView(run, pause, advice) {
  return h(
    'div.callout.reason',
    { class: TONES[run.status], tabindex: 0, role: 'note' },
    pause.reason !== 'stopped' && linkedText('reason', ownWords(pause.message), run),
    run.resumes_at !== undefined &&
      h('p', {}, `The quota is expected back at ${formatUntil(run.resumes_at, Date.now())}.`),
    h('p', {}, pause.reason === 'stopped' && 'It was stopped. ', advice),
  )
}

/** @param {Details} run @param {number} until @param {number} now */
function providerWaitView(run, until, now) {
  return h(
    'div.callout.waiting',
    { role: 'note' },
    h('h3', {}, `Waiting until ${formatUntil(until, now)}`),
    linkedText('waiting', ownWords(run.waiting ?? ''), run),
  )
}

/** @param {CallRow[]} calls @param {boolean} canAnswer */
function waitingCallsView(calls, canAnswer) {
  const links = calls.slice(0, MOST_BUTTONS).map((call) => {
    const verb = call.state === 'waiting' ? 'Answer' : 'Review'
    const label = `${canAnswer ? verb : 'Open'} ${call.title}`
    return h('a.button', { ...callLinkProps(call.seq), 'aria-label': label }, shortName(label))
  })
  return h(
    'div.callout.waiting.needs-answer',
    {},
    h('h3', {}, `${pluralize(calls.length, 'call')} ${calls.length === 1 ? 'waits' : 'wait'} for a person`),
    h('div.buttons', {}, links),
  )
}
