// A message at the foot of the window, for news that belongs to no view.

import { h, redraw } from './dom.js'
import { button } from './widgets.js'

/** @type {Child} */
let message

/** @param {Child} content  This replaces any earlier message. `null` clears it. */
export function showToast(content) {
  message = content
  redraw()
}

export function toastView() {
  if (!message) return null
  // A popover is drawn above an open dialog.
  /** @param {HTMLElement} toast */
  const onRender = (toast) => {
    if (!toast.matches(':popover-open')) toast.showPopover()
  }
  return h(
    'div.toast',
    { role: 'alert', popover: 'manual', onRender },
    h('p', {}, message),
    button('Dismiss', () => showToast(null)),
  )
}
