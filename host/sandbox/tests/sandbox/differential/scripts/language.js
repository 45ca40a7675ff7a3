const args = 'a script may shadow the globals'
class Ledger {
  static #made = 0
  static {
    this.kind = 'ledger'
  }
  #entries = new Map()
  id = ++Ledger.#made
  add(key, ...values) {
    this.#entries.set(key, [...(this.#entries.get(key) ?? []), ...values])
    return this
  }
  *[Symbol.iterator]() {
    yield* this.#entries
  }
}
const ledger = new Ledger().add('b', 1).add(NaN, 2).add('b', 3, 4).add(-0, 5)
const { a = 1, b: [first, , third = 9] = [7], ...others } = { z: 1, 2: 'two', y: null, 1: 'one' }
others.y ??= 'filled'
others.z &&= others.missing?.deep.deeper ?? 'default'
delete others[2]
others.x = typeof hoisted
function hoisted() {
  return typeof this
}
const visited = []
outer: for (const row of [1, 2, 3]) {
  for (const key in Object.assign(Object.create({ inherited: 1 }), others)) {
    if (row === 2) continue outer
    visited.push(() => `${row}${key}`)
  }
}
const reads = []
const watched = new Proxy({ n: 1 }, { get: (target, key) => (reads.push(String(key)), target[key]) })
const set = new Set('mississippi')
for (const letter of set) if (letter === 'i') set.add('!').delete('s')

// Objects that share their first keys must not share later changes.
const rows = Array.from({ length: 600 }, (_, n) => ({ id: n, [`k${n % 300}`]: n, last: true }))
for (const row of rows) {
  if (row.id % 3 === 0) delete row.id
  else if (row.id % 5 === 0) Object.defineProperty(row, 'last', { enumerable: false })
  else if (row.id % 7 === 0) Object.freeze(row)
  else row.extra = Object.isFrozen(row)
}
return [
  [
    args,
    [...ledger],
    Ledger.kind,
    ledger.id,
    a,
    first,
    third,
    others,
    hoisted(),
    visited.map((read) => read()),
    `${JSON.stringify(watched)}`,
    reads,
  ],
  [
    [...set],
    [1, [2, [3, [4]]]].flat(2),
    [1, 2, 3].findLast((n) => n < 3),
    [1, 2, 3].with(1, 0).toReversed(),
    [1, 2, 3, 4].copyWithin(0, 2),
  ],
  [
    Object.fromEntries(new Map([['k', 1]])),
    Object.hasOwn(others, 'x'),
    new Float32Array([0.1]),
    [] + {},
    '3' * '4',
    others.missing == 0,
    [10] > [9],
  ],
  rows,
]
