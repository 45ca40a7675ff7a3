// The fields that the dialogs for starting and for resuming a run share, and the estimate that both show.

import { RejectedRequest, post, resource } from './api.js'
import { h, redraw } from './dom.js'
import { field, formText, select } from './fields.js'
import { formatRange, pluralize } from './format.js'
import { hint } from './widgets.js'

/** The server keeps these counts in 32 bits. */
const LARGEST_COUNT = 2 ** 32 - 1
const TYPING_DELAY_MS = 250

/** @param {string} label @param {string} name @param {Props} props */
export const countField = (label, name, props) =>
  field(label, h('input', { type: 'number', min: 1, max: LARGEST_COUNT, name, ...props }))

/**
 * @param {string} placeholder
 * @param {Needs} [values]  What the fields hold at first.
 */
export function capFields(placeholder, values = {}) {
  const cost = { type: 'number', min: 0.0001, max: 1e9, step: 'any', name: 'max_cost', placeholder }
  return h(
    'div.fields.three',
    {},
    field('Most dollars', h('input', { ...cost, value: values.max_cost })),
    countField('Most calls', 'max_calls', { placeholder, value: values.max_calls }),
    countField('Most output tokens', 'budget', {
      placeholder,
      value: values.budget,
      max: Number.MAX_SAFE_INTEGER,
    }),
  )
}

/** @param {string} label @param {boolean} required */
export const fileField = (label, required) =>
  field(label, h('input', { type: 'file', name: 'upload', accept: '.js,.mjs,.ts,.mts,.json', required }))

/**
 * A tenant picks from the models that it is allowed. The user of `wfx ui` can type any name.
 * @param {Caller | undefined} caller
 * @param {string} placeholder
 * @param {boolean} [required]
 */
export function modelField(caller, placeholder, required) {
  const props = { name: 'model', required }
  if (!caller?.tenant) return field('Model', h('input', { ...props, placeholder, spellcheck: 'false' }))
  /** @type {[string, string][]} */
  const models = caller.models.map((model) => [model, model])
  return field('Model', select(props, [['', placeholder], ...models]))
}

/**
 * Asks what to do about answers that a change to the workspace has put in doubt.
 * @param {string} question
 */
export function staleChoice(question) {
  /** @param {string} label @param {string} value */
  const option = (label, value) =>
    h('label.check', {}, h('input', { type: 'radio', name: 'stale', value, required: true }), label)
  return h(
    'fieldset.choice.callout.waiting',
    {},
    h('legend', {}, 'The workspace has changed'),
    h('p.hint.lines', {}, question),
    option('Run again all that is not known to hold', 'refresh'),
    option('Go on with the old answers', 'keep_stale'),
  )
}

/**
 * The fields of a request that the fields above give. A blank one is left undefined.
 * @param {FormData} form
 */
export async function readRunOptions(form) {
  /** @type {Record<string, unknown>} */
  const fields = { model: formText(form, 'model') }
  for (const name of ['concurrency', 'max_calls', 'budget', 'max_cost']) {
    fields[name] = Number(form.get(name)) || undefined
  }
  const stale = formText(form, 'stale')
  if (stale) fields[stale] = true
  const upload = form.get('upload')
  if (upload instanceof File && upload.name) {
    fields.file = upload.name
    fields.script = await readScript(upload)
  }
  return fields
}

/** @param {File} file */
async function readScript(file) {
  const bytes = await file.arrayBuffer().catch(() => {
    throw new RejectedRequest(`${file.name} has changed or moved since you picked it. Pick it again.`)
  })
  try {
    return new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(bytes)
  } catch {
    throw new RejectedRequest(`Cannot read ${file.name}: it is not UTF-8 text. Save it as UTF-8.`)
  }
}

/**
 * A `resource` for what a route answers to the form as it stands. `isCurrent` is false once the form has changed again.
 * @template T
 * @param {string} route
 * @param {import('./dialog.js').FormDialog} dialog
 * @param {(form: FormData) => Promise<string>} bodyOf
 * @returns {(runVersion?: string) => Fetched<T> & { isCurrent: boolean }}
 */
export function answerToForm(route, dialog, bodyOf) {
  const load = resource(async () => post(route, await bodyOf(dialog.data)))
  let formVersion = ''
  let stillFrom = 0
  /** @type {Fetched<T>} */
  let latest = {}
  return (runVersion = '') => {
    if (formVersion !== dialog.version) {
      // Each request runs the script, so none is sent for a form that is being typed in.
      stillFrom = formVersion ? performance.now() + TYPING_DELAY_MS : 0
      formVersion = dialog.version
      setTimeout(redraw, TYPING_DELAY_MS + 1)
    }
    if (formVersion && !dialog.hasWrongValue && performance.now() >= stillFrom) latest = load(formVersion + runVersion)
    return { ...latest, isCurrent: Boolean(latest.version?.startsWith(formVersion)) }
  }
}

/** @param {Estimate} estimate */
export function estimateView({ calls, cost, basis }) {
  let price = ''
  if (calls > 0) price = cost ? `, for ${formatRange(cost)}` : ', at a cost that is not known'
  return h(
    'details',
    {},
    h('summary', {}, h('b', {}, `Estimate: ${pluralize(calls, 'call')} to a model${price}`)),
    hint(basis.join(' ')),
  )
}
