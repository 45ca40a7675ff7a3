// The pane that opens beside a run, to show one call or a node that has made none.

import { answerView } from './answer.js'
import { focusOnce, h } from './dom.js'
import {
  formatDuration,
  formatInteger,
  formatSpending,
  formatUntil,
  formatUsage,
  formatValue,
  limitedUntil,
  runningTime,
  stateNow,
  totalTokens,
} from './format.js'
import { runLink } from './links.js'
import { proseView } from './markdown.js'
import { openResumeDialog } from './resume.js'
import { currentRoute, navigate, nodeLinkProps } from './route.js'
import { attemptsView } from './transcript.js'
import { badge, button, definitionList, errorCallout, hint, longText, whenFetched } from './widgets.js'
import { capitalise, ownWords } from './wording.js'

const MOST_FILES = 12
const BRIEF_WAIT_MS = 100

/**
 * The element that gets the focus back when the pane closes.
 * @type {Element | null}
 */
let previousFocus = null

export function closePane() {
  navigate({ ...currentRoute(), call: undefined, node: undefined })
  if (previousFocus instanceof HTMLElement) previousFocus.focus()
}

/**
 * The pane for the call or node that the address names, if it names one.
 * @param {{ feed: Feed, run: Details, caller?: Caller, now: number }} context
 * @param {Route} route
 */
export function paneView(context, route) {
  if (route.call === undefined && route.node === undefined) return null
  const node = context.run.nodes?.find(({ id }) => id === route.node)
  const row = context.run.call_list[route.call ?? node?.seq ?? -1]
  if (row) return pane(row.seq, row.title || `call ${row.seq}`, stateNow(row, context.now), callView(context, row))
  if (node) return pane(node.id, node.name, node.state, nodeView(context.run, node))
  const missing = route.node === undefined ? `call ${route.call}` : `node “${route.node}”`
  return pane('missing', 'Not found', undefined, errorCallout(`This run has no ${missing}.`))
}

/** @param {string | number} key @param {string} title @param {CallState | undefined} state @param {Child} content */
function pane(key, title, state, content) {
  /** @param {HTMLElement} element */
  const onRender = (element) => {
    const before = document.activeElement
    if (focusOnce(element)) previousFocus = before
  }
  return h(
    'aside.call',
    { key, 'aria-label': 'Call', tabindex: -1, onRender },
    h('header', {}, h('h2', {}, title), state && badge(state), button('Close', closePane)),
    content,
  )
}

/** @param {Details} run @param {NodeRow} node */
function nodeView(run, node) {
  const sources = (run.nodes ?? []).filter(({ id }) => node.deps.includes(id) || id === node.after)
  const why = node.why ?? (node.state === 'queued' ? 'it waits for the nodes before it' : null)
  return [
    h('p', {}, why && `${capitalise(why)}. `, 'It has made no call.'),
    definitionList([
      ['Node', h('code', {}, node.id)],
      [
        'Follows',
        sources.length > 0 && sources.map((source) => h('div', {}, h('a', nodeLinkProps(source), source.name))),
      ],
    ]),
  ]
}

/**
 * @param {{ feed: Feed, run: Details, caller?: Caller, now: number }} context
 * @param {CallRow} row
 */
function callView({ feed, run, caller, now }, row) {
  const isOver = ['done', 'reused', 'failed'].includes(row.state)
  const canRedo = feed.isServed && run.status !== 'running' && !run.continued_as && isOver
  return whenFetched(feed.call(row), (call) => [
    call.cause !== null &&
      h(
        'div.callout.failed',
        {},
        h('h3', {}, 'Cause'),
        longText('cause', isOver || call.tool ? call.cause : ownWords(call.cause)),
      ),
    callProperties(run, call, now),
    callText(call.tool ? 'Arguments' : 'Prompt', call.tool ? call.prompt.slice(call.tool.length + 1) : call.prompt),
    answerView(feed, run, call),
    (call.state === 'done' || call.state === 'reused') && answerText(call),
    call.options &&
      Object.keys(call.options).length > 0 &&
      h('details', {}, h('summary', {}, 'Options'), longText('options', formatValue(call.options))),
    attemptsView(run, call),
    canRedo &&
      h(
        'div.buttons',
        {},
        button('Run again…', () => openResumeDialog(feed, caller, { redo: row })),
      ),
  ])
}

/** @param {string} title @param {string} text */
const callText = (title, text) => h('section', { 'aria-label': title }, h('h3', {}, title), longText(title, text))

/** @param {CallDetails} call */
function answerText({ tool, answer }) {
  if (tool || typeof answer !== 'string') return callText(tool ? 'Output' : 'Answer', formatValue(answer))
  const { toggle, content } = proseView('Answer', answer)
  return h('section', { 'aria-label': 'Answer' }, h('header', {}, h('h3', {}, 'Answer'), toggle), content)
}

/**
 * @param {Details} run
 * @param {CallDetails} call
 * @param {number} now
 */
function callProperties(run, call, now) {
  const { usage, origin, worktree, session } = call
  const hasTokens = totalTokens(usage) > 0
  const cached = usage.cached_tokens ? hint(` (${formatInteger(usage.cached_tokens)} cached)`) : null
  const earlierModels = call.attempts.flatMap((it) => [...(it.earlier_models ?? []), it].map(({ model }) => model))
  const models = [...new Set(earlierModels.filter(Boolean))]
  return definitionList([
    ['Call', [String(call.seq), call.phase !== null && ` in ${call.phase}`]],
    ['Node', run.nodes && h('code', {}, call.label)],
    ['Step', call.tool && `${call.tool}, with no model`],
    ['Model', models.join(', then ')],
    ['Session', session && [h('code', {}, session), call.continued && ', continued']],
    ['Waits for', waitsFor(run, call, now)],
    ['Took', call.spans.length > 0 && tookView(call, now)],
    ['Tokens', hasTokens && [formatUsage(usage), cached]],
    ['Cost', hasTokens && formatSpending(call)],
    ['Tool calls', usage.tool_calls ? formatInteger(usage.tool_calls) : null],
    [call.spans.length > 0 ? 'Ran because' : 'Reused because', call.why],
    ['Paid for in', origin && runLink(origin.run, origin.seq)],
    ['Read', filesRead(call)],
    ['Worktree', worktree && `${worktree.path}, on ${worktree.branch}`],
    ['Key', h('code', { title: call.key }, call.key.slice(0, 16))],
  ])
}

/** @param {Details} run @param {CallDetails} call @param {number} now */
function waitsFor(run, call, now) {
  const until = limitedUntil(call, now)
  if (until) return `its provider, until ${formatUntil(until, now)}`
  if (call.state !== 'queued' || run.status !== 'running') return null
  if (run.waiting && run.resumes_at && run.resumes_at > now)
    return `its provider, until ${formatUntil(run.resumes_at, now)}`
  if (call.options?.session || call.options?.worktree)
    return 'the call before it in its session or worktree, or a free slot'
  return 'a free slot'
}

/** @param {CallDetails} call @param {number} now */
function tookView(call, now) {
  const queuedMs = call.spans[0][0] - call.issued_at
  const limitedMs = (call.waits ?? []).reduce((sum, { from, to }) => sum + Math.min(to, now) - from, 0)
  return [
    formatDuration(runningTime(call, now)),
    queuedMs >= BRIEF_WAIT_MS && hint(` after ${formatDuration(queuedMs)} in the queue`),
    limitedMs > 0 && hint(` and waited ${formatDuration(limitedMs)} for its provider`),
  ]
}

/** @param {CallDetails} call */
function filesRead({ attempts }) {
  const observations = attempts.flatMap((attempt) => attempt.footprint?.observations ?? [])
  const paths = [...new Set(observations.filter(({ kind }) => kind === 'file').map(({ path }) => path))]
  const others = paths.length > MOST_FILES ? ` and ${formatInteger(paths.length - MOST_FILES)} more` : ''
  return paths.slice(0, MOST_FILES).join(', ') + others
}
