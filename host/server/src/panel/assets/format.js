// Numbers, times and states in words.

const COMPACT = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 1 })
const WHOLE = new Intl.NumberFormat('en')

/** @type {Record<CallState | Status, Tone>} */
export const TONES = {
  done: 'done',
  completed: 'done',
  reused: 'reused',
  failed: 'failed',
  rejected: 'failed',
  waiting: 'waiting',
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
export const words = (name) => name.replaceAll('_', ' ')
/** @param {number} number */
export const whole = (number) => WHOLE.format(number)
/** @param {number} number */
export const compact = (number) => COMPACT.format(number).replace('K', 'k')
/** @param {number} number @param {string} noun */
export const count = (number, noun) => `${whole(number)} ${noun}${number === 1 ? '' : 's'}`
/** @param {Usage} usage */
export const tokensOf = (usage) => usage.input_tokens + usage.output_tokens
/** @param {Usage} usage */
export const inAndOut = (usage) => `${whole(usage.input_tokens)} in, ${whole(usage.output_tokens)} out`
/** @param {unknown} value */
export const readable = (value) => (typeof value === 'string' ? value : (JSON.stringify(value, null, 2) ?? ''))
/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error))
/** @param {number} at */
export const dateAndTime = (at) => new Date(at).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'short' })
/** @param {number} at */
export const timeOfDay = (at) => new Date(at).toTimeString().slice(0, 8)
/** @param {Status} status */
export const isFinished = (status) => ['completed', 'degraded', 'failed'].includes(status)

/** @param {number} ms */
export function duration(ms) {
  const [seconds, minutes, hours] = [1000, 60_000, 3_600_000].map((unit) => Math.floor(ms / unit))
  if (seconds < 1) return `${Math.max(0, Math.round(ms))}ms`
  if (seconds < 10) return `${(Math.floor(ms / 100) / 10).toFixed(1)}s`
  if (minutes < 1) return `${seconds}s`
  if (hours < 1) return `${minutes}m ${seconds % 60}s`
  return hours < 48 ? `${hours}h ${minutes % 60}m` : `${Math.floor(hours / 24)}d ${hours % 24}h`
}

/**
 * The time up to which a run is known.
 * @param {Summary} run
 * @param {boolean} served
 */
export const presentOf = (run, served) => Math.max(run.updated_at, served && run.status === 'running' ? Date.now() : 0)

/**
 * When a call was at work. An attempt whose process died has no known end.
 * @param {CallRow} call
 * @param {number} present
 * @returns {[number, number][]}
 */
export const spansOf = (call, present) =>
  call.spans.map(([from, to]) => [from, Math.max(from, to ?? (call.state === 'running' ? present : from))])

/** @param {CallRow} call @param {number} present */
export const workedFor = (call, present) => spansOf(call, present).reduce((sum, [from, to]) => sum + to - from, 0)

/** @param {CallRow} call @param {number} present */
export const timeOrState = (call, present) =>
  call.state === 'done' || call.state === 'running' ? duration(workedFor(call, present)) : words(call.state)

/**
 * Like `JSON.parse`, but a number too long for a double keeps its digits when it is written out.
 * @param {string} text
 * @returns {any}
 */
export function parseJson(text) {
  const { rawJSON } = /** @type {{ rawJSON?: (text: string) => unknown }} */ (JSON)
  if (!rawJSON || !/[:,[]\s*-?\d{16}/.test(text)) return JSON.parse(text)
  /** @type {(key: string, value: unknown, context?: { source: string }) => unknown} */
  const exact = (_, value, context) =>
    typeof value === 'number' && context && context.source.length > 15
      ? Object.assign(new Number(value), { toJSON: () => rawJSON(context.source) })
      : value
  return JSON.parse(text, exact)
}
