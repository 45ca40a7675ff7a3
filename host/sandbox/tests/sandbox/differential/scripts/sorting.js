let seed = 7
const next = (below) => (seed = (seed * 48271) % 2147483647) % below
const digest = (numbers) => numbers.reduce((hash, n) => (Math.imul(hash, 31) + n) | 0, 0)
const rank = { 0: 2, 1: 0, 3: 1 }
const comparators = {
  ascending: (a, b) => a.value - b.value,
  ties: (a, b) => (a.value % 4) - (b.value % 4),
  boolean: (a, b) => a.value > b.value,
  neverEqual: (a, b) => (a.value > b.value ? 1 : -1),
  missingRank: (a, b) => rank[a.value % 4] - rank[b.value % 4],
  shuffle: () => next(3) - 1,
  mostlyRight: (a, b) => (next(40) ? a.value - b.value : b.value - a.value),
}
const shapes = {
  random: () => next(1000),
  rising: (n) => n + next(4),
  falling: (n) => 5000 - n,
  saw: (n) => n % 97,
  blocks: (n) => (((n >> 5) * 7919) % 50) * 40 + (n % 32),
}
for (const size of [0, 1, 2, 3, 10, 33, 63, 64, 65, 130, 500, 2100]) {
  for (const [shape, value] of Object.entries(shapes)) {
    for (const [name, compare] of Object.entries(comparators)) {
      const compared = []
      const items = Array.from({ length: size }, (_, id) => ({ id, value: value(id) }))
      items.sort((a, b) => (compared.push(a.id, b.id), compare(a, b)))
      log(`${size} ${shape} ${name} ${compared.length} ${digest(compared)} ${digest(items.map((it) => it.id))}`)
    }
  }
}
const holes = [3, undefined, 1, 10, 2]
delete holes[2]
const interrupted = Array.from({ length: 200 }, () => next(99))
try {
  interrupted.sort((a, b) => (next(900) ? a - b : a.b.c))
} catch (error) {
  log(error.message)
}
return [
  holes.sort(),
  4 in holes,
  [10, 9, 'a', 'B', null, true, [2]].sort(),
  [3, 1, 2].toSorted(),
  interrupted,
  [...new Int8Array([3, -1, 2]).sort()],
]
