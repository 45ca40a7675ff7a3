// Shows a call's attempts, each with its messages.

import { h } from './dom.js'
import { formatDuration, formatTime, formatUsage, formatValue, humanize } from './format.js'
import { hint, longText, showMoreLimit } from './widgets.js'

/**
 * @param {Details} run
 * @param {CallDetails} call
 */
export function attemptsView(run, call) {
  if (call.attempts.length === 0) return null
  const requests = call.attempts.flatMap(({ messages }) => messages.flatMap((it) => it.assistant?.tool_calls ?? []))
  const toolCalls = new Map(requests.map((request) => [request.id, request]))
  const command = h('code', {}, `wfx status ${run.run_id} --call ${call.seq} --json`)
  return h(
    'section',
    { 'aria-label': 'Attempts' },
    h('h3', {}, 'Attempts'),
    call.attempts.map((attempt, index) => attemptView(attempt, index, index === call.attempts.length - 1, toolCalls)),
    call.transcript_omitted &&
      h('p.hint', {}, 'This report leaves out the transcript of this call. To read it, run ', command, '.'),
  )
}

/**
 * @param {Attempt} attempt
 * @param {number} index
 * @param {boolean} isLast
 * @param {Map<string, ToolCall>} toolCalls  What the agent has asked for, by id.
 */
function attemptView(
  { started_at, ended_at, fault, usage, model, earlier_models = [], messages: all },
  index,
  isLast,
  toolCalls,
) {
  // A CLI's session is recorded again after each of its steps.
  const firstSession = all.find((message) => message.external?.id)
  const messages = all.filter((message) => !message.external || message === firstSession)
  // The newest messages are the ones that are shown, so that a live call is followed.
  const [shown, more] = showMoreLimit(`attempt ${index}`, messages.length, 60)
  const first = Math.max(0, messages.length - shown)
  const notes = [formatTime(started_at)]
  if (ended_at !== null) notes.push(formatDuration(ended_at - started_at))
  if (usage) notes.push(formatUsage(usage))
  if (model) notes.push([...earlier_models.map((earlier) => earlier.model), model].join(', then '))
  let outcome = 'answered'
  if (fault) outcome = humanize(fault.kind)
  else if (ended_at === null) outcome = 'no answer yet'
  const items = messages
    .slice(first)
    .map((message, offset) => messageView(message, `${index} ${first + offset}`, toolCalls))
  return h(
    'details.attempt',
    { open: isLast },
    h('summary', {}, h('b', {}, `${index + 1}. ${outcome}`), hint(notes.join(' · '))),
    more,
    messages.length > 0 && h('ol', { 'aria-label': 'Transcript' }, items),
    fault &&
      h(
        'div.callout.failed',
        {},
        longText(`fault ${index}`, fault.message),
        fault.raw && [h('h3', {}, 'It answered'), longText(`raw ${index}`, fault.raw)],
      ),
  )
}

/**
 * @param {Message} message
 * @param {string} key
 * @param {Map<string, ToolCall>} toolCalls
 */
function messageView({ user, assistant, tool, external }, key, toolCalls) {
  /** @param {string} summary @param {string} text @param {string} name @param {string} [gist] */
  const collapsible = (summary, text, name, gist = text) =>
    h(
      'details',
      {},
      h('summary', {}, h('b', {}, summary), hint(gist.slice(0, 200).replace(/\s+/g, ' '))),
      longText(name, text),
    )
  if (assistant) {
    const requests = assistant.tool_calls?.map((request, position) =>
      collapsible(request.name, formatValue(request.arguments), `${key} ${position}`),
    )
    return h('li.assistant', { key }, hint(assistant.model), assistant.text && longText(key, assistant.text), requests)
  }
  if (tool) {
    const request = toolCalls.get(tool.call_id)
    const subject = Object.values(request?.arguments ?? {}).find((value) => typeof value === 'string')
    const summary = `${tool.failed ? 'Error' : 'Output'}${request ? ` of ${request.name}` : ''}`
    const gist = subject ? `${subject.slice(0, 60)}: ${tool.output.slice(0, 200)}` : tool.output
    return h('li', { key, class: tool.failed && 'failed' }, collapsible(summary, tool.output, key, gist))
  }
  if (user) return h('li', { key }, collapsible('User', user.text, key))
  if (external?.id) {
    return h('li', { key }, hint(`${external.backend} keeps the transcript, as session `), h('code', {}, external.id))
  }
  return null
}
