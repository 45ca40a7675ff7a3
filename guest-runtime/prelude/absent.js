// Takes away what is not ECMAScript, and explains the clock and randomness that a script does not have.
// The engine's own functions for those trap, so all that these replacements add is a good error.

;(/** @type {Shared} */ shared) => {
  const NativeDate = Date
  const { construct, deleteProperty } = Reflect

  /** @param {string} call @param {string} source @returns {never} */
  function refuse(call, source) {
    const message = `${call} is not available, because a script has no ${source}; pass the value in \`args\``
    throw new Error(message)
  }

  /** @param {unknown[]} parts */
  function ClocklessDate(...parts) {
    if (!new.target) refuse('Date()', 'clock')
    if (!parts.length) refuse('new Date()', 'clock')
    return construct(NativeDate, parts, new.target)
  }
  Object.defineProperties(ClocklessDate, {
    name: { value: 'Date' },
    length: { value: NativeDate.length },
    prototype: { value: NativeDate.prototype, writable: false },
  })
  shared.define(ClocklessDate, { now: () => refuse('Date.now()', 'clock'), parse: Date.parse, UTC: Date.UTC })
  shared.define(NativeDate.prototype, { constructor: ClocklessDate })
  shared.define(globalThis, { Date: ClocklessDate })
  shared.define(Math, { random: () => refuse('Math.random()', 'source of randomness') })

  for (const name of ['InternalError', 'queueMicrotask']) deleteProperty(globalThis, name)
}
