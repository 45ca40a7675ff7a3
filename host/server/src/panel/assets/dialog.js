// Forms: their fields, their sending, and the modal dialog that holds one.

import { h, redraw } from './dom.js'
import { messageOf } from './format.js'
import { button, hint, problem } from './widgets.js'

/** @type {(() => Child) | undefined} */
let dialogContent

/** @param {() => Child} [content]  None closes the dialog. */
export function showDialog(content) {
  dialogContent = content
  // Closing it, unlike removing it, gives the focus back.
  if (!content) document.querySelector('dialog')?.close()
  redraw()
}

export function dialogView() {
  /** @param {HTMLDialogElement} dialog */
  const drawn = (dialog) => dialog.open || dialog.showModal()
  const on = { cancel: () => showDialog() }
  return dialogContent && h('dialog', { 'aria-labelledby': 'dialog-title', drawn, on }, dialogContent())
}

/** Something that the user sets off, and that takes time and may be refused. */
export class Action {
  isBusy = false
  /** @type {string | undefined} */ error

  /** @param {() => Promise<unknown>} work */
  async run(work) {
    if (this.isBusy) return
    ;[this.isBusy, this.error] = [true, undefined]
    redraw()
    await work().catch((error) => (this.error = messageOf(error)))
    this.isBusy = false
    redraw()
  }

  /**
   * A form's handler for `submit`.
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
 * @param {{ title: string, verb: string, action: Action, send: (form: FormData) => Promise<void>, change: (form: FormData) => void }} spec
 * @param {Child[]} content
 */
export function dialogForm({ title, verb, action, send, change }, ...content) {
  const submit = action.submit((form) => send(form).then(() => showDialog()))
  /** @param {{ currentTarget: HTMLFormElement }} event */
  const input = (event) => change(new FormData(event.currentTarget))
  return h(
    'form',
    { on: { submit, input } },
    h('h2', { id: 'dialog-title' }, title),
    content,
    problem(action.error),
    h(
      'footer',
      {},
      button('Cancel', () => showDialog()),
      h('button.primary', { 'aria-busy': String(action.isBusy) }, verb),
    ),
  )
}

/**
 * @param {string} label
 * @param {View} control
 * @param {string} [note]
 */
export const field = (label, control, note) => h('div.field', {}, h('label', {}, label, control), note && hint(note))

/** @param {string} label @param {string} name @param {boolean} [checked] */
export const checkField = (label, name, checked) =>
  h('label.check', {}, h('input', { type: 'checkbox', name, checked }), label)

/** @param {string} label @param {string} name @param {string} placeholder */
export const numberField = (label, name, placeholder) =>
  field(label, h('input', { type: 'number', min: 1, name, placeholder }))

/** @param {string} label @param {boolean} required */
export const fileField = (label, required) =>
  field(label, h('input', { type: 'file', name: 'upload', accept: '.js,.mjs,.json', required }))

/** @param {string} placeholder */
export const argsField = (placeholder) =>
  field('Args', h('textarea', { name: 'args', rows: 3, spellcheck: 'false', placeholder }))

/**
 * A tenant chooses among its models, and the local user names any.
 * @param {Me | undefined} me
 * @param {string} placeholder
 * @param {boolean} [required]
 */
export function modelField(me, placeholder, required) {
  const options = me?.models.map((model) => h('option', { value: model }, model))
  const props = { name: 'model', required }
  const choice = h('select', props, h('option', { value: '' }, placeholder), options)
  return field('Model', me?.tenant ? choice : h('input', { ...props, placeholder, spellcheck: 'false' }))
}

/** @param {FormData} form @param {string} name */
export const textIn = (form, name) => String(form.get(name) ?? '').trim() || undefined

/**
 * What the forms that start and resume a run have in common.
 * @param {FormData} form
 */
export async function choicesIn(form) {
  const args = textIn(form, 'args')
  try {
    if (args) JSON.parse(args)
  } catch (error) {
    throw new Error(`Args must be JSON, so plain text goes in double quotes. ${messageOf(error)}`, { cause: error })
  }
  const numbers = ['concurrency', 'max_calls', 'budget'].map((name) => [name, Number(form.get(name)) || undefined])
  const upload = form.get('upload')
  const source = upload instanceof File && upload.name ? { file: upload.name, script: await upload.text() } : {}
  return { fields: { model: textIn(form, 'model'), ...Object.fromEntries(numbers), ...source }, args }
}
