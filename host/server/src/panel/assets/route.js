// Keeps the current run, tab and call, and the list's filters, in the URL's fragment. So links, reloading and the back
// button work.

import { redraw } from './dom.js'

export const STATUSES = ['running', 'suspended', 'stopped', 'interrupted', 'completed', 'degraded', 'failed']
export const TABS = ['overview', 'timeline', 'cost', 'changes', 'script', 'definition', 'result', 'audit']

/** @param {string} text */
const isRunId = (text) => /^[0-9a-z]{26}$/.test(text)

/**
 * Each part of an address, with what it must be and the test of that. A run's id becomes part of a request's path.
 * @type {Map<string, [string, (text: string) => boolean]>}
 */
const PARTS = new Map([
  ['run', ['the id of a run, which has 26 letters and digits', isRunId]],
  ['before', ['the id of a run, which has 26 letters and digits', isRunId]],
  ['tab', ['the name of a tab', (text) => TABS.includes(text)]],
  ['call', ['the number of a call', (text) => /^\d+$/.test(text)]],
  ['node', ['the id of a node', () => true]],
  ['q', ['a text', () => true]],
  ['status', ['the status of a run', (text) => STATUSES.includes(text)]],
])

const addressParts = () => [...new URLSearchParams(location.hash.slice(1))]

/** The parts of the address that are valid. */
export function currentRoute() {
  const { call, ...rest } = Object.fromEntries(addressParts().filter(([name, text]) => PARTS.get(name)?.[1](text)))
  return /** @type {Route} */ ({ ...rest, call: call === undefined ? undefined : Number(call) })
}

/** Says what is wrong with the address, if anything is. */
export function addressProblem() {
  for (const [name, text] of addressParts()) {
    const part = PARTS.get(name)
    if (!part) return `The address has a part named “${name}”, which this page does not know.`
    const [expected, isValid] = part
    if (!isValid(text)) return `“${text}” in the address is not ${expected}.`
  }
  return undefined
}

/** @param {Route} route */
export function linkTo(route) {
  const fields = Object.entries(route).filter(([, value]) => value !== undefined && value !== '')
  return `#${new URLSearchParams(fields)}`
}

/** @param {Route} route */
export function navigate(route) {
  location.hash = linkTo(route)
}

/**
 * Changes the address without adding a step for the back button.
 * @param {Route} route
 */
export function replaceRoute(route) {
  history.replaceState(null, '', linkTo(route))
  redraw()
}

/**
 * The attributes of a link that opens a call beside the current tab.
 * @param {number} seq
 * @returns {Props}
 */
export function callLinkProps(seq) {
  const route = currentRoute()
  return { href: linkTo({ ...route, call: seq, node: undefined }), 'aria-current': route.call === seq && 'true' }
}

/**
 * The same for a node of a graph, which may have made no call.
 * @param {NodeRow} node
 * @returns {Props}
 */
export function nodeLinkProps({ id, seq }) {
  if (seq !== null) return callLinkProps(seq)
  const route = currentRoute()
  return { href: linkTo({ ...route, call: undefined, node: id }), 'aria-current': route.node === id && 'true' }
}
