// `log` and `console`, which both write lines to the journal.

;(/** @type {Shared} */ shared) => {
  const { stringify } = JSON

  /** @param {string} _key @param {unknown} value */
  function forJson(_key, value) {
    if (value instanceof Map || value instanceof Set) return [...value]
    return typeof value === 'bigint' || value instanceof Error || value instanceof RegExp ? `${value}` : value
  }

  /** Showing a value never throws: a log line must not change how a run ends. @param {unknown} value */
  function show(value) {
    try {
      const plain = typeof value !== 'object' || value instanceof Error || value instanceof RegExp
      return plain ? String(value) : `${stringify(value, forJson)}`
    } catch {
      return '[an object that cannot be shown]'
    }
  }

  shared.format = (first, ...rest) => {
    /** @param {string} specifier */
    const fill = (specifier) => (specifier === '%%' ? '%' : rest.length ? show(rest.shift()) : specifier)
    const start = typeof first === 'string' && rest.length ? first.replace(/%[%sdifjoO]/g, fill) : show(first)
    return [start, ...rest.map(show)].join(' ')
  }

  /** @param {unknown[]} values */
  const log = (...values) => shared.emitLog(values.length ? shared.format(...values) : '')
  const ignore = () => {}

  /** @type {Record<string, Function>} */
  const console = {
    /** @param {unknown} holds @param {unknown[]} values */
    assert: (holds, ...values) => void (holds || log('Assertion failed:', ...values)),
  }
  for (const name of ['log', 'info', 'warn', 'error', 'debug', 'trace', 'dir', 'table', 'group']) console[name] = log
  for (const name of ['groupEnd', 'time', 'timeLog', 'timeEnd', 'count', 'countReset', 'clear']) console[name] = ignore
  shared.define(globalThis, { console, log })
}
