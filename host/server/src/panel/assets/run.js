// The page for one run, with its heading, actions, totals and tabs.

import { needsAnswer } from './answer.js'
import { postAction } from './api.js'
import { callView, runLink } from './call.js'
import { Action } from './dialog.js'
import { h, memoize } from './dom.js'
import {
  TONES,
  currentTime,
  formatCompact,
  formatDateTime,
  formatDollars,
  formatDuration,
  formatInteger,
  formatUsage,
  isFinished,
  pluralize,
} from './format.js'
import { graphView } from './graph.js'
import { logView } from './log.js'
import { phasesView, toneCounts } from './phases.js'
import { openResumeDialog } from './resume.js'
import { callLinkProps, linkTo } from './route.js'
import { auditVerdict, auditView, resultView, scriptView } from './texts.js'
import { timelineView } from './timeline.js'
import { tokensView } from './tokens.js'
import { badge, button, errorCallout, hint, icon, longText, toneBar, whenFetched } from './widgets.js'

/** @type {(feed: Feed) => Action} */
const stopAction = memoize(() => new Action())

/**
 * @param {Feed} feed
 * @param {Details} run
 * @param {Route} route
 * @param {Caller} [caller]
 */
export function runView(feed, run, route, caller) {
  const now = currentTime(run, feed.isServed)
  /** @type {[string, () => Child][]} */
  const tabs = [
    [
      'Overview',
      () => [
        run.nodes ? graphView(run.nodes, run.call_list, now) : phasesView(feed, run, now),
        logView(feed.log, run.call_list),
      ],
    ],
    ['Timeline', () => [timelineView(feed, run, now), tokensView(run)]],
    [run.nodes ? 'Definition' : 'Script', () => whenFetched(feed.workflow(), (workflow) => scriptView(workflow, run))],
    ['Result', () => resultView(run)],
    ['Audit', () => whenFetched(feed.audit(), (audit) => auditView(audit, feed))],
  ]
  const [current, view] = tabs.find(([name]) => name.toLowerCase() === route.tab) ?? tabs[0]
  const links = tabs.map(([name]) =>
    h('a', { href: linkTo({ ...route, tab: name.toLowerCase() }), 'aria-current': name === current && 'page' }, name),
  )
  const call = route.call === undefined ? undefined : run.call_list[route.call]
  return [
    h(
      'main',
      { key: feed.id },
      h(
        'div.heading',
        {},
        h(
          'div.title',
          {},
          h('h1', {}, run.name),
          h('span', { role: 'status' }, badge(run.status)),
          run.simulated && h('span.badge.queued', {}, 'simulated'),
        ),
        h('div.buttons', {}, feed.isServed ? runActions(feed, run, caller) : verdictLink(feed)),
        run.description && h('p', {}, run.description),
        h(
          'p.hint',
          {},
          h('code', {}, run.run_id),
          ` · ${formatDateTime(run.started_at)} · ${run.setup}`,
          run.forked_from && [' · forked from ', runLink(run.forked_from)],
        ),
      ),
      errorCallout(stopAction(feed).error),
      totalsView(run, now),
      run.continued_as && continuedView(run.continued_as),
      attentionView(run),
      h('nav.tabs', { 'aria-label': 'Views' }, links),
      h('div.view', { key: current }, view()),
    ),
    call && callView({ feed, run, caller, now }, call),
  ]
}

/**
 * @param {Feed} feed
 * @param {Details} run
 * @param {Caller} [caller]
 */
function runActions(feed, run, caller) {
  const action = stopAction(feed)
  const stop = () => action.run(() => postAction(`runs/${feed.id}/stop`))
  return [
    !isFinished(run.status) && button('Switch model…', () => openResumeDialog(feed, caller, { switchModel: true })),
    run.status === 'running'
      ? button('Stop', stop, { class: 'danger', 'aria-busy': String(action.isBusy) })
      : button('Resume…', () => openResumeDialog(feed, caller), { class: run.status !== 'completed' && 'primary' }),
  ]
}

/** @param {Feed} feed */
function verdictLink(feed) {
  return whenFetched(feed.audit(), (audit) => {
    const [state, verdict] = auditVerdict(audit)
    return h('a.button', { href: linkTo({ tab: 'audit' }) }, icon(state), verdict)
  })
}

/**
 * @param {Details} run
 * @param {number} now
 */
function totalsView(run, now) {
  const { usage, budget, cost, max_cost } = run
  const tones = toneCounts(run)
  /** @param {string} name @param {Child} value @param {string} [title] */
  const total = (name, value, title) => h('div', { title }, h('dt', {}, name), h('dd', {}, value))
  return h(
    'dl.card.totals',
    {},
    total('Calls', [
      formatInteger(tones.done + tones.reused + tones.failed),
      hint(` of ${formatInteger(run.calls.total)}`),
      toneBar(tones),
    ]),
    total('Running', [formatInteger(tones.running), hint(` of ${formatInteger(run.concurrency)}`)]),
    total('Tokens in', formatCompact(usage.input_tokens), formatUsage(usage)),
    total(
      'Tokens out',
      [formatCompact(usage.output_tokens), budget !== null && hint(` of ${formatCompact(budget)}`)],
      formatUsage(usage),
    ),
    total(
      cost.api_equivalent ? 'Cost at API prices' : 'Cost',
      [formatDollars(cost.spent), max_cost !== null && hint(` of ${formatDollars(max_cost)}`)],
      `Reused from other runs: ${formatDollars(cost.reused)}`,
    ),
    total('Tool calls', formatInteger(usage.tool_calls ?? 0)),
    total(run.status === 'running' ? 'Elapsed' : 'Took', formatDuration(now - run.started_at)),
  )
}

/** @param {string} fork */
function continuedView(fork) {
  return h('div.callout.reused', { role: 'note' }, h('p', {}, 'This run continued as the fork ', runLink(fork), '.'))
}

/**
 * Shows the calls that are waiting for a person. If there are none, it shows why the run paused or failed.
 * A run that continued as a fork accepts no answers, so it does not ask for any.
 * @param {Details} run
 */
function attentionView(run) {
  const waiting = run.call_list.filter(needsAnswer)
  if (waiting.length > 0 && !run.continued_as) return waitingCallsView(waiting)
  if (run.error === null) return null
  return h('div.callout.reason', { class: TONES[run.status], tabindex: 0 }, longText('reason', run.error))
}

/** @param {CallRow[]} calls */
function waitingCallsView(calls) {
  const links = calls.slice(0, 8).map((call) => {
    const verb = call.state === 'waiting' ? 'Answer' : 'Review'
    return h('a.button', callLinkProps(call.seq), h('span.name', {}, `${verb} ${call.title}`))
  })
  return h(
    'div.callout.waiting.needs-answer',
    {},
    h('h3', {}, `${pluralize(calls.length, 'call')} ${calls.length === 1 ? 'waits' : 'wait'} for a person`),
    h('div.buttons', {}, links),
  )
}
