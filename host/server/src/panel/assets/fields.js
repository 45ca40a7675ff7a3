// Labelled fields for forms.

import { h } from './dom.js'
import { hint } from './widgets.js'

/**
 * @param {string} label
 * @param {VNode} control
 * @param {string} [note]
 */
export const field = (label, control, note) => h('div.field', {}, h('label', {}, label, control), note && hint(note))

/** @param {string} label @param {string} name @param {boolean} [checked] @param {string} [value] */
export const checkField = (label, name, checked, value) =>
  h('label.check', {}, h('input', { type: 'checkbox', name, checked, value }), label)

/**
 * @param {Props} props
 * @param {[value: string, text: string][]} options
 * @param {string} [selected]
 */
export function select(props, options, selected) {
  const option = (/** @type {string[]} */ [value, text]) =>
    h('option', { key: value, value, selected: value === selected }, text)
  return h('select', props, options.map(option))
}

/**
 * Returns a field's trimmed text, or undefined if it is blank.
 * @param {FormData} form
 * @param {string} name
 */
export const formText = (form, name) => String(form.get(name) ?? '').trim() || undefined
