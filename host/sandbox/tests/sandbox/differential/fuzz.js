// Generates inputs for the parts of QuickJS that wfx has changed, and logs each input with what came of it.
// `args` is `{ seed }`. The log must be the same here and under V8.
/* global args, log */

let state = (args.seed * 2654435761 + 1) >>> 0 || 1
function below(limit) {
  state ^= state << 13
  state ^= state >>> 17
  state ^= state << 5
  return (state >>> 0) % limit
}
const pick = (choices) => choices[below(choices.length)]
const oneIn = (odds) => below(odds) === 0
const upTo = (most, make) => Array.from({ length: below(most + 1) }, make)

/** Spells out a string's code units, so that the log does not depend on the `JSON.stringify` under test. */
function escaped(text) {
  let result = ''
  for (let at = 0; at < text.length; at++) {
    const unit = text.charCodeAt(at)
    result += unit >= 32 && unit < 127 ? text[at] : '<' + unit.toString(16) + '>'
  }
  return result
}

function show(value) {
  if (typeof value === 'string') return '"' + escaped(value) + '"'
  if (typeof value !== 'object' || value === null) return Object.is(value, -0) ? '-0' : String(value)
  const fields = Object.keys(value).map((key) => escaped(key) + ':' + show(value[key]))
  return (Array.isArray(value) ? 'array' : 'object') + '(' + fields.join() + ')'
}

function check(kind, input, action) {
  let outcome
  try {
    outcome = show(action())
  } catch (error) {
    // Only `JSON.parse` promises V8's wording. Node 22 added the line and column to it.
    outcome = kind === 'parse' ? escaped(error.message.replace(/ \(line \d+ column \d+\)$/, '')) : error.name
  }
  log(kind + ' ' + show(input) + ' => ' + outcome)
}

// Strings cross the 16-byte steps of the SIMD loops, and are stored with one or two bytes for each character.
const NARROW = [...'aabbcAB019 _-.,$"\\/\n\t\0\x1f\x7f\x80éÿ']
const WIDE = [...NARROW, 'Ā', '审', '\u2028', '🚀', '\ud83d', '\ude80']
function text(alphabet = pick([NARROW, WIDE])) {
  return upTo(8, () => (oneIn(5) ? 'plain text '.repeat(7).slice(below(77)) : pick(alphabet))).join('')
}

// Regular expressions: regexp.h, libregexp.patch, and the short cut for `replace` in quickjs.patch.

const ATOMS = [...'abA1 é审🚀.', '\\d', '\\w', '\\s', '\\S', '\\n', '\\p{Nd}', '[ab]', '[^a]', '[a-z0-9]', '[\\,b]']
function term(depth) {
  if (oneIn(8)) return pick(['^', '$', '\\b', '(?:)'])
  if (depth && oneIn(8)) return pick(['(?=', '(?!']) + pattern(depth - 1) + ')'
  if (depth && oneIn(3)) {
    return pick(['(', '(?:']) + pattern(depth - 1) + ')' + pick(['', '', '?', '{2}', '{0,2}', '{1,2}?'])
  }
  return pick(ATOMS) + pick(['', '', '', '*', '+', '?', '*?', '{1,2}'])
}
function pattern(depth) {
  const sequence = () => term(depth) + upTo(2, () => term(depth)).join('')
  return oneIn(4) ? sequence() + '|' + sequence() : sequence()
}

const FLAG_GETTERS = ['hasIndices', 'global', 'ignoreCase', 'multiline', 'dotAll', 'unicode', 'unicodeSets', 'sticky']
function regularExpression() {
  // Backtracking is exponential in both engines, so patterns stay short, and one that repeats a group gets less text.
  let source = pattern(2)
  while (source.length > 40) source = pattern(2)
  // Under `v`, the V8 of Node 20 loses the negation of a class inside a repeated group.
  const mode = pick(['', '', 'u', source.includes('[^') && source.includes('(') ? 'u' : 'v'])
  const flags = [...'dgimsy'].filter((flag) => oneIn(flag === 'g' ? 2 : 4)).join('') + mode
  // V8 departs from the standard at a surrogate pair in two cases, which get text without one. Under `u` or `v` a
  // negative lookahead can match inside the pair, and under `gv` replacing an empty match before it may never end.
  const troublesV8 = (/[uv]/.test(flags) && source.includes('(?!')) || /g.*v/.test(flags)
  const alphabet = troublesV8 ? [...NARROW, '审'] : undefined
  const subject = text(alphabet).slice(0, source.includes('){') ? 10 : 30)
  const replacement = pick(['', '#', 'é', '审🚀', '<$&>', '$1', '$$', "$`$'", (match) => match.length])
  const start = below(3)
  for (const method of ['match', 'replace', 'split']) {
    check(method, [source, flags, subject, replacement, start], () => {
      const expression = new RegExp(source, flags)
      expression.lastIndex = start
      const result = subject[method](expression, method === 'replace' ? replacement : undefined)
      return [method === 'match' && result ? [result.index, ...result] : result, expression.lastIndex, expression.flags]
    })
  }
  // The short cuts must notice a getter that the script has replaced.
  const getter = pick(FLAG_GETTERS)
  const place = pick(['instance', 'subclass', 'prototype'])
  check('flags', [flags, getter, place], () => {
    const expression = place === 'subclass' ? new (class extends RegExp {})(source, flags) : new RegExp(source, flags)
    const holder = place === 'instance' ? expression : Object.getPrototypeOf(expression)
    const original = Object.getOwnPropertyDescriptor(holder, getter)
    const flipped = !expression[getter]
    Object.defineProperty(holder, getter, { get: () => flipped, configurable: true })
    const seen = expression.flags
    if (original) Object.defineProperty(holder, getter, original)
    return [seen, expression.flags]
  })
}

// JSON: json.h, and the copying of plain text in hooks.h.

const KEYS = ['a', 'b', 'id', 'file', 'line', 'é', '审', '', '0', '7', '07', '-1', '4294967295', '__proto__', 'length']
const digits = (most) => below(10) + upTo(most, () => below(10)).join('')
const space = () => (oneIn(5) ? pick([' ', '\n', '\t', '\r\n  ']) : '')
function numberJson() {
  const whole = oneIn(4) ? '0' : 1 + below(9) + digits(pick([2, 9, 18])).slice(1)
  const fraction = oneIn(2) ? '.' + digits(pick([2, 14])) : ''
  return pick(['', '-']) + whole + fraction + (oneIn(6) ? pick(['e', 'E+', 'e-']) + digits(2) : '')
}
function stringJson(content) {
  const unit = (it) => {
    if (it >= ' ' && it !== '"' && it !== '\\' && !oneIn(30)) return it
    const short = { '"': '\\"', '\\': '\\\\', '\n': '\\n', '\t': '\\t', '/': '\\/' }[it]
    return short ?? '\\u' + it.charCodeAt(0).toString(16).padStart(4, '0')
  }
  return '"' + content.split('').map(unit).join('') + '"'
}
function json(depth) {
  const padded = (it) => space() + it + space()
  const field = () => padded(stringJson(pick(KEYS))) + ':' + json(depth - 1)
  if (depth && oneIn(3)) return padded('[' + upTo(4, () => json(depth - 1)).join() + ']')
  if (depth && oneIn(2)) return padded('{' + upTo(4, field).join() + '}')
  return padded(oneIn(5) ? pick(['true', 'false', 'null']) : oneIn(2) ? numberJson() : stringJson(text()))
}
function jsonDocument() {
  const valid = json(3)
  check('parse', valid, () => JSON.parse(valid))
  check('stringify', valid, () => JSON.stringify(JSON.parse(valid), null, pick([0, 2, '\t'])))
  for (let round = 0; round < 3; round++) {
    const at = below(valid.length + 1)
    const rest = oneIn(5) ? '' : pick(['', ...'{}[]:+eEutfn', ...WIDE]) + valid.slice(at + below(2))
    const damaged = valid.slice(0, at) + rest
    check('parse', damaged, () => JSON.parse(damaged))
  }
}

// Template literals and `concat`: hooks.h.

function template() {
  const converted = []
  const part = (_, index) => {
    const convert = (result) => ({ toString: () => (converted.push(index), result()) })
    return pick([
      text,
      text,
      () => pick([0, -0, 7, -1, 2 ** 31 - 1, -(2 ** 31), 2 ** 31, 1.5, NaN, 10n, null, undefined, true, [1, [2]]]),
      () => below(2 ** 32) | 0,
      () => pick(WIDE).repeat(8190 + below(5)),
      () => 'x'.repeat(600) + text().padEnd(600),
      () => convert(text),
      () => (oneIn(3) ? pick([Symbol.iterator, convert(() => null.field)]) : ''),
    ])()
  }
  const [a, b, c] = Array.from({ length: 3 }, part)
  const summary = (result) => [result.length, result.slice(0, 120), result.slice(-120), result.indexOf('审')]
  check('template', state, () => summary(`${a}`))
  check('template', state, () => summary(`é${a}${b}-${c}`))
  check('concat', state, () => summary(text().concat(c, b, a)))
  log('converted ' + converted.join())
}

// Objects that share shapes: hooks.h.

const objects = Array.from({ length: 6 }, () => ({}))
function shapes() {
  for (let step = 0; step < 20; step++) {
    const slot = below(objects.length)
    const object = objects[slot]
    const key = oneIn(2) ? pick(KEYS.slice(0, 10)) : 'key' + below(24)
    const assign = () => Reflect.set(object, key, step)
    pick([
      ...Array(12).fill(assign),
      () => Reflect.deleteProperty(object, key),
      () => Reflect.defineProperty(object, key, { value: step, enumerable: oneIn(2), configurable: true }),
      () => Reflect.defineProperty(object, key, { get: () => key, enumerable: true, configurable: true }),
      () => Reflect.setPrototypeOf(object, pick([null, Object.prototype, { inherited: step }])),
      () => oneIn(4) && pick([Object.freeze, Object.seal, Object.preventExtensions])(object),
      () => (objects[slot] = pick([{}, { a: 1, b: 2 }, { b: 1, a: 2 }, { ...pick(objects) }])),
    ])()
  }
  const object = pick(objects)
  check('shape', state, () => [Object.getOwnPropertyDescriptors(object), object.inherited].map(withoutGetters))
}
function withoutGetters(value) {
  if (typeof value !== 'object') return typeof value === 'function' ? 'getter' : value
  return Object.entries(value).map(([key, field]) => [key, withoutGetters(field)])
}

// Copying and comparing bytes: bytes.h. Reusing blocks of many sizes: heap.h.

const survivors = []
function bytes() {
  const length = below(pick([40, 200, 700]))
  const array = Uint8Array.from({ length }, (_, index) => index * 7 + 1)
  const [to, from, end] = Array.from({ length: 3 }, () => below(length + 1))
  check('copyWithin', [length, to, from, end], () => array.copyWithin(to, from, end).join())
  check('fill', [length, from, end], () => array.fill(to, from, end).slice(to).join())
  check('zero', length, () => new Uint8Array(length).some(Boolean))
  const left = 'a'.repeat(from) + pick(NARROW) + 'b'.repeat(to)
  const right = 'a'.repeat(from) + pick(NARROW) + 'b'.repeat(pick([to, end]))
  check('compare', [from, to, end], () => [left < right, left === right, left > right])
  const slot = below(16)
  check('survivor', slot, () => survivors[slot])
  survivors[slot] = left
}

// Sorting with a comparator that is not consistent: sort.h.

function sorting() {
  const items = upTo(pick([8, 100]), (_, index) => (oneIn(3) ? below(50) : index))
  const comparator = pick([(a, b) => a - b, (a, b) => a > b, (a, b) => ((a * 31 + b) % 5) - 2])
  check('sort', items.join(), () => items.sort(comparator).join())
}

for (let round = 0; round < 100; round++) {
  for (const generate of [regularExpression, jsonDocument, template, shapes, bytes, sorting]) generate()
}
