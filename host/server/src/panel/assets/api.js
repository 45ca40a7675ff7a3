// Requests to the server, with this tab's token.

import { redraw } from './dom.js'
import { messageOf, parseJson } from './format.js'

/** The server sends something at least every 15 seconds, even on a stream with no news. */
const LONGEST_SILENCE = 40_000
const acted = new EventTarget()

/** The server said no, and would say so again. */
export class Refusal extends Error {}

export const session = { wasRefused: false, token: '' }

/** Takes the token out of the address, where it would be bookmarked and passed on, or else recalls this tab's. */
export function recallToken() {
  const given = new URLSearchParams(location.hash.slice(1)).get('token')
  if (given) history.replaceState(null, '', '#')
  setToken(given ?? sessionStorage.getItem('token') ?? '')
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
  if (response.status === 401 && token === session.token) {
    session.wasRefused = true
    setToken('')
  }
  const problem = await response.json().catch(() => ({}))
  const mayPass = response.status >= 500 || response.status === 429
  throw new (mayPass ? Error : Refusal)(problem.error ?? `The server answered ${response.status}.`)
}

/** @param {string} path */
export async function get(path) {
  return parseJson(await (await request(path, { signal: AbortSignal.timeout(LONGEST_SILENCE) })).text())
}

/**
 * @param {string} path
 * @param {object} [fields]
 * @param {string} [args]  JSON, which goes as it was typed, since its spelling ends up in prompts.
 */
export async function post(path, fields = {}, args) {
  const members = [JSON.stringify(fields).slice(1, -1), args && `"args":${args}`].filter(Boolean)
  const init = { method: 'POST', headers: { 'content-type': 'application/json' }, body: `{${members.join()}}` }
  return parseJson(await (await request(path, init)).text())
}

/** A `post` that changes a run. @type {typeof post} */
export const act = (...given) => post(...given).finally(() => acted.dispatchEvent(new Event('acted')))

/**
 * Waits between two looks at the server, but not past an action.
 * @param {number} ms
 * @returns {Promise<void>}
 */
export function pause(ms) {
  return new Promise((resolve) => {
    const end = () => {
      acted.removeEventListener('acted', end)
      resolve()
    }
    acted.addEventListener('acted', end)
    setTimeout(end, ms)
  })
}

/**
 * Reads a run's records until it rests. `EventSource` cannot send a token.
 * @param {string} id
 * @param {number} after  The last line that has been read.
 * @param {AbortSignal} signal
 * @param {(entry: Entry, line: number) => void} receive
 */
export async function readEvents(id, after, signal, receive) {
  const silence = new AbortController()
  const watch = () => setTimeout(() => silence.abort(), LONGEST_SILENCE)
  let timer = watch()
  const init = { headers: { 'last-event-id': String(after) }, signal: AbortSignal.any([signal, silence.signal]) }
  const reader = (await request(`runs/${id}/events`, init)).body?.pipeThrough(new TextDecoderStream()).getReader()
  for (let rest = ''; ;) {
    const chunk = await reader?.read().catch(() => undefined)
    clearTimeout(timer)
    if (!chunk || chunk.done) throw new Error('The server stopped sending.')
    timer = watch()
    const events = (rest + chunk.value).split('\n\n')
    rest = events.pop() ?? ''
    for (const event of events) {
      const fields = new Map(
        event.split('\n').map((line) => [line.split(':', 1)[0], line.slice(line.indexOf(':') + 1).trim()]),
      )
      if (fields.get('event') === 'summary') return clearTimeout(timer)
      if (fields.has('id')) receive(JSON.parse(fields.get('data') ?? ''), Number(fields.get('id')))
    }
  }
}

/**
 * Something that a view asks for whenever it is drawn. It is fetched when its version changes, one request at a time.
 * @template T
 * @param {() => Promise<T>} load
 * @returns {(version?: unknown) => Fetched<T>}
 */
export function resource(load) {
  /** @type {Fetched<T>} */
  let known = {}
  /** @type {unknown} */
  let held = Symbol()
  let isBusy = false
  const renew = async () => {
    const began = performance.now()
    known = await load().then(
      (value) => ({ value }),
      (error) => {
        if (!(error instanceof Refusal)) held = Symbol()
        return { error: messageOf(error) }
      },
    )
    redraw()
    await pause(known.error ? 1000 : performance.now() - began)
    isBusy = false
    redraw()
  }
  return (version) => {
    if (version !== held && !isBusy) {
      ;[held, isBusy] = [version, true]
      renew()
    }
    return known
  }
}
