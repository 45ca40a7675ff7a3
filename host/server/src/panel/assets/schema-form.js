// Makes a form from a JSON Schema, and JSON from that form. What has no simpler field is typed as JSON.
//
// The server checks the whole schema. The fields only keep the usual mistakes from being made.

import { RejectedRequest } from './api.js'
import { h } from './dom.js'
import { checkField, field, formText, select } from './fields.js'
import { errorMessage, formatValue } from './format.js'
import { hint } from './widgets.js'

/**
 * One value in a form.
 * @typedef {object} Slot
 * @property {Schema} schema
 * @property {string} name  The name of its field.
 * @property {string} label
 * @property {boolean} isRequired
 * @property {any} [initial]  What the field holds at first.
 */

/** The values that a schema allows, if it lists them. @param {Schema | undefined} schema */
function choicesOf(schema) {
  if (Array.isArray(schema?.enum)) return schema.enum
  if (schema?.const !== undefined) return [schema.const]
  return schema?.type === 'boolean' ? [true, false] : undefined
}

/** @param {Schema} schema */
function kindOf(schema) {
  if (choicesOf(schema)) return 'choice'
  const { type, properties, required = [], items } = schema
  if (type === 'string' || type === 'number' || type === 'integer') return type
  if (type === 'array' && choicesOf(items)) return 'choices'
  if (type === 'array' && items?.type === 'string') return 'lines'
  const names = Object.keys(properties ?? {})
  const listsAll = names.length > 0 && required.every((name) => names.includes(name))
  return (type ?? 'object') === 'object' && listsAll ? 'object' : 'json'
}

/** Whether a form for this schema is any more than a box for JSON. @param {Schema | undefined} schema */
export const hasFields = (schema) => Boolean(schema) && kindOf(schema ?? {}) !== 'json'

/**
 * The properties of an object, each with its key.
 * @param {Slot} object
 * @returns {[string, Slot][]}
 */
function membersOf({ schema, name, isRequired, initial }) {
  return Object.entries(schema.properties ?? {}).map(([key, given], index) => {
    // A schema can be just `true`.
    const member = typeof given === 'object' && given !== null ? given : {}
    const isNeeded = isRequired && Boolean(schema.required?.includes(key)) && member.default === undefined
    const label = typeof member.title === 'string' ? member.title : key
    return [key, { schema: member, name: `${name}.${index}`, label, isRequired: isNeeded, initial: initial?.[key] }]
  })
}

/** @param {unknown} choice */
const choiceText = (choice) => (typeof choice === 'boolean' ? (choice ? 'Yes' : 'No') : formatValue(choice))

/**
 * @param {Slot} slot
 * @returns {Child}
 */
export function schemaFields(slot) {
  const { schema, name, label, isRequired, initial } = slot
  const about = typeof schema.description === 'string' ? schema.description : ''
  const fallback = schema.default === undefined ? '' : `Default: ${choiceText(schema.default).replace(/\s+/g, ' ')}`
  const props = { name, required: isRequired, placeholder: fallback || (!isRequired && 'Optional') }
  const kind = kindOf(schema)
  switch (kind) {
    case 'object': {
      const members = membersOf(slot).map(([, member]) => schemaFields(member))
      return h('fieldset', {}, h('legend', {}, label), about && hint(about), members)
    }
    case 'choice': {
      /** @type {[string, string][]} */
      const options = (choicesOf(schema) ?? []).map((choice) => [JSON.stringify(choice), choiceText(choice)])
      const blank = fallback || (isRequired ? 'Choose…' : 'Not given')
      return field(
        label,
        select({ name, required: isRequired }, [['', blank], ...options], JSON.stringify(initial)),
        about,
      )
    }
    case 'choices': {
      const boxes = (choicesOf(schema.items) ?? []).map((choice) =>
        checkField(choiceText(choice), name, initial?.includes?.(choice), JSON.stringify(choice)),
      )
      return h('fieldset', {}, h('legend', {}, label), hint([about, fallback].join(' ').trim()), boxes)
    }
    case 'number':
    case 'integer': {
      const limits = { min: schema.minimum, max: schema.maximum, step: kind === 'integer' ? 1 : 'any' }
      return field(label, h('input', { ...props, ...limits, type: 'number', value: initial }), about)
    }
    case 'string':
      return field(label, h('textarea', { ...props, rows: 1 }, formatValue(initial)), about)
    case 'lines': {
      const lines = Array.isArray(initial) ? initial.join('\n') : ''
      return field(
        label,
        h('textarea', { ...props, required: false, rows: 2 }, lines),
        `${about} One on each line.`.trim(),
      )
    }
    default: {
      const json = JSON.stringify(initial, null, 2) ?? ''
      return field(
        label,
        h('textarea.json', { ...props, rows: 3, spellcheck: 'false' }, json),
        `${about} As JSON.`.trim(),
      )
    }
  }
}

/**
 * The JSON of what has been filled in, or undefined if nothing has. It is built as text, so that long numbers stay exact.
 * @param {Slot} slot
 * @param {FormData} form
 * @returns {string | undefined}
 */
export function readSchemaFields(slot, form) {
  const { schema, name, label, isRequired } = slot
  const text = formText(form, name)
  /** @param {string} open @param {string[]} parts @param {string} close */
  const enclosed = (open, parts, close) => (parts.length > 0 || isRequired ? open + parts.join(',') + close : undefined)
  switch (kindOf(schema)) {
    case 'object': {
      const members = []
      for (const [key, member] of membersOf(slot)) {
        const json = readSchemaFields(member, form)
        if (json !== undefined) members.push(`${JSON.stringify(key)}:${json}`)
      }
      return enclosed('{', members, '}')
    }
    case 'choices':
      return enclosed('[', form.getAll(name).map(String), ']')
    case 'lines': {
      const lines = (text ?? '').split(/\r?\n/).map((line) => line.trim())
      return enclosed(
        '[',
        lines.filter(Boolean).map((line) => JSON.stringify(line)),
        ']',
      )
    }
    case 'string':
      return text && JSON.stringify(text)
    case 'number':
    case 'integer':
      // A field takes `.5` and `007`, and JSON does not.
      return text && (/^-?[1-9]\d*$/.test(text) ? text : JSON.stringify(Number(text)))
    default:
      return text && checkedJson(label, text)
  }
}

/** @param {string} label @param {string} text */
function checkedJson(label, text) {
  try {
    JSON.parse(text)
  } catch (error) {
    throw new RejectedRequest(`${label} must be JSON, so plain text goes in double quotes. ${errorMessage(error)}`)
  }
  return text
}
