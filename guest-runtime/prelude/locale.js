// Makes the functions that depend on the locale and time zone behave as Node's do in English and UTC.

;(/** @type {Shared} */ shared) => {
  const { collate } = shared

  /** The bits that src/collate.rs reads. @type {Record<string, number | undefined>} */
  const SENSITIVITY = { base: 1 | 2, case: 1, accent: 2, variant: 0 }
  const NUMERIC = 4
  const IGNORE_PUNCTUATION = 8
  const UPPER_FIRST = 16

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
    localeCompare(other, _locale, options) {
      if (this == null) throw new TypeError('String.prototype.localeCompare called on null or undefined')
      return collate(`${this}`, `${other}`, options === undefined ? 0 : settings(options))
    },
  })

  shared.define(Number.prototype, {
    /** Thousands and up to three decimals, which is what scripts ask of it. @this {number} */
    toLocaleString() {
      if (!isFinite(this)) return `${this}`.replace('Infinity', '∞')
      // ICU rounds the shortest decimal form of a number, not its binary value.
      const [lead, exponent] = Math.abs(this).toExponential().split('e')
      const kept = Math.max(0, Number(exponent) + 5)
      const tenThousandths = BigInt(lead.replace('.', '').padEnd(kept, '0').slice(0, kept))
      const digits = `${(tenThousandths + 5n) / 10n}`.padStart(4, '0')
      const sign = this < 0 || Object.is(this, -0) ? '-' : ''
      const whole = digits.slice(0, -3).replace(/\B(?=(\d{3})+$)/g, ',')
      return sign + whole + `.${digits.slice(-3)}`.replace(/\.?0*$/, '')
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
