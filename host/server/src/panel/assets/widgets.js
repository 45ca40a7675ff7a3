// Small components that several views share.

import { h, isPrinting, redraw } from './dom.js'
import { TONES, formatInteger, humanize } from './format.js'

const RING = 'M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5'

/**
 * Each tone has its own shape, so that nobody has to tell states apart by colour alone.
 * @type {Record<Tone, string>}
 */
const ICON_PATHS = {
  done: `${RING}M5.3 8.2l1.9 1.9 3.5-4`,
  reused: 'M2.2 8a5.8 5.8 0 1 0 2-4.4L2.5 5.2M2.3 2.2v3.2h3.2',
  failed: `${RING}M5.8 5.8l4.4 4.4M10.2 5.8l-4.4 4.4`,
  rejected: `${RING}M3.6 12.4l8.8-8.8`,
  waiting: `${RING}M8 4.8v3.7M8 11v.1`,
  running: 'M8 1.75A6.25 6.25 0 1 1 1.75 8',
  queued: RING,
  ended: `${RING}M5.5 8h5`,
}

/** @param {CallState | Status} state */
export function icon(state) {
  const props = { class: TONES[state], viewBox: '0 0 16 16', role: 'img', 'aria-label': humanize(state) }
  return h('svg.icon', props, h('path', { d: ICON_PATHS[TONES[state]] }))
}

/** @param {CallState | Status} state */
export function badge(state) {
  return h('span.badge', { class: TONES[state] }, h('span', { 'aria-hidden': 'true' }, icon(state)), humanize(state))
}

/**
 * @param {string} label
 * @param {() => void} onClick
 * @param {Props} [props]
 */
export function button(label, onClick, props) {
  return h('button', { type: 'button', key: label, on: { click: onClick }, ...props }, label)
}

/**
 * @param {string} title
 * @param {Child} aside  This goes in the header, opposite the title.
 * @param {Child[]} content
 */
export function card(title, aside, ...content) {
  return h('section.card', { 'aria-label': title }, h('header', {}, h('h2', {}, title), aside), content)
}

/** @param {string} text */
export const hint = (text) => h('span.hint', {}, text)
/** @param {string} text */
export const emptyMessage = (text) => h('p.empty', {}, text)

/**
 * A name on one line. If it does not fit it loses its middle, since long names often differ only in how they end.
 * @param {string} name
 */
export function shortName(name) {
  const characters = [...name]
  const part = characters.lastIndexOf('·')
  const ending = part > 0 && characters.length - part < 16 ? part : Math.max(0, characters.length - 8)
  const [start, end] = [characters.slice(0, ending), characters.slice(ending)].map((piece) => piece.join(''))
  if (characters.length <= 12) return h('span.name', {}, name)
  return h('span.name.shortened', {}, h('span', {}, start), h('span', {}, end))
}

/** @param {string} [message] */
export function errorCallout(message) {
  if (!message) return null
  return h('div.callout.failed', { role: 'alert' }, longText('error', message))
}

/**
 * Shows `view` once the value has arrived. Until then it shows the error, or that the value is loading.
 * @template T
 * @param {Fetched<T>} fetched
 * @param {(value: T) => Child} view
 */
export function whenFetched({ value, error }, view) {
  if (value) return view(value)
  if (error) return errorCallout(error)
  return emptyMessage('Loading…')
}

/**
 * A button that is either on or off.
 * @param {string} label
 * @param {boolean} isOn
 * @param {() => void} onClick
 * @param {Props} [props]
 */
export function chip(label, isOn, onClick, props) {
  const toggle = () => {
    onClick()
    redraw()
  }
  return button(label, toggle, { ...props, class: `chip ${props?.class ?? ''}`, 'aria-pressed': String(isOn) })
}

/** @param {[string, Child][]} pairs  Pairs with no value are left out. */
export function definitionList(pairs) {
  return h(
    'dl.definitions',
    {},
    pairs.map(([name, value]) => value && [h('dt', {}, name), h('dd', {}, value)]),
  )
}

/**
 * Counts the calls of each tone. The keys are in the order in which `toneBar` draws them.
 * @param {{ state: CallState }[]} calls
 */
export function countTones(calls) {
  const counts = { done: 0, reused: 0, failed: 0, rejected: 0, waiting: 0, running: 0, ended: 0, queued: 0 }
  for (const call of calls) counts[TONES[call.state]]++
  return counts
}

/** @param {Record<string, number>} counts */
export function toneBar(counts) {
  const parts = Object.entries(counts).map(([tone, flex]) => flex > 0 && h('i', { class: tone, style: { flex } }))
  return h('div.tone-bar', { 'aria-hidden': 'true' }, parts)
}

/**
 * The limits that the user has raised with "Show more", by the name of the list or text.
 * @type {Map<string, number>}
 */
const raisedLimits = new Map()

export const resetShowMore = () => raisedLimits.clear()

/**
 * Returns how many of `total` items to show, and a "Show more" button if that leaves some out.
 * @param {string} name  This identifies the list or text from one render to the next.
 * @param {number} total
 * @param {number} initialLimit
 * @returns {[number, Child]}
 */
export function showMoreLimit(name, total, initialLimit) {
  const limit = isPrinting ? total : (raisedLimits.get(name) ?? initialLimit)
  if (total <= limit) return [limit, null]
  const raise = () => {
    raisedLimits.set(name, limit * 4)
    redraw()
  }
  return [limit, button(`Show more (${formatInteger(total - limit)} left)`, raise, { class: 'more', key: 'more' })]
}

/**
 * Shows the start of a text, with a button for more if it is long.
 * @param {string} name  This identifies the text from one render to the next.
 * @param {string} text
 */
export function longText(name, text) {
  const [shown, more] = showMoreLimit(name, text.length, 20_000)
  return [h('pre', {}, text.slice(0, shown)), more]
}

/**
 * @param {string} file
 * @param {string} text
 */
export function downloadButton(file, text) {
  return button('Download', () => {
    const href = URL.createObjectURL(new Blob([text], { type: 'application/octet-stream' }))
    Object.assign(document.createElement('a'), { href, download: file }).click()
    URL.revokeObjectURL(href)
  })
}
