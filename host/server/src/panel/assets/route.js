// Keeps the current run, tab and call in the URL's fragment, so that links, reloading and the back button work.

/** @returns {Route} */
export function currentRoute() {
  const { run, tab, call, before } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)))
  return {
    run: parseRunId(run),
    tab,
    call: /^\d+$/.test(call) ? Number(call) : undefined,
    before: parseRunId(before),
  }
}

/**
 * The id becomes part of a request's path, so anything that is not a run id is ignored.
 * @param {string} [text]
 */
function parseRunId(text = '') {
  return /^[0-9a-z]{26}$/.test(text) ? text : undefined
}

/** @param {Route} route */
export function linkTo(route) {
  const fields = Object.entries(route).filter(([, value]) => value !== undefined)
  return `#${new URLSearchParams(fields)}`
}

/** @param {Route} route */
export function navigate(route) {
  location.hash = linkTo(route)
}

/**
 * The attributes of a link that opens a call beside the current tab.
 * @param {number} seq
 * @returns {Props}
 */
export function callLinkProps(seq) {
  const route = currentRoute()
  return { href: linkTo({ ...route, call: seq }), 'aria-current': route.call === seq && 'true' }
}
