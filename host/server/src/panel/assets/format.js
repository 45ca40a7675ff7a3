// Formats numbers, times and states for display.

const COMPACT = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 1 })
const INTEGER = new Intl.NumberFormat('en')

/**
 * The tone of each state, which chooses its colour and its icon.
 * @type {Record<CallState | Status, Tone>}
 */
export const TONES = {
  done: 'done',
  completed: 'done',
  reused: 'reused',
  failed: 'failed',
  rejected: 'rejected',
  waiting: 'waiting',
  limited: 'waiting',
  needs_review: 'waiting',
  needs_grant: 'waiting',
  suspended: 'waiting',
  degraded: 'waiting',
  running: 'running',
  queued: 'queued',
  answered: 'queued',
  interrupted: 'ended',
  stopped: 'ended',
  cancelled: 'ended',
  blocked: 'ended',
  skipped: 'ended',
}

/** @param {string} name */
export const humanize = (name) => (name === 'limited' ? 'waiting for its provider' : name.replaceAll('_', ' '))
/** @param {number} number */
export const formatInteger = (number) => INTEGER.format(number)
/** @param {number} number */
export const formatCompact = (number) => COMPACT.format(number).replace('K', 'k')
/** @param {number} number @param {string} noun */
export const pluralize = (number, noun) => `${formatInteger(number)} ${noun}${number === 1 ? '' : 's'}`
/** @param {Usage} usage */
export const totalTokens = (usage) => usage.input_tokens + usage.output_tokens
/** @param {Usage} usage */
export const formatUsage = (usage) =>
  `${formatInteger(usage.input_tokens)} in, ${formatInteger(usage.output_tokens)} out`
/** Small amounts have more digits, so that none looks like nothing. @param {number | null} dollars */
export function formatDollars(dollars) {
  if (dollars === null) return 'unknown'
  if (dollars > 0 && dollars < 0.00005) return '<$0.0001'
  return `$${dollars.toFixed(dollars > 0 && dollars < 0.1 ? 4 : 2)}`
}
/** @param {{ low: number, high: number }} range */
export function formatRange({ low, high }) {
  return formatDollars(low) === formatDollars(high)
    ? formatDollars(low)
    : `${formatDollars(low)} to ${formatDollars(high)}`
}
/** @param {number} bytes */
export function formatBytes(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(1, bytes)) / 10))
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${['B', 'KiB', 'MiB', 'GiB'][power]}`
}
/**
 * The part of some calls' usage that this run paid for.
 * @param {{ usage: Usage, reused_usage?: Usage }} calls
 */
export function spentUsage({ usage, reused_usage }) {
  const spent = { ...usage }
  for (const [name, amount] of Object.entries(reused_usage ?? {})) {
    const field = /** @type {keyof Usage} */ (name)
    spent[field] = (spent[field] ?? 0) - amount
  }
  return spent
}
/**
 * Such as `$0.12, and $0.40 reused`.
 * @param {{ usage: Usage, reused_usage?: Usage }} calls
 */
export function formatSpending(calls) {
  const spent = formatCost(spentUsage(calls))
  return calls.reused_usage ? `${spent}, and ${formatCost(calls.reused_usage)} reused` : spent
}
/** @param {Usage} usage */
export function formatCost(usage) {
  const isKnown = (usage.priced_tokens ?? 0) >= totalTokens(usage) && !usage.unmetered_attempts
  return formatDollars(isKnown ? (usage.nanodollars ?? 0) / 1e9 : null)
}
/** @param {unknown} value */
export const formatValue = (value) => (typeof value === 'string' ? value : (JSON.stringify(value, null, 2) ?? ''))
/** @param {unknown} error */
export const errorMessage = (error) => (error instanceof Error ? error.message : String(error))
/** @param {number} at */
export const formatDateTime = (at) =>
  new Date(at).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'short' })
/** @param {number} at */
export const formatTime = (at) => new Date(at).toTimeString().slice(0, 8)
/**
 * A time that has yet to come, with how far off it is.
 * @param {number} at
 * @param {number} now
 */
export function formatUntil(at, now) {
  const isToday = new Date(at).toDateString() === new Date(now).toDateString()
  const time = isToday ? formatTime(at) : formatDateTime(at)
  return at > now ? `${time}, in ${formatDuration(Math.ceil((at - now) / 1000) * 1000)}` : time
}
/** @param {Status} status */
export const isFinished = (status) => ['completed', 'degraded', 'failed'].includes(status)

/** @param {number} ms */
export function formatDuration(ms) {
  const seconds = Math.floor(ms / 1000)
  const minutes = Math.floor(seconds / 60)
  const hours = Math.floor(minutes / 60)
  if (seconds < 1) return `${Math.max(0, Math.round(ms))}ms`
  if (seconds < 10) return `${(Math.floor(ms / 100) / 10).toFixed(1)}s`
  if (minutes < 1) return `${seconds}s`
  if (hours < 1) return `${minutes}m ${seconds % 60}s`
  if (hours < 48) return `${hours}h ${minutes % 60}m`
  return `${Math.floor(hours / 24)}d ${hours % 24}h`
}

/**
 * The time that counts as "now" for a run. It follows the clock only while the run is running and can still be updated.
 * @param {Summary} run
 * @param {boolean} isServed
 */
export function currentTime(run, isServed) {
  if (isServed && run.status === 'running') return Math.max(run.updated_at, Date.now())
  return run.updated_at
}

/**
 * How long a run has been at work, without its pauses.
 * @param {Summary} run
 * @param {number} now
 */
export const runTime = (run, now) => now - run.started_at - (run.paused_ms ?? 0)

/**
 * The start and end of each stretch in which a call was at work: its attempts, without their waits for the provider.
 * @param {CallRow} call
 * @param {number} now
 */
export function workSpans(call, now) {
  /** @type {[number, number][]} */
  const spans = []
  for (const [start, recordedEnd] of call.spans) {
    // If the attempt's process has died, its end is unknown.
    const end = Math.max(start, recordedEnd ?? (call.state === 'running' ? now : start))
    let from = start
    for (const wait of call.waits ?? []) {
      if (wait.from < start || wait.from >= end) continue
      spans.push([from, Math.max(from, wait.from)])
      from = Math.min(wait.to, end)
    }
    if (from === start || from < end) spans.push([from, end])
  }
  return spans
}

/**
 * How long a call has been at work, in milliseconds.
 * @param {CallRow} call
 * @param {number} now
 */
export function runningTime(call, now) {
  return workSpans(call, now).reduce((sum, [start, end]) => sum + end - start, 0)
}

/**
 * The time until which a running call waits for its provider, if it does.
 * @param {CallRow} call
 * @param {number} now
 */
export function limitedUntil(call, now) {
  const until = call.waits?.at(-1)?.to ?? 0
  return call.state === 'running' && until > now ? until : undefined
}

/**
 * The state to show for a call at this moment.
 * @param {CallRow} call
 * @param {number} now
 * @returns {CallState}
 */
export const stateNow = (call, now) => (limitedUntil(call, now) ? 'limited' : call.state)

/** @param {CallRow} call @param {number} now */
export function durationOrState(call, now) {
  const until = limitedUntil(call, now)
  if (until) return `waits ${formatDuration(until - now)}`
  const hasWorked = (call.state === 'done' || call.state === 'running') && call.spans.length > 0
  return hasWorked ? formatDuration(runningTime(call, now)) : humanize(call.state)
}

/**
 * Works like `JSON.parse`, but a number that is too long for a double keeps all its digits in `JSON.stringify`.
 * @param {string} text
 * @returns {any}
 */
export function parseJson(text) {
  const { rawJSON } = /** @type {{ rawJSON?: (text: string) => unknown }} */ (JSON)
  // A reviver makes parsing much slower, so it is used only when the text may have such a number.
  const mayHaveLongNumber = /[:,[]\s*-?\d{16}/.test(text)
  if (!rawJSON || !mayHaveLongNumber) return JSON.parse(text)

  /** @type {(key: string, value: unknown, context?: { source: string }) => unknown} */
  const keepDigits = (_, value, context) => {
    if (typeof value !== 'number' || !context || context.source.length <= 15) return value
    return Object.assign(new Number(value), { toJSON: () => rawJSON(context.source) })
  }
  return JSON.parse(text, keepDigits)
}
