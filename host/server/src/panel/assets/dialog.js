// The modal dialog, the form fields, and the state of a form that is being submitted.

import { h, redraw } from './dom.js'
import { errorMessage } from './format.js'
import { button, errorCallout, hint } from './widgets.js'

/** @type {(() => Child) | undefined} */
let dialogContent

/** @param {() => Child} content */
export function showDialog(content) {
  dialogContent = content
  redraw()
}

export function closeDialog() {
  dialogContent = undefined
  // `close` returns the focus to where it was. Only removing the element would not.
  document.querySelector('dialog')?.close()
  redraw()
}

export function dialogView() {
  if (!dialogContent) return null
  /** @param {HTMLDialogElement} dialog */
  const onRender = (dialog) => {
    if (!dialog.open) dialog.showModal()
  }
  return h('dialog', { 'aria-labelledby': 'dialog-title', onRender, on: { cancel: closeDialog } }, dialogContent())
}

/** Tracks a request that the user started: whether it is in progress, and its error if it failed. */
export class Action {
  isBusy = false
  /** @type {string | undefined} */ error

  /** @param {() => Promise<unknown>} work */
  async run(work) {
    if (this.isBusy) return
    this.isBusy = true
    this.error = undefined
    redraw()
    try {
      await work()
    } catch (error) {
      this.error = errorMessage(error)
    }
    this.isBusy = false
    redraw()
  }

  /**
   * Returns a `submit` handler that runs `work` with the form's data.
   * @param {(form: FormData) => Promise<unknown>} work
   * @returns {(event: SubmitEvent & { target: HTMLFormElement }) => void}
   */
  submit(work) {
    return (event) => {
      event.preventDefault()
      const form = new FormData(event.target, event.submitter)
      this.run(() => work(form))
    }
  }
}

/**
 * A form for the dialog. The dialog closes when `onSubmit` succeeds, and shows the error when it fails.
 * @param {object} spec
 * @param {string} spec.title
 * @param {string} spec.submitLabel
 * @param {Action} spec.action
 * @param {(form: FormData) => Promise<void>} spec.onSubmit
 * @param {(form: FormData) => void} spec.onChange
 * @param {Child[]} content
 */
export function dialogForm({ title, submitLabel, action, onSubmit, onChange }, ...content) {
  const submit = action.submit(async (form) => {
    await onSubmit(form)
    closeDialog()
  })
  /** @param {{ currentTarget: HTMLFormElement }} event */
  const input = (event) => onChange(new FormData(event.currentTarget))
  return h(
    'form',
    { on: { submit, input } },
    h('h2', { id: 'dialog-title' }, title),
    content,
    errorCallout(action.error),
    h(
      'footer',
      {},
      button('Cancel', closeDialog),
      h('button.primary', { 'aria-busy': String(action.isBusy) }, submitLabel),
    ),
  )
}

/**
 * @param {string} label
 * @param {VNode} control
 * @param {string} [note]
 */
export const field = (label, control, note) => h('div.field', {}, h('label', {}, label, control), note && hint(note))

/** @param {string} label @param {string} name @param {boolean} [checked] */
export const checkField = (label, name, checked) =>
  h('label.check', {}, h('input', { type: 'checkbox', name, checked }), label)

/** @param {string} label @param {string} name @param {string} placeholder */
export const numberField = (label, name, placeholder) =>
  field(label, h('input', { type: 'number', min: 1, name, placeholder }))

/** @param {string} placeholder */
export const costField = (placeholder) =>
  field('Most dollars', h('input', { type: 'number', min: 0.01, step: 'any', name: 'max_cost', placeholder }))

/** @param {string} label @param {boolean} required */
export const fileField = (label, required) =>
  field(label, h('input', { type: 'file', name: 'upload', accept: '.js,.mjs,.json', required }))

/** @param {string} placeholder */
export const argsField = (placeholder) =>
  field('Args', h('textarea', { name: 'args', rows: 3, spellcheck: 'false', placeholder }))

/**
 * A tenant picks from the models that it is allowed. The user of `wfx ui` can type any name.
 * @param {Caller | undefined} caller
 * @param {string} placeholder
 * @param {boolean} [required]
 */
export function modelField(caller, placeholder, required) {
  const props = { name: 'model', required }
  if (!caller?.tenant) return field('Model', h('input', { ...props, placeholder, spellcheck: 'false' }))
  const options = caller.models.map((model) => h('option', { value: model }, model))
  return field('Model', h('select', props, h('option', { value: '' }, placeholder), options))
}

/**
 * Returns a field's trimmed text, or undefined if it is blank.
 * @param {FormData} form
 * @param {string} name
 */
export const formText = (form, name) => String(form.get(name) ?? '').trim() || undefined

/**
 * Reads the fields that the forms for starting and resuming a run share. A blank field is left undefined.
 * @param {FormData} form
 */
export async function readRunOptions(form) {
  const args = formText(form, 'args')
  try {
    if (args) JSON.parse(args)
  } catch (error) {
    throw new Error(`Args must be JSON, so plain text goes in double quotes. ${errorMessage(error)}`, { cause: error })
  }
  /** @type {Record<string, unknown>} */
  const fields = { model: formText(form, 'model') }
  for (const name of ['concurrency', 'max_calls', 'budget', 'max_cost']) {
    fields[name] = Number(form.get(name)) || undefined
  }
  const upload = form.get('upload')
  if (upload instanceof File && upload.name) {
    fields.file = upload.name
    fields.script = await upload.text()
  }
  return { fields, args }
}
