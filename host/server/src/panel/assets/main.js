// Starts the panel, and chooses the page that fits the address.

import { Refusal, get, recallToken, resource, session, setToken } from './api.js'
import { closeCall } from './call.js'
import { dialogView, field, showDialog, textIn } from './dialog.js'
import { h, mount, redraw } from './dom.js'
import { LiveFeed, feedOfReport } from './feed.js'
import { parseJson } from './format.js'
import { currentRoute, linkTo } from './route.js'
import { runView } from './run.js'
import { RunList, runsView } from './runs.js'
import { openStart } from './start.js'
import { button, empty, forgetExtents, hint, problem } from './widgets.js'

const embedded = document.getElementById('report')?.textContent
const reported = embedded ? feedOfReport(parseJson(embedded)) : undefined

/** What is being kept current, and for whom. @type {{ key: string, source?: LiveFeed | RunList }} */
let followed = { key: '' }
/** @type {(token: string) => Fetched<Me>} */
const caller = resource(() => get('me'))

/** @param {Route} route */
function follow({ run, before }) {
  const key = `${session.token} ${run} ${before}`
  if (key !== followed.key) {
    followed.source?.close()
    followed = { key, source: session.token ? (run ? new LiveFeed(run) : new RunList(before)) : undefined }
    showDialog()
    forgetExtents()
    scrollTo(0, 0)
  }
  return followed.source
}

function appView() {
  const route = currentRoute()
  const source = reported ?? follow(route)
  const me = source && !reported ? caller(session.token).value : undefined
  const run = source && 'details' in source ? source.details : undefined
  document.title = run && !source?.error ? `${run.name}: ${run.status} · wfx` : 'wfx'
  const logo = h(
    'svg',
    { viewBox: '0 0 16 16', 'aria-hidden': 'true' },
    h('path', { d: 'M1 2h9v3H1zM4 6.5h11v3H4zM7 11h6v3H7z' }),
  )
  return [
    h(
      'header.top',
      {},
      h('a.logo', { href: linkTo({}) }, logo, 'wfx'),
      reported ? hint('Report') : source && h('a', { href: linkTo({}) }, 'Runs'),
      me &&
        h(
          'div.buttons',
          {},
          me.tenant && [hint(me.tenant.name), button('Sign out', () => setToken(''))],
          button('New run', () => openStart(me), { class: !route.run && 'primary' }),
        ),
    ),
    source ? pageView(source, route, me) : signInView(),
    dialogView(),
  ]
}

/**
 * @param {Feed | RunList} source
 * @param {Route} route
 * @param {Me} [me]
 */
function pageView(source, route, me) {
  const view =
    source instanceof RunList
      ? source.page && runsView(source.page, source.before)
      : source.details && runView(source, source.details, route, me)
  // What was on show may no longer be true. It is hidden and not removed, since it may hold a half-written answer.
  return [
    source.error && errorView(source.error),
    h('div.page', { hidden: Boolean(source.error) }, view ?? h('main', {}, empty('Loading…'))),
  ]
}

/** @param {Error} error */
function errorView(error) {
  const isRefused = error instanceof Refusal
  return h(
    'main.notice',
    {},
    h(
      'div.card.blank',
      { role: 'alert' },
      h('h1', {}, isRefused ? 'This cannot be shown' : 'Connection lost'),
      h('p', {}, error.message),
      !isRefused && hint('Trying again…'),
    ),
  )
}

function signInView() {
  /** @param {SubmitEvent & { target: HTMLFormElement }} event */
  const submit = (event) => {
    event.preventDefault()
    session.wasRefused = false
    setToken(textIn(new FormData(event.target), 'token') ?? '')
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
        h('input', { type: 'password', name: 'token', required: true, autofocus: true, autocomplete: 'off' }),
        'Paste your tenant’s token. This tab keeps it until it closes. For wfx ui, open the whole address that it printed.',
      ),
      session.wasRefused && problem('The server does not take that token.'),
      h('button.primary', {}, 'Sign in'),
    ),
  )
}

if (!reported) recallToken()
addEventListener('hashchange', () => {
  if (!reported) recallToken()
  redraw()
})
addEventListener('keydown', (event) => {
  const isWriting = event.target instanceof HTMLTextAreaElement && event.target.value !== ''
  if (event.key === 'Escape' && !isWriting && currentRoute().call !== undefined && !document.querySelector('dialog'))
    closeCall()
})
setInterval(
  () => followed.source instanceof LiveFeed && followed.source.details?.status === 'running' && redraw(),
  1000,
)
mount(/** @type {HTMLElement} */ (document.getElementById('app')), appView)
