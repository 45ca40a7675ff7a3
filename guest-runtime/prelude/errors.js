// Remembers where errors come from, and words them as V8 does, since they can end up in prompts.

;(/** @type {Shared} */ shared) => {
  const { defineProperty, entries } = Object
  const { stringify } = JSON
  const NativeError = Error
  const captureStackTrace = Reflect.get(Error, 'captureStackTrace')

  /** `here()` captures a stack into this object to learn where the script is. @type {{ stack?: Site }} */
  const probe = {}
  /** @type {WeakMap<object, Site>} */
  const sites = new WeakMap()
  /** @type {WeakMap<object, string>} */
  const helps = new WeakMap()
  /**
   * The latest thrown string or number, which cannot be a key of `sites`.
   * @type {{ value: unknown, site?: Site } | undefined}
   */
  let lastPrimitive

  /** @type {[RegExp, string][]} */
  const V8_WORDING = [
    [/^cannot read property '([^]*)' of (undefined|null)$/, "Cannot read properties of $2 (reading '$1')"],
    [/^cannot set property '([^]*)' of (undefined|null)$/, "Cannot set properties of $2 (setting '$1')"],
    [/^(\S+) is not initialized$/, "Cannot access '$1' before initialization"],
    [/^invalid array length$/, 'Invalid array length'],
    [/^Date value is NaN$/, 'Invalid time value'],
    [/^empty array$/, 'Reduce of empty array with no initial value'],
    [/^BigInt are forbidden in JSON.stringify$/, 'Do not know how to serialize a BigInt'],
  ]

  /** @param {unknown} value @returns {value is object} */
  const isObject = (value) => (typeof value === 'object' && value !== null) || typeof value === 'function'

  /** The prelude's file is `<wfx>`, and that of `eval` is `<input>`. @param {Frame} frame */
  const isInScript = (frame) => (frame.getFileName() ?? '<')[0] !== '<'

  /** @param {Frame} frame @returns {Site} */
  const siteOf = (frame) => ({ file: `${frame.getFileName()}`, offset: frame.getColumnNumber() })

  /**
   * The engine calls this for each new error, and for whatever else is thrown.
   * @param {unknown} thrown @param {Frame[]} allFrames
   */
  function prepareStackTrace(thrown, allFrames) {
    if (thrown === probe) {
      const frame = allFrames.find(isInScript)
      return frame && siteOf(frame)
    }
    const frames = allFrames.filter(isInScript)
    const site = frames[0] && siteOf(frames[0])
    if (!isObject(thrown)) {
      if (!lastPrimitive?.site || lastPrimitive.value !== thrown) lastPrimitive = { value: thrown, site }
      return ''
    }
    if (site && !sites.has(thrown)) sites.set(thrown, site)
    if (!(thrown instanceof NativeError)) return ''
    if (thrown.constructor !== NativeError) {
      const wording = V8_WORDING.find(([pattern]) => pattern.test(thrown.message))
      if (wording) thrown.message = thrown.message.replace(...wording)
      const name = thrown.message === 'not a function' && frames[0] === allFrames[0] && shared.nameAt(site)
      if (name) thrown.message = `${name} is not a function`
    }
    const lines = frames.map(
      (frame) =>
        `\n    at ${frame.getFunctionName() || '<anonymous>'} (${frame.getFileName()}:${frame.getLineNumber()})`,
    )
    return `${NativeError.prototype.toString.call(thrown)}${lines.join('')}`
  }
  Object.assign(Error, { prepareStackTrace })

  shared.here = () => {
    captureStackTrace(probe)
    return probe.stack
  }

  shared.annotate = (error, help, site) => {
    if (help) helps.set(error, help)
    if (site) sites.set(error, site)
    return error
  }

  shared.describe = (thrown) => {
    if (!isObject(thrown)) {
      const site = lastPrimitive?.value === thrown ? lastPrimitive?.site : undefined
      return { message: String(thrown), site }
    }
    let message
    try {
      message = thrown instanceof NativeError ? `${thrown}` : (stringify(thrown) ?? `${thrown}`)
    } catch {
      message = 'an object that cannot be shown'
    }
    return { message, site: sites.get(thrown), help: helps.get(thrown) }
  }

  shared.define = (target, properties) => {
    for (const [name, value] of entries(properties)) {
      defineProperty(target, name, { value, writable: true, enumerable: false, configurable: true })
    }
  }
}
