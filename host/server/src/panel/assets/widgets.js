// The small parts that the views share.

import { h, redraw } from './dom.js'
import { TONES, whole, words } from './format.js'

const RING = 'M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5'

/** Each tone has a shape as well as a colour. @type {Record<Tone, string>} */
const SHAPES = {
  done: `${RING}M5.3 8.2l1.9 1.9 3.5-4`,
  reused: 'M2.2 8a5.8 5.8 0 1 0 2-4.4L2.5 5.2M2.3 2.2v3.2h3.2',
  failed: `${RING}M5.8 5.8l4.4 4.4M10.2 5.8l-4.4 4.4`,
  waiting: `${RING}M8 4.8v3.7M8 11v.1`,
  running: 'M8 1.75A6.25 6.25 0 1 1 1.75 8',
  queued: RING,
  ended: `${RING}M5.5 8h5`,
}

/** @param {CallState | Status} state */
export function icon(state) {
  const props = { class: TONES[state], viewBox: '0 0 16 16', role: 'img', 'aria-label': words(state) }
  return h('svg.icon', props, h('path', { d: SHAPES[TONES[state]] }))
}

/** @param {CallState | Status} state */
export function badge(state) {
  return h('span.badge', { class: TONES[state] }, h('span', { 'aria-hidden': 'true' }, icon(state)), words(state))
}

/**
 * @param {string} label
 * @param {() => void} click
 * @param {Props} [props]
 */
export function button(label, click, props) {
  return h('button', { type: 'button', key: label, on: { click }, ...props }, label)
}

/**
 * @param {string} title
 * @param {Child} aside
 * @param {Child[]} content
 */
export function card(title, aside, ...content) {
  return h('section.card', { 'aria-label': title }, h('header', {}, h('h2', {}, title), aside), content)
}

/** @param {string} text */
export const hint = (text) => h('span.hint', {}, text)
/** @param {string} text */
export const empty = (text) => h('p.empty', {}, text)
/** @param {string} [message] */
export const problem = (message) => message && h('div.callout.failed', { role: 'alert' }, longText('problem', message))

/**
 * @template T
 * @param {Fetched<T>} fetched
 * @param {(value: T) => Child} view
 */
export const whenFetched = ({ value, error }, view) => (value ? view(value) : problem(error) || empty('Loading…'))

/** @param {[string, Child][]} pairs  Those with no value are left out. */
export function facts(pairs) {
  return h(
    'dl.facts',
    {},
    pairs.map(([name, value]) => value && [h('dt', {}, name), h('dd', {}, value)]),
  )
}

/**
 * Calls by tone, in the order that a bar shows them.
 * @param {{ state: CallState }[]} calls
 */
export function countTones(calls) {
  const counts = { done: 0, reused: 0, failed: 0, waiting: 0, running: 0, ended: 0, queued: 0 }
  for (const call of calls) counts[TONES[call.state]]++
  return counts
}

/** @param {Record<string, number>} counts */
export function toneBar(counts) {
  const parts = Object.entries(counts).map(([tone, flex]) => flex > 0 && h('i', { class: tone, style: { flex } }))
  return h('div.tones', { 'aria-hidden': 'true' }, parts)
}

/** How much of each long thing has been asked for. @type {Map<string, number>} */
const extents = new Map()

export const forgetExtents = () => extents.clear()

/**
 * How many of `total` things to draw, and the button for more.
 * @param {string} name
 * @param {number} total
 * @param {number} first
 * @returns {[number, Child]}
 */
export function capped(name, total, first) {
  const shown = extents.get(name) ?? first
  const more = () => {
    extents.set(name, shown * 4)
    redraw()
  }
  const label = `Show more (${whole(total - shown)} left)`
  return [shown, total > shown && button(label, more, { class: 'more', key: 'more' })]
}

/**
 * @param {string} name
 * @param {string} text
 */
export function longText(name, text) {
  const [shown, more] = capped(name, text.length, 20_000)
  return [h('pre', {}, text.slice(0, shown)), more]
}

/**
 * @param {string} file
 * @param {string} text
 */
export function saveButton(file, text) {
  return button('Download', () => {
    const href = URL.createObjectURL(new Blob([text], { type: 'application/octet-stream' }))
    Object.assign(document.createElement('a'), { href, download: file }).click()
    URL.revokeObjectURL(href)
  })
}
