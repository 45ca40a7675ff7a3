// The modal dialog, and the state of a form that is being filled in and submitted.

import { h, redraw } from './dom.js'
import { errorMessage } from './format.js'
import { button, errorCallout } from './widgets.js'

/** @type {(() => Child) | undefined} */
let dialogContent
/** Each dialog gets an element of its own, so that nothing typed in one shows in the next. */
let dialogsShown = 0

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
  // A file input fires `cancel` too, when its picker is dismissed.
  /** @param {Event} event */
  const cancel = (event) => event.target === event.currentTarget && closeDialog()
  return h(
    'dialog',
    { key: dialogsShown, 'aria-labelledby': 'dialog-title', onRender, on: { cancel } },
    dialogContent(),
  )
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
   * Returns a `submit` handler that checks the form's fields, and runs `work` with its data. The form needs `novalidate`.
   * @param {(form: FormData) => Promise<unknown>} work
   * @returns {(event: SubmitEvent & { target: HTMLFormElement }) => void}
   */
  submit(work) {
    return (event) => {
      event.preventDefault()
      this.run(async () => {
        if (!event.submitter?.hasAttribute('formnovalidate')) checkFields(event.target)
        await work(new FormData(event.target, event.submitter))
      })
    }
  }
}

/**
 * @param {HTMLFormElement} form
 * @returns {HTMLInputElement | null}
 */
const firstInvalidField = (form) => form.querySelector(':is(input, select, textarea):invalid')

/**
 * Brings the first invalid field into view and throws its error. The browser would do nothing if its section is folded.
 * @param {HTMLFormElement} form
 */
function checkFields(form) {
  const invalid = firstInvalidField(form)
  if (!invalid) return
  invalid.closest('details')?.setAttribute('open', '')
  invalid.focus()
  const label = invalid.closest('fieldset.choice')?.firstChild ?? invalid.closest('label')?.firstChild
  throw new Error(`${label?.textContent}: ${invalid.validationMessage}`)
}

/** A dialog that is a form. It closes when its request succeeds, and shows the error when that fails. */
export class FormDialog {
  /** What the fields hold now. */
  data = new FormData()
  /** A text that changes whenever `data` does. It is empty until the form has been rendered. */
  version = ''
  isValid = false
  /** Whether a field holds a value that it does not take. A required field that is still empty does not count. */
  hasWrongValue = false
  #action = new Action()
  /** @type {(() => Child) | undefined} */ #content

  /** False once the user has closed it, which they can do while its request is under way. */
  get isOpen() {
    return dialogContent === this.#content
  }

  /** @param {() => FormSpec} describe  This is called for each render. */
  show(describe) {
    this.#content = () => this.#view(describe())
    dialogContent = this.#content
    dialogsShown++
    redraw()
  }

  /** @param {HTMLFormElement} form */
  #read(form) {
    const data = new FormData(form)
    const isValid = !firstInvalidField(form)
    const inputs = [...form.querySelectorAll('input')]
    const hasWrongValue = inputs.some(({ validity }) => !validity.valid && !validity.valueMissing)
    const values = [...data].map(([name, it]) => [
      name,
      it instanceof File ? it.name && [it.name, it.lastModified] : it,
    ])
    const version = JSON.stringify([isValid, values])
    if (version === this.version) return
    Object.assign(this, { data, version, isValid, hasWrongValue })
    redraw()
  }

  /** @param {FormSpec} spec */
  #view({ title, submitLabel, isDisabled, isDangerous, onSubmit, content, footer }) {
    const submit = this.#action.submit(async (form) => {
      await onSubmit(form)
      if (this.isOpen) closeDialog()
    })
    const input = () => {
      this.#action.error = undefined
      redraw()
    }
    const submitProps = {
      class: isDangerous ? 'danger' : 'primary',
      disabled: isDisabled,
      'aria-busy': String(this.#action.isBusy),
    }
    return h(
      'form',
      { novalidate: true, on: { submit, input }, onRender: (form) => this.#read(form) },
      h('h2', { id: 'dialog-title' }, title),
      h('div.dialog-body', {}, content),
      h(
        'footer',
        {},
        footer,
        errorCallout(this.#action.error),
        h('div.buttons', {}, button('Cancel', closeDialog), h('button', submitProps, submitLabel)),
      ),
    )
  }
}
