// What is on show is kept in the address's fragment, so that links, reloading and the back button work.

/** @returns {Route} */
export function currentRoute() {
  const { run, tab, call, before } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)))
  /** @param {string} [id] */
  const runId = (id) => (/^[0-9a-z]{26}$/.test(id ?? '') ? id : undefined)
  return { run: runId(run), tab, call: /^\d+$/.test(call) ? Number(call) : undefined, before: runId(before) }
}

/** @param {Route} route */
export function linkTo(route) {
  const fields = Object.entries(route).filter(([, value]) => value !== undefined)
  return `#${new URLSearchParams(fields)}`
}

/** @param {Route} route */
export function go(route) {
  location.hash = linkTo(route)
}

/**
 * The attributes of a link that opens a call beside what is on show.
 * @param {number} seq
 * @returns {Props}
 */
export function callLink(seq) {
  const route = currentRoute()
  return { href: linkTo({ ...route, call: seq }), 'aria-current': route.call === seq && 'true' }
}
