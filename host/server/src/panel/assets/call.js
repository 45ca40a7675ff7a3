// One call, beside the run: its prompt, answer, attempts and transcript.

import { answerForm } from './answer.js'
import { h } from './dom.js'
import { duration, inAndOut, readable, timeOfDay, tokensOf, whole, words, workedFor } from './format.js'
import { openResume } from './resume.js'
import { currentRoute, go, linkTo } from './route.js'
import { badge, button, capped, facts, hint, longText, whenFetched } from './widgets.js'

/** Where the focus goes back to. @type {Element | null} */
let callOpener = null
const focusedCalls = new WeakSet()

export function closeCall() {
  go({ ...currentRoute(), call: undefined })
  if (callOpener instanceof HTMLElement) callOpener.focus()
}

/** @param {HTMLElement} pane */
function focusOnce(pane) {
  if (focusedCalls.has(pane)) return
  focusedCalls.add(pane)
  callOpener = document.activeElement
  pane.focus({ preventScroll: true })
}

/**
 * @param {{ feed: Feed, run: Details, me?: Me, present: number }} scene
 * @param {CallRow} row
 */
export function callView({ feed, run, me, present }, row) {
  const canRedo = feed.served && run.status !== 'running' && ['done', 'reused', 'failed'].includes(row.state)
  return h(
    'aside.call',
    { key: row.seq, 'aria-label': 'Call', tabindex: -1, drawn: focusOnce },
    h('header', {}, h('h2', {}, row.title || `call ${row.seq}`), badge(row.state), button('Close', closeCall)),
    whenFetched(feed.call(row), (call) => [
      call.cause !== null && h('div.callout.failed', {}, h('h3', {}, 'Cause'), longText('cause', call.cause)),
      callFacts(call, present),
      callText('Prompt', call.prompt),
      feed.served && answerForm(feed, run, call),
      (call.state === 'done' || call.state === 'reused') && callText('Answer', readable(call.answer)),
      call.options &&
        Object.keys(call.options).length > 0 &&
        h('details', {}, h('summary', {}, 'Options'), longText('options', readable(call.options))),
      call.attempts.length > 0 &&
        h('section', { 'aria-label': 'Attempts' }, h('h3', {}, 'Attempts'), call.attempts.map(attemptView)),
      canRedo &&
        h(
          'div.buttons',
          {},
          button('Run again…', () => openResume(feed, me, { redo: row })),
        ),
    ]),
  )
}

/** @param {string} title @param {string} text */
const callText = (title, text) => h('section', { 'aria-label': title }, h('h3', {}, title), longText(title, text))

/**
 * @param {CallDetails} call
 * @param {number} present
 */
function callFacts(call, present) {
  const { usage, origin, worktree, session } = call
  const queued = call.started_at === null ? 0 : call.started_at - call.issued_at
  return facts([
    ['Call', [String(call.seq), call.phase !== null && ` in ${call.phase}`]],
    ['Model', call.model],
    ['Session', session && [h('code', {}, session), call.continued && ', continued']],
    [
      'Took',
      call.tries > 0 &&
        !origin && [
          duration(workedFor(call, present)),
          queued >= 100 && hint(` after ${duration(queued)} in the queue`),
        ],
    ],
    [
      'Tokens',
      tokensOf(usage) > 0 && [
        inAndOut(usage),
        Boolean(usage.cached_tokens) && hint(` (${whole(usage.cached_tokens ?? 0)} cached)`),
      ],
    ],
    ['Tool calls', usage.tool_calls ? whole(usage.tool_calls) : null],
    ['Paid for in', origin && runLink(origin.run, origin.seq)],
    ['Worktree', worktree && `${worktree.path}, on ${worktree.branch}`],
    ['Key', h('code', { title: call.key }, call.key.slice(0, 16))],
  ])
}

/**
 * A report holds one run, so there it is only a name.
 * @param {string} run
 * @param {number} [call]
 */
export function runLink(run, call) {
  return document.getElementById('report')
    ? h('code', {}, run)
    : h('a', { href: linkTo({ run, call }) }, h('code', {}, run))
}

/**
 * @param {Attempt} attempt
 * @param {number} index
 * @param {Attempt[]} all
 */
function attemptView({ started_at, ended_at, fault, usage, model, messages }, index, all) {
  const [shown, more] = capped(`attempt ${index}`, messages.length, 60)
  const notes = [
    timeOfDay(started_at),
    ended_at !== null && duration(ended_at - started_at),
    usage && inAndOut(usage),
    model,
  ]
  return h(
    'details.attempt',
    { open: index === all.length - 1 },
    h(
      'summary',
      {},
      h('b', {}, `${index + 1}. ${fault ? words(fault.kind) : ended_at === null ? 'no answer yet' : 'answered'}`),
      hint(notes.filter(Boolean).join(' · ')),
    ),
    h(
      'ol',
      { 'aria-label': 'Transcript' },
      messages.slice(0, shown).map((message, place) => messageView(message, `${index} ${place}`)),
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
  const folded = (summary, text, name) =>
    h(
      'details',
      {},
      h('summary', {}, h('b', {}, summary), hint(text.slice(0, 200).replace(/\s+/g, ' '))),
      longText(name, text),
    )
  if (assistant) {
    const uses = assistant.tool_calls?.map((use, place) =>
      folded(use.name, readable(use.arguments), `${name} ${place}`),
    )
    return h('li.assistant', {}, hint(assistant.model), assistant.text && longText(name, assistant.text), uses)
  }
  if (tool)
    return h('li', { class: tool.failed && 'failed' }, folded(tool.failed ? 'Error' : 'Output', tool.output, name))
  if (user) return h('li', {}, folded('User', user.text, name))
  return (
    external?.id &&
    h('li', {}, hint(`${external.backend} keeps the transcript, as session `), h('code', {}, external.id))
  )
}
