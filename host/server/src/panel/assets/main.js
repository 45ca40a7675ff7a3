// Starts the panel, and chooses the page to show from the URL.

import { RejectedRequest, get, resource, restoreToken, session, setToken } from './api.js'
import { closePane } from './call.js'
import { closeDialog, dialogView } from './dialog.js'
import { h, mount, redraw, setPrinting } from './dom.js'
import { LiveFeed, reportFeed } from './feed.js'
import { parseJson } from './format.js'
import { addressProblem, currentRoute, linkTo, replaceRoute } from './route.js'
import { RunList } from './run-list.js'
import { runView } from './run.js'
import { forgetPlaces, runsView } from './runs.js'
import { signInView } from './sign-in.js'
import { openStartDialog } from './start.js'
import { showToast, toastView } from './toast.js'
import { button, emptyMessage, hint, resetShowMore, shortName } from './widgets.js'

/** The caller's quotas and models are fetched again after this long. */
const CALLER_MAX_AGE_MS = 3000

const reportJson = document.getElementById('report')?.textContent
/** This is set only when the page is a report. */
const report = reportJson ? reportFeed(parseJson(reportJson)) : undefined

/**
 * The run or list that is being kept current, and the token and run that it was opened for.
 * @type {{ key: string, source?: LiveFeed | RunList }}
 */
let subscription = { key: '' }
/**
 * What belongs to one token, and must not be shown under another. `list` is the address of the last list on show.
 * @type {{ token: string, loadCaller: (version: string) => Fetched<Caller>, caller?: Caller, list: Route } | undefined}
 */
let account

function currentAccount() {
  if (account?.token !== session.token) {
    account = { token: session.token, loadCaller: resource(() => get('me')), list: {} }
    forgetPlaces()
    showToast(null)
  }
  if (session.token) {
    account.caller = account.loadCaller(String(Math.floor(Date.now() / CALLER_MAX_AGE_MS))).value ?? account.caller
  }
  return account
}

/**
 * Returns the data source for a route, or undefined if nobody is signed in. When the token or the page has changed,
 * it replaces the source and clears what the previous page left behind.
 * @param {Route} route
 */
function subscribe(route) {
  const key = `${session.token} ${route.run}`
  if (key !== subscription.key) {
    subscription.source?.close()
    subscription = { key, source: openSource(route) }
    closeDialog()
    resetShowMore()
    scrollTo(0, 0)
  }
  if (subscription.source instanceof RunList) subscription.source.follow(route)
  return subscription.source
}

/** @param {Route} route */
function openSource(route) {
  if (!session.token) return undefined
  return route.run ? new LiveFeed(route.run) : new RunList(route)
}

function signOut() {
  replaceRoute({})
  setToken('')
}

/** @param {Feed | RunList} [source] */
function pageTitle(source) {
  if (!source || source instanceof RunList || source.error || !source.details) return 'wfx'
  return `${source.details.name}: ${source.details.status} · wfx`
}

function appView() {
  const route = currentRoute()
  const source = report ?? subscribe(route)
  const signedIn = report ? undefined : currentAccount()
  const caller = signedIn?.caller
  if (signedIn && !route.run) signedIn.list = route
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
      report ? hint('Report') : source && h('a', { href: linkTo(signedIn?.list ?? {}) }, 'Runs'),
      caller &&
        h(
          'div.buttons',
          {},
          caller.tenant && [
            h('span.hint.tenant', { title: caller.tenant.name }, shortName(caller.tenant.name)),
            button('Sign out', signOut),
          ],
          button('New run', () => openStartDialog(caller), { class: !route.run && 'primary' }),
        ),
    ),
    source ? pageView(source, route, caller) : signInView(),
    dialogView(),
    toastView(),
  ]
}

/**
 * @param {Feed | RunList} source
 * @param {Route} route
 * @param {Caller} [caller]
 */
function pageView(source, route, caller) {
  const problem = addressProblem()
  if (problem) return noticeView('This address is not right', problem, homeLink())
  /** @type {Child} */
  let view = h('main', {}, emptyMessage('Loading…'))
  if (source instanceof RunList) {
    if (source.page) view = runsView(source, source.page, route, caller)
  } else if (source.details) {
    view = runView(source, source.details, route, caller)
  }
  // After an error the page may be out of date. It is only hidden, because it may hold a half-written answer.
  return [source.error && errorView(source.error, caller), h('div.page', { hidden: Boolean(source.error) }, view)]
}

const homeLink = () => h('a.button', { href: linkTo({}) }, report ? 'Show the report' : 'Show all runs')

/** @param {Error} error @param {Caller} [caller] */
function errorView(error, caller) {
  if (error instanceof RejectedRequest) return noticeView('This cannot be shown', error.message, homeLink())
  // Until the server has said whose the token is, the header has no button to sign out with.
  const wayBack = !caller && button('Use another token', signOut)
  return noticeView('Connection lost', error.message, [hint('Trying again…'), wayBack])
}

/** @param {string} title @param {string} message @param {Child} next */
function noticeView(title, message, next) {
  return h(
    'main.notice',
    {},
    h('div.card.placeholder', { role: 'alert' }, h('h1', {}, title), h('p', {}, message), next),
  )
}

if (!report) restoreToken()
// The list restores its own place, once it has been loaded.
history.scrollRestoration = 'manual'
addEventListener('hashchange', () => {
  if (!report) restoreToken()
  redraw()
})
addEventListener('keydown', (event) => {
  if (event.key !== 'Escape' || !document.querySelector('aside')) return
  // An open dialog handles Escape itself, and closing the call would discard an answer that is being written.
  const isAnswering = event.target instanceof Element && event.target.closest('form')
  if (isAnswering || document.querySelector('dialog')) return
  closePane()
})
addEventListener('beforeprint', () => setPrinting(true))
addEventListener('afterprint', () => setPrinting(false))
// The elapsed times of a running run advance even when no data arrives.
setInterval(() => {
  const { source } = subscription
  if (source instanceof LiveFeed && source.details?.status === 'running') redraw()
}, 1000)
mount(/** @type {HTMLElement} */ (document.getElementById('app')), appView)
