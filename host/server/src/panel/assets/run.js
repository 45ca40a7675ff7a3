// The page for one run, with its heading, actions, totals and tabs.

import { postAction } from './api.js'
import { paneView } from './call.js'
import { changesView } from './changes.js'
import { costView } from './cost.js'
import { Action } from './dialog.js'
import { h, memoize } from './dom.js'
import { openDeleteDialog } from './edit.js'
import {
  currentTime,
  formatCompact,
  formatDateTime,
  formatDollars,
  formatDuration,
  formatInteger,
  formatUsage,
  isFinished,
  runTime,
} from './format.js'
import { graphView } from './graph.js'
import { runLink } from './links.js'
import { logView } from './log.js'
import { attentionView } from './pause.js'
import { finishedCount, phasesView, toneCounts } from './phases.js'
import { openResumeDialog } from './resume.js'
import { linkTo } from './route.js'
import { UNPROVED, auditVerdict, auditView, resultView, scriptView } from './texts.js'
import { timelineView } from './timeline.js'
import { badge, button, errorCallout, hint, icon, toneBar, whenFetched } from './widgets.js'
import { ownWords } from './wording.js'

/** @type {(feed: Feed) => { stop: Action, tab?: string }} */
const stateOf = memoize(() => ({ stop: new Action() }))

/**
 * @param {Feed} feed
 * @param {Details} run
 * @param {Route} route
 * @param {Caller} [caller]
 */
export function runView(feed, run, route, caller) {
  const now = currentTime(run, feed.isServed)
  const context = { feed, run, caller, now }
  /** @type {[string, () => Child][]} */
  const tabs = [
    [
      'Overview',
      () => [run.nodes ? graphView(run.nodes, run.call_list, now) : phasesView(feed, run, now), logView(feed.log, run)],
    ],
    ['Timeline', () => timelineView(feed, run, now)],
    ['Cost', () => costView(run)],
    ['Changes', () => changesView(context)],
    [run.nodes ? 'Definition' : 'Script', () => whenFetched(feed.workflow(), (workflow) => scriptView(workflow, run))],
    ['Result', () => resultView(run)],
    ['Audit', () => whenFetched(feed.audit(), (audit) => auditView(audit, feed))],
  ]
  const [current, view] = tabs.find(([name]) => name.toLowerCase() === route.tab) ?? tabs[0]
  const state = stateOf(feed)
  if (current === 'Audit' && state.tab !== current) feed.auditAgain()
  state.tab = current
  const links = tabs
    .filter(([name]) => name !== 'Changes' || run.has_changes || name === current)
    .map(([name]) => {
      const href = linkTo({ ...route, tab: name.toLowerCase() })
      return h('a', { key: name, href, 'aria-current': name === current && 'page' }, name)
    })
  return [
    h(
      'main',
      { key: feed.id },
      headingView(feed, run, caller),
      errorCallout(state.stop.error),
      trustView(feed),
      totalsView(run, now),
      attentionView(context),
      h('nav.tabs', { 'aria-label': 'Views' }, links),
      h('div.view', { key: current }, view()),
    ),
    paneView(context, route),
  ]
}

/** @param {Feed} feed @param {Details} run @param {Caller} [caller] */
function headingView(feed, run, caller) {
  return h(
    'div.heading',
    {},
    h(
      'div.title',
      {},
      h('h1', {}, run.name),
      h('span', { role: 'status' }, badge(run.status)),
      run.simulated && h('span.badge.queued', {}, 'simulated'),
      run.incremental && h('span.badge.reused', {}, 'incremental'),
      run.kept_stale && h('span.badge.waiting', {}, 'keeps stale answers'),
    ),
    h('div.buttons', {}, feed.isServed ? runActions(feed, run, caller) : verdictLink(feed)),
    run.description && run.description !== run.name && h('p', {}, run.description),
    h(
      'p.hint',
      {},
      h('code', {}, run.run_id),
      ` · ${formatDateTime(run.started_at)} · ${run.setup}`,
      run.forked_from && [' · forked from ', runLink(run.forked_from)],
    ),
  )
}

/** @param {Feed} feed @param {Details} run @param {Caller} [caller] */
function runActions(feed, run, caller) {
  const action = stateOf(feed).stop
  const stop = () => action.run(() => postAction(`runs/${feed.id}/stop`))
  const switchModel = button('Switch model…', () => openResumeDialog(feed, caller, { switchModel: true }))
  if (run.status === 'running') {
    return [switchModel, button('Stop', stop, { class: 'danger', 'aria-busy': String(action.isBusy) })]
  }
  const remove = button('Delete…', () => openDeleteDialog(run))
  // The work has moved to the fork, which is the one to resume.
  if (run.continued_as) return [remove, h('a.button', { href: linkTo({ run: run.continued_as }) }, 'Open the fork')]
  const resume = button('Resume…', () => openResumeDialog(feed, caller), {
    class: run.status !== 'completed' && 'primary',
  })
  return [remove, !isFinished(run.status) && switchModel, resume]
}

/** @param {Feed} feed */
function verdictLink(feed) {
  return whenFetched(feed.audit(), (audit) => {
    const [state, verdict] = auditVerdict(audit)
    return h('a.button', { href: linkTo({ tab: 'audit' }) }, icon(state), verdict)
  })
}

/**
 * Warns, above the figures, if they cannot be trusted.
 * @param {Feed} feed
 */
function trustView(feed) {
  const audit = feed.isServed ? undefined : feed.audit().value
  const damage = audit?.finding?.message ?? feed.damage().value?.damage
  if (damage) {
    const heading = h('h3', {}, 'This run is damaged, or has been edited')
    return h('div.callout.failed', { role: 'note' }, heading, h('p', {}, ownWords(damage)))
  }
  return (
    audit && !audit.holds && h('div.callout.waiting', { role: 'note' }, h('h3', {}, 'Not proved'), h('p', {}, UNPROVED))
  )
}

/**
 * @param {Details} run
 * @param {number} now
 */
function totalsView(run, now) {
  const { usage, budget, cost, max_cost, paused_ms = 0 } = run
  const tones = toneCounts(run)
  const isRunning = run.status === 'running'
  /** @param {string} name @param {Child} value @param {string | false} [note] @param {string} [title] */
  const total = (name, value, note, title) =>
    h('div', { title }, h('dt', {}, name), h('dd', {}, value), note && h('dd.hint', {}, note))
  const costNotes = []
  if (cost.reused !== 0 && tones.reused > 0) costNotes.push(`${formatDollars(cost.reused)} reused`)
  if (max_cost !== null) costNotes.push(`cap ${formatDollars(max_cost)}`)
  const { queued } = tones
  return h(
    'dl.card.totals',
    {},
    total('Calls', [
      formatInteger(finishedCount(tones)),
      hint(` of ${formatInteger(run.calls.total)}`),
      toneBar(tones),
    ]),
    total(
      'Running',
      [formatInteger(tones.running), hint(` of ${formatInteger(run.concurrency)}`)],
      isRunning &&
        !run.waiting &&
        queued > 0 &&
        `${formatInteger(queued)} ${queued === 1 ? 'waits' : 'wait'} for a slot`,
    ),
    total('Tokens in', formatCompact(usage.input_tokens), false, formatUsage(usage)),
    total(
      'Tokens out',
      formatCompact(usage.output_tokens),
      budget !== null && `budget ${formatCompact(budget)}`,
      formatUsage(usage),
    ),
    total(cost.api_equivalent ? 'At API prices' : 'Spent', formatDollars(cost.spent), costNotes.join('\n')),
    total('Tool calls', formatInteger(usage.tool_calls ?? 0)),
    total(
      isRunning ? 'Elapsed' : 'Took',
      formatDuration(runTime(run, now)),
      paused_ms > 0 && `paused ${formatDuration(paused_ms)}`,
    ),
  )
}
