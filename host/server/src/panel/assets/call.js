// The pane that opens beside a run to show one call's prompt, answer, attempts and transcript.

import { answerForm } from './answer.js'
import { h } from './dom.js'
import {
  formatCost,
  formatDuration,
  formatInteger,
  formatTime,
  formatUsage,
  formatValue,
  humanize,
  runningTime,
  totalTokens,
} from './format.js'
import { openResumeDialog } from './resume.js'
import { currentRoute, linkTo, navigate } from './route.js'
import { badge, button, definitionList, hint, longText, showMoreLimit, whenFetched } from './widgets.js'

/**
 * The element that gets the focus back when the pane closes.
 * @type {Element | null}
 */
let previousFocus = null
const focusedPanes = new WeakSet()

export function closeCall() {
  navigate({ ...currentRoute(), call: undefined })
  if (previousFocus instanceof HTMLElement) previousFocus.focus()
}

/**
 * Moves the focus to the pane when it opens, but not on later renders.
 * @param {HTMLElement} pane
 */
function focusOnce(pane) {
  if (focusedPanes.has(pane)) return
  focusedPanes.add(pane)
  previousFocus = document.activeElement
  pane.focus({ preventScroll: true })
}

/**
 * @param {{ feed: Feed, run: Details, caller?: Caller, now: number }} context
 * @param {CallRow} row
 */
export function callView({ feed, run, caller, now }, row) {
  const canRedo = feed.isServed && run.status !== 'running' && ['done', 'reused', 'failed'].includes(row.state)
  return h(
    'aside.call',
    { key: row.seq, 'aria-label': 'Call', tabindex: -1, onRender: focusOnce },
    h('header', {}, h('h2', {}, row.title || `call ${row.seq}`), badge(row.state), button('Close', closeCall)),
    whenFetched(feed.call(row), (call) => [
      call.cause !== null && h('div.callout.failed', {}, h('h3', {}, 'Cause'), longText('cause', call.cause)),
      callProperties(call, now),
      callText('Prompt', call.prompt),
      feed.isServed && answerForm(feed, run, call),
      (call.state === 'done' || call.state === 'reused') && callText('Answer', formatValue(call.answer)),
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
    ]),
  )
}

/** @param {string} title @param {string} text */
const callText = (title, text) => h('section', { 'aria-label': title }, h('h3', {}, title), longText(title, text))

/**
 * @param {CallDetails} call
 * @param {number} now
 */
function callProperties(call, now) {
  const { usage, origin, worktree, session } = call

  const took = []
  // A reused call has an origin, and took no time in this run.
  if (call.tries > 0 && !origin) {
    took.push(formatDuration(runningTime(call, now)))
    const queuedMs = call.started_at === null ? 0 : call.started_at - call.issued_at
    if (queuedMs >= 100) took.push(hint(` after ${formatDuration(queuedMs)} in the queue`))
  }
  const tokens = []
  if (totalTokens(usage) > 0) {
    tokens.push(formatUsage(usage))
    if (usage.cached_tokens) tokens.push(hint(` (${formatInteger(usage.cached_tokens)} cached)`))
  }

  return definitionList([
    ['Call', [String(call.seq), call.phase !== null && ` in ${call.phase}`]],
    ['Model', call.model],
    ['Session', session && [h('code', {}, session), call.continued && ', continued']],
    ['Took', took.length > 0 && took],
    ['Tokens', tokens.length > 0 && tokens],
    ['Cost', tokens.length > 0 && formatCost(usage)],
    ['Tool calls', usage.tool_calls ? formatInteger(usage.tool_calls) : null],
    ['Paid for in', origin && runLink(origin.run, origin.seq)],
    ['Worktree', worktree && `${worktree.path}, on ${worktree.branch}`],
    ['Key', h('code', { title: call.key }, call.key.slice(0, 16))],
  ])
}

/**
 * Links to another run. A report holds only one run, so there it shows the id without a link.
 * @param {string} run
 * @param {number} [call]
 */
export function runLink(run, call) {
  const id = h('code', {}, run)
  if (document.getElementById('report')) return id
  return h('a', { href: linkTo({ run, call }) }, id)
}

/**
 * @param {Details} run
 * @param {CallDetails} call
 */
function attemptsView(run, call) {
  if (call.attempts.length === 0) return null
  return h(
    'section',
    { 'aria-label': 'Attempts' },
    h('h3', {}, 'Attempts'),
    call.attempts.map(attemptView),
    call.transcript_omitted && omittedTranscriptView(run, call),
  )
}

/**
 * @param {Details} run
 * @param {CallDetails} call
 */
function omittedTranscriptView(run, call) {
  const command = h('code', {}, `wfx status ${run.run_id} --call ${call.seq} --json`)
  return h('p.hint', {}, 'This report leaves out the transcript of this call. To read it, run ', command, '.')
}

/**
 * @param {Attempt} attempt
 * @param {number} index
 * @param {Attempt[]} all
 */
function attemptView({ started_at, ended_at, fault, usage, model, messages }, index, all) {
  const [shown, more] = showMoreLimit(`attempt ${index}`, messages.length, 60)
  const notes = [formatTime(started_at)]
  if (ended_at !== null) notes.push(formatDuration(ended_at - started_at))
  if (usage) notes.push(formatUsage(usage))
  if (model) notes.push(model)
  let outcome = 'answered'
  if (fault) outcome = humanize(fault.kind)
  else if (ended_at === null) outcome = 'no answer yet'
  return h(
    'details.attempt',
    { open: index === all.length - 1 },
    h('summary', {}, h('b', {}, `${index + 1}. ${outcome}`), hint(notes.join(' · '))),
    messages.length > 0 &&
      h(
        'ol',
        { 'aria-label': 'Transcript' },
        messages.slice(0, shown).map((message, position) => messageView(message, `${index} ${position}`)),
      ),
    more,
    fault &&
      h(
        'div.callout.failed',
        {},
        longText(`fault ${index}`, fault.message),
        fault.raw && longText(`raw ${index}`, fault.raw),
      ),
  )
}

/**
 * @param {Message} message
 * @param {string} name
 */
function messageView({ user, assistant, tool, external }, name) {
  /** @param {string} summary @param {string} text @param {string} name */
  const collapsible = (summary, text, name) =>
    h(
      'details',
      {},
      h('summary', {}, h('b', {}, summary), hint(text.slice(0, 200).replace(/\s+/g, ' '))),
      longText(name, text),
    )
  if (assistant) {
    const toolCalls = assistant.tool_calls?.map((toolCall, position) =>
      collapsible(toolCall.name, formatValue(toolCall.arguments), `${name} ${position}`),
    )
    return h('li.assistant', {}, hint(assistant.model), assistant.text && longText(name, assistant.text), toolCalls)
  }
  if (tool?.failed) return h('li.failed', {}, collapsible('Error', tool.output, name))
  if (tool) return h('li', {}, collapsible('Output', tool.output, name))
  if (user) return h('li', {}, collapsible('User', user.text, name))
  if (external?.id) {
    return h('li', {}, hint(`${external.backend} keeps the transcript, as session `), h('code', {}, external.id))
  }
  return null
}
