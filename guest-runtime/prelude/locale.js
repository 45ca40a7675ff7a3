// What depends on the locale and time zone, as Node does it in English and UTC.

/** @param {Shared} shared */
;(shared) => {
  const { collate } = shared

  /** The bits that src/collate.rs reads. @type {Record<string, number | undefined>} */
  const SENSITIVITY = { base: 1 | 2, case: 1, accent: 2, variant: 0 }
  const [NUMERIC, IGNORE_PUNCTUATION, UPPER_FIRST] = [4, 8, 16]

  /** @param {Intl.CollatorOptions} options */
  function settings({ sensitivity = 'variant', numeric, ignorePunctuation, caseFirst }) {
    const bits = SENSITIVITY[sensitivity]
    if (typeof bits !== 'number') {
      throw new RangeError(`Value ${sensitivity} out of range for Intl.Collator options property sensitivity`)
    }
    const order = caseFirst === 'upper' ? UPPER_FIRST : 0
    return bits | (numeric ? NUMERIC : 0) | (ignorePunctuation ? IGNORE_PUNCTUATION : 0) | order
  }

  shared.define(String.prototype, {
    /** @this {unknown} @param {unknown} other @param {unknown} _locale @param {Intl.CollatorOptions} [options] */
    localeCompare(other, _locale = undefined, options = undefined) {
      if (this == null) throw new TypeError('String.prototype.localeCompare called on null or undefined')
      return collate(`${this}`, `${other}`, options === undefined ? 0 : settings(options))
    },
  })

  shared.define(Number.prototype, {
    /** Thousands and up to three decimals, which is what scripts ask of it. @this {number} */
    toLocaleString() {
      const size = Math.abs(this)
      if (!(size < 1e21)) return `${this}`.replace('Infinity', '∞')
      // ICU rounds the shortest decimal form, not the binary value, so shift the point in the text.
      const [digits, exponent] = size.toExponential().split('e')
      const rounded = size < 1e12 ? Math.round(Number(`${digits}e${Number(exponent) + 3}`)) / 1000 : size
      const [whole, fraction] = `${rounded}`.split('.')
      const sign = this < 0 || Object.is(this, -0) ? '-' : ''
      return `${sign}${whole.replace(/\B(?=(\d{3})+$)/g, ',')}${fraction ? `.${fraction}` : ''}`
    },
  })

  for (const name of /** @type {const} */ (['toString', 'toTimeString'])) {
    const native = Date.prototype[name]
    shared.define(Date.prototype, {
      /** @this {Date} */
      [name]() {
        return native.call(this).replace(/GMT\+0000$/, '$& (Coordinated Universal Time)')
      },
    })
  }
}
