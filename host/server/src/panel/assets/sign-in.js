// The page that asks for a token.

import { session, setToken } from './api.js'
import { focusOnce, h } from './dom.js'
import { field, formText } from './fields.js'
import { errorCallout } from './widgets.js'

const REVOKED =
  'This token has been revoked. Ask the server’s operator for a new one. Your runs go on, and you will find them here when you have signed in again.'
const UNKNOWN = 'The server does not take that token. Check that you pasted all of it.'

export function signInView() {
  /** @param {SubmitEvent & { target: HTMLFormElement }} event */
  const submit = (event) => {
    event.preventDefault()
    session.rejection = ''
    setToken(formText(new FormData(event.target), 'token') ?? '')
  }
  return h(
    'main.notice',
    { key: 'sign in' },
    h(
      'form.card',
      { on: { submit } },
      h('h1', {}, 'Sign in'),
      field(
        'Token',
        h('input', { type: 'password', name: 'token', required: true, autocomplete: 'off', onRender: focusOnce }),
        'Paste your tenant’s token. This tab keeps it until it closes. For wfx ui, open the whole address that it printed.',
      ),
      session.rejection && errorCallout(session.rejection === 'token_revoked' ? REVOKED : UNKNOWN),
      h('button.primary', {}, 'Sign in'),
    ),
  )
}
