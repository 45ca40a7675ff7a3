// The page of one run: its heading, its actions, its totals and its tabs.

import { needsAnswer } from './answer.js'
import { act } from './api.js'
import { callView, runLink } from './call.js'
import { Action } from './dialog.js'
import { h, memo } from './dom.js'
import { TONES, compact, count, dateAndTime, duration, inAndOut, isFinished, presentOf, whole } from './format.js'
import { graphView } from './graph.js'
import { logView } from './log.js'
import { phasesView, tonesOf } from './phases.js'
import { openResume } from './resume.js'
import { callLink, linkTo } from './route.js'
import { auditView, resultView, scriptView, verdictOf } from './texts.js'
import { timelineView } from './timeline.js'
import { tokensView } from './tokens.js'
import { badge, button, hint, icon, longText, problem, toneBar, whenFetched } from './widgets.js'

/** @type {(feed: Feed) => Action} */
const stopping = memo(() => new Action())

/**
 * @param {Feed} feed
 * @param {Details} run
 * @param {Route} route
 * @param {Me} [me]
 */
export function runView(feed, run, route, me) {
  const present = presentOf(run, feed.served)
  /** @type {[string, () => Child][]} */
  const tabs = [
    [
      'Overview',
      () => [
        run.nodes ? graphView(run.nodes, run.call_list, present) : phasesView(feed, run, present),
        logView(feed.log, run.call_list),
      ],
    ],
    ['Timeline', () => [timelineView(feed, run, present), tokensView(run)]],
    [run.nodes ? 'Definition' : 'Script', () => whenFetched(feed.workflow(), (workflow) => scriptView(workflow, run))],
    ['Result', () => resultView(run)],
    ['Audit', () => whenFetched(feed.audit(), (audit) => auditView(audit, feed))],
  ]
  const [current, view] = tabs.find(([name]) => name.toLowerCase() === route.tab) ?? tabs[0]
  const links = tabs.map(([name]) =>
    h('a', { href: linkTo({ ...route, tab: name.toLowerCase() }), 'aria-current': name === current && 'page' }, name),
  )
  const call = run.call_list[route.call ?? -1]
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
        h('div.buttons', {}, feed.served ? runActions(feed, run, me) : verdictLink(feed)),
        run.description && h('p', {}, run.description),
        h(
          'p.hint',
          {},
          h('code', {}, run.run_id),
          ` · ${dateAndTime(run.started_at)} · ${run.setup}`,
          run.forked_from && [' · forked from ', runLink(run.forked_from)],
        ),
      ),
      problem(stopping(feed).error),
      totalsView(run, present),
      attentionView(run),
      h('nav.tabs', { 'aria-label': 'Views' }, links),
      h('div.view', { key: current }, view()),
    ),
    call && callView({ feed, run, me, present }, call),
  ]
}

/**
 * @param {Feed} feed
 * @param {Details} run
 * @param {Me} [me]
 */
function runActions(feed, run, me) {
  const action = stopping(feed)
  const stop = () => action.run(() => act(`runs/${feed.id}/stop`))
  return [
    !isFinished(run.status) && button('Switch model…', () => openResume(feed, me, { switches: true })),
    run.status === 'running'
      ? button('Stop', stop, { class: 'danger', 'aria-busy': String(action.isBusy) })
      : button('Resume…', () => openResume(feed, me), { class: run.status !== 'completed' && 'primary' }),
  ]
}

/** @param {Feed} feed */
function verdictLink(feed) {
  return whenFetched(feed.audit(), (audit) => {
    const [state, verdict] = verdictOf(audit)
    return h('a.button', { href: linkTo({ tab: 'audit' }) }, icon(state), verdict)
  })
}

/**
 * @param {Details} run
 * @param {number} present
 */
function totalsView(run, present) {
  const { usage, budget } = run
  const tones = tonesOf(run)
  /** @param {string} name @param {Child} value @param {string} [title] */
  const total = (name, value, title) => h('div', { title }, h('dt', {}, name), h('dd', {}, value))
  return h(
    'dl.card.totals',
    {},
    total('Calls', [
      whole(tones.done + tones.reused + tones.failed),
      hint(` of ${whole(run.calls.total)}`),
      toneBar(tones),
    ]),
    total('Running', [whole(tones.running), hint(` of ${whole(run.concurrency)}`)]),
    total('Tokens in', compact(usage.input_tokens), inAndOut(usage)),
    total(
      'Tokens out',
      [compact(usage.output_tokens), budget !== null && hint(` of ${compact(budget)}`)],
      inAndOut(usage),
    ),
    total('Tool calls', whole(usage.tool_calls ?? 0)),
    total(run.status === 'running' ? 'Elapsed' : 'Took', duration(present - run.started_at)),
  )
}

/** Why the run is not going on, and which calls wait for someone. @param {Details} run */
function attentionView(run) {
  const waiting = run.call_list.filter(needsAnswer)
  if (waiting.length > 0) {
    return h(
      'div.callout.waiting.asking',
      {},
      h('h3', {}, `${count(waiting.length, 'call')} ${waiting.length === 1 ? 'waits' : 'wait'} for a person`),
      h(
        'div.buttons',
        {},
        waiting
          .slice(0, 8)
          .map((call) =>
            h(
              'a.button',
              callLink(call.seq),
              h('span.name', {}, `${call.state === 'waiting' ? 'Answer' : 'Review'} ${call.title}`),
            ),
          ),
      ),
    )
  }
  return (
    run.error !== null &&
    h('div.callout.reason', { class: TONES[run.status], tabindex: 0 }, longText('reason', run.error))
  )
}
