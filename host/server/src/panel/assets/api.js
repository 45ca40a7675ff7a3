// Sends requests to the server with this tab's token, and caches their results for the views.

import { redraw } from './dom.js'
import { errorMessage, parseJson } from './format.js'
import { ownWords } from './wording.js'

/** The server sends something at least every 15 seconds, even on an idle stream, so this much silence is a failure. */
const IDLE_TIMEOUT_MS = 40_000
export const RETRY_DELAY_MS = 1000

/** Fires `finished` after each request that changes a run. */
const actions = new EventTarget()

/** The server rejected the request, and sending it again would not help. */
export class RejectedRequest extends Error {}

/** `rejection` is the server's code for why it refused the last token. */
export const session = { rejection: '', token: '' }

/**
 * Uses the token in the URL if there is one, and otherwise the one that this tab stored. The token is removed from the
 * URL so that it is not bookmarked or shared.
 */
export function restoreToken() {
  const fromUrl = new URLSearchParams(location.hash.slice(1)).get('token')
  if (fromUrl) history.replaceState(null, '', '#')
  setToken(fromUrl ?? sessionStorage.getItem('token') ?? '')
}

/** @param {string} token */
export function setToken(token) {
  session.token = token.trim()
  sessionStorage.setItem('token', session.token)
  redraw()
}

/**
 * @param {string} path
 * @param {RequestInit} init
 */
async function request(path, init) {
  const { token } = session
  const headers = { ...init.headers, authorization: `Bearer ${encodeURIComponent(token)}` }
  const response = await fetch(`v1/${path}`, { ...init, headers }).catch(() => {
    throw new Error('The server cannot be reached.')
  })
  if (response.ok) return response
  const body = await response.json().catch(() => ({}))
  if (response.status === 401 && token === session.token) {
    session.rejection = body.code ?? 'token_unknown'
    setToken('')
  }
  const message = body.error ? ownWords(body.error) : `The server answered ${response.status}.`
  const isTemporary = response.status >= 500 || response.status === 429
  if (isTemporary) throw new Error(message)
  throw new RejectedRequest(message)
}

/** @param {string} path */
export async function getText(path) {
  const response = await request(path, { signal: AbortSignal.timeout(IDLE_TIMEOUT_MS) })
  return response.text()
}

/** @param {string} path */
export const get = async (path) => parseJson(await getText(path))

/**
 * The JSON of a request to start or resume a run.
 * @param {object} fields
 * @param {string} [args]  JSON text. It is sent exactly as typed, because its spelling can end up in prompts.
 */
export function bodyWithArgs(fields, args) {
  const members = [JSON.stringify(fields).slice(1, -1), args && `"args":${args}`]
  return `{${members.filter(Boolean).join(',')}}`
}

/**
 * @param {string} path
 * @param {object | string} [body]  An object, or its JSON.
 * @param {Record<string, string>} [headers]
 */
export async function post(path, body = {}, headers = {}) {
  const response = await request(path, {
    method: 'POST',
    headers: { 'content-type': 'application/json', ...headers },
    body: typeof body === 'string' ? body : JSON.stringify(body),
  })
  return parseJson(await response.text())
}

/**
 * Sends a request that changes a run, and then wakes every `sleep`, so that the change shows at once.
 * @type {typeof post}
 */
export const postAction = (path, body, headers) => post(path, body, headers).finally(wakeSleepers)

/** @param {string} id */
export const deleteRun = (id) => request(`runs/${id}`, { method: 'DELETE' }).finally(wakeSleepers)

export function wakeSleepers() {
  actions.dispatchEvent(new Event('finished'))
}

/**
 * Waits between two polls of the server. It returns early on `wakeSleepers`.
 * @param {number} ms
 * @returns {Promise<void>}
 */
export function sleep(ms) {
  return new Promise((resolve) => {
    const wake = () => {
      actions.removeEventListener('finished', wake)
      resolve()
    }
    actions.addEventListener('finished', wake)
    setTimeout(wake, ms)
  })
}

/**
 * Streams a run's records until the run stops running. It uses `fetch` because `EventSource` cannot send a token.
 * @param {string} id
 * @param {number} lastLine  The last journal line that has already been read.
 * @param {AbortSignal} signal
 * @param {(entry: Entry, line?: number) => void} onEntry  A message of a transcript has no line.
 */
export async function readEvents(id, lastLine, signal, onEntry) {
  const idle = new AbortController()
  const startIdleTimer = () => setTimeout(() => idle.abort(), IDLE_TIMEOUT_MS)
  let idleTimer = startIdleTimer()
  try {
    const response = await request(`runs/${id}/events`, {
      headers: { 'last-event-id': String(lastLine) },
      signal: AbortSignal.any([signal, idle.signal]),
    })
    const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader()
    let incomplete = ''
    while (true) {
      const chunk = await reader?.read().catch(() => undefined)
      if (!chunk || chunk.done) throw new Error('The server stopped sending.')
      clearTimeout(idleTimer)
      idleTimer = startIdleTimer()

      const events = (incomplete + chunk.value).split('\n\n')
      incomplete = events.pop() ?? ''
      for (const event of events) {
        const fields = parseEvent(event)
        // The server ends every complete stream with the run's summary.
        if (fields.get('event') === 'summary') return
        const data = fields.get('data')
        if (data) onEntry(JSON.parse(data), fields.has('id') ? Number(fields.get('id')) : undefined)
      }
    }
  } finally {
    clearTimeout(idleTimer)
  }
}

/**
 * Splits one server-sent event into its `name: value` fields.
 * @param {string} event
 */
function parseEvent(event) {
  /** @type {Map<string, string>} */
  const fields = new Map()
  for (const line of event.split('\n')) {
    const [name] = line.split(':', 1)
    fields.set(name, line.slice(name.length + 1).trim())
  }
  return fields
}

/**
 * Wraps `load` in a function that a view can call on every render. That function returns the latest result at once, and
 * loads again in the background when the version passed to it changes. Only one request is in flight at a time.
 * @template T
 * @param {(version: string) => Promise<T>} load
 * @returns {(version?: string) => Fetched<T>}
 */
export function resource(load) {
  /** @type {Fetched<T>} */
  let latest = {}
  /** @type {string | undefined} */
  let loadedVersion
  let isBusy = false

  /** @param {string} version */
  const reload = async (version) => {
    isBusy = true
    loadedVersion = version
    const startedAt = performance.now()
    try {
      latest = { version, value: await load(version) }
    } catch (error) {
      latest = { version, error: errorMessage(error) }
      // Forgetting the version makes a later render try again.
      if (!(error instanceof RejectedRequest)) loadedVersion = undefined
    }
    redraw()
    // Waiting as long as the request took stops a version that changes quickly from keeping the server busy.
    await sleep(loadedVersion === undefined ? RETRY_DELAY_MS : performance.now() - startedAt)
    isBusy = false
    redraw()
  }

  return (version = '') => {
    if (version !== loadedVersion && !isBusy) reload(version)
    return latest
  }
}
