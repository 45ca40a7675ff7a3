// Starts the panel, and chooses the page to show from the URL.

import { RejectedRequest, get, resource, restoreToken, session, setToken } from './api.js'
import { closeCall } from './call.js'
import { closeDialog, dialogView, field, formText } from './dialog.js'
import { h, mount, redraw } from './dom.js'
import { LiveFeed, reportFeed } from './feed.js'
import { parseJson } from './format.js'
import { currentRoute, linkTo } from './route.js'
import { runView } from './run.js'
import { RunList, runsView } from './runs.js'
import { openStartDialog } from './start.js'
import { button, emptyMessage, errorCallout, hint, resetShowMore } from './widgets.js'

const reportJson = document.getElementById('report')?.textContent
/** This is set only when the page is a report. */
const report = reportJson ? reportFeed(parseJson(reportJson)) : undefined

/**
 * The run or list that is being kept current, and the token and route that it was opened for.
 * @type {{ key: string, source?: LiveFeed | RunList }}
 */
let subscription = { key: '' }
/** @type {(token: string) => Fetched<Caller>} */
const loadCaller = resource(() => get('me'))

/**
 * Returns the data source for a route, or undefined if nobody is signed in. When the token or the page has changed,
 * it replaces the source and clears what the previous page left behind.
 * @param {Route} route
 */
function subscribe(route) {
  const key = `${session.token} ${route.run} ${route.before}`
  if (key !== subscription.key) {
    subscription.source?.close()
    subscription = { key, source: openSource(route) }
    closeDialog()
    resetShowMore()
    scrollTo(0, 0)
  }
  return subscription.source
}

/** @param {Route} route */
function openSource({ run, before }) {
  if (!session.token) return undefined
  if (run) return new LiveFeed(run)
  return new RunList(before)
}

/** @param {Feed | RunList} [source] */
function pageTitle(source) {
  if (!source || source instanceof RunList || source.error || !source.details) return 'wfx'
  return `${source.details.name}: ${source.details.status} · wfx`
}

function appView() {
  const route = currentRoute()
  const source = report ?? subscribe(route)
  const caller = source && !report ? loadCaller(session.token).value : undefined
  document.title = pageTitle(source)
  const logo = h(
    'svg',
    { viewBox: '0 0 16 16', 'aria-hidden': 'true' },
    h('path', { d: 'M1 2h9v3H1zM4 6.5h11v3H4zM7 11h6v3H7z' }),
  )
  return [
    h(
      'header.top-bar',
      {},
      h('a.logo', { href: linkTo({}) }, logo, 'wfx'),
      report ? hint('Report') : source && h('a', { href: linkTo({}) }, 'Runs'),
      caller &&
        h(
          'div.buttons',
          {},
          caller.tenant && [hint(caller.tenant.name), button('Sign out', () => setToken(''))],
          button('New run', () => openStartDialog(caller), { class: !route.run && 'primary' }),
        ),
    ),
    source ? pageView(source, route, caller) : signInView(),
    dialogView(),
  ]
}

/**
 * @param {Feed | RunList} source
 * @param {Route} route
 * @param {Caller} [caller]
 */
function pageView(source, route, caller) {
  /** @type {Child} */
  let view = h('main', {}, emptyMessage('Loading…'))
  if (source instanceof RunList) {
    if (source.page) view = runsView(source.page, source.before)
  } else if (source.details) {
    view = runView(source, source.details, route, caller)
  }
  // After an error the page may be out of date. It is only hidden, because it may hold a half-written answer.
  return [source.error && errorView(source.error), h('div.page', { hidden: Boolean(source.error) }, view)]
}

/** @param {Error} error */
function errorView(error) {
  const isRejected = error instanceof RejectedRequest
  return h(
    'main.notice',
    {},
    h(
      'div.card.placeholder',
      { role: 'alert' },
      h('h1', {}, isRejected ? 'This cannot be shown' : 'Connection lost'),
      h('p', {}, error.message),
      !isRejected && hint('Trying again…'),
    ),
  )
}

function signInView() {
  /** @param {SubmitEvent & { target: HTMLFormElement }} event */
  const submit = (event) => {
    event.preventDefault()
    session.wasRejected = false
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
        h('input', { type: 'password', name: 'token', required: true, autofocus: true, autocomplete: 'off' }),
        'Paste your tenant’s token. This tab keeps it until it closes. For wfx ui, open the whole address that it printed.',
      ),
      session.wasRejected && errorCallout('The server does not take that token.'),
      h('button.primary', {}, 'Sign in'),
    ),
  )
}

if (!report) restoreToken()
addEventListener('hashchange', () => {
  if (!report) restoreToken()
  redraw()
})
addEventListener('keydown', (event) => {
  if (event.key !== 'Escape' || currentRoute().call === undefined) return
  // An open dialog handles Escape itself, and closing the call would discard an answer that is being typed.
  const isTyping = event.target instanceof HTMLTextAreaElement && event.target.value !== ''
  if (isTyping || document.querySelector('dialog')) return
  closeCall()
})
// The elapsed times of a running run advance even when no data arrives.
setInterval(() => {
  const { source } = subscription
  if (source instanceof LiveFeed && source.details?.status === 'running') redraw()
}, 1000)
mount(/** @type {HTMLElement} */ (document.getElementById('app')), appView)
