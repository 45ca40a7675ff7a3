// Applies the schema in `meta.args` to a script's args. The host has checked those of the main script, but a child's
// never leave the guest.

;(/** @type {Shared} */ shared) => {
  const { parse } = JSON
  const { hasOwn, keys } = Object
  const { isArray } = Array
  const { TypeError } = globalThis

  /** @param {unknown} value @returns {value is Record<string, unknown>} */
  const isRecord = (value) => typeof value === 'object' && value !== null && !isArray(value)

  /** @param {ArgsSchema | undefined} schema @param {unknown} given @returns {unknown} */
  function withDefaults(schema, given) {
    const value = given === undefined ? schema?.default : given
    if (schema?.items && isArray(value)) return value.map((item) => withDefaults(schema.items, item))
    if (!schema?.properties || !isRecord(value)) return value
    const filled = { ...value }
    for (const name of keys(schema.properties)) {
      const field = withDefaults(schema.properties[name], hasOwn(value, name) ? value[name] : undefined)
      if (field !== undefined) filled[name] = field
    }
    return filled
  }

  /** @param {ArgsSchema} schema @param {unknown} given */
  function completed(schema, given) {
    const startsEmpty = given === undefined && schema.default === undefined && schema.properties
    return withDefaults(schema, startsEmpty ? {} : given)
  }

  shared.mainArgs = (json, given) => (json === undefined ? given : completed(parse(json), given))

  shared.childArgs = (json, given) => {
    if (json === undefined) return given
    /** @type {ArgsSchema} */
    const schema = parse(json)
    const names = keys(schema.properties ?? {})
    const takesOnlyFields = names.length > 0 && (schema.type ?? 'object') === 'object'
    const isFirstField = takesOnlyFields && typeof given === 'string' && schema.properties?.[names[0]]?.type === 'string'
    const args = completed(schema, isFirstField ? { [names[0]]: given } : given)
    if (!isRecord(args)) {
      if (takesOnlyFields) throw new TypeError(`the child workflow takes an object with the args ${names.join(', ')}`)
      return args
    }
    const unknown = keys(args).find((name) => !names.includes(name) && args[name] !== undefined)
    if (unknown !== undefined && schema.properties && !schema.additionalProperties && !schema.patternProperties) {
      throw new TypeError(`the child workflow has no arg \`${unknown}\`; it has ${names.join(', ') || 'none'}`)
    }
    const missing = isArray(schema.required) ? schema.required.find((name) => args[name] === undefined) : undefined
    if (missing !== undefined) throw new TypeError(`the child workflow needs the arg \`${missing}\``)
    return args
  }
}
