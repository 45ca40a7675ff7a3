// Other functions, such as `pow` and `sin`, round differently even between versions of V8.
let seed = 13
const next = () => (seed = (seed * 48271) % 2147483647) / 2147483647
const samples = [0, -1, NaN, Infinity, 5e-324, 1e-310, 1e308, 1 + 2 ** -30, 1 - 2 ** -30, 8.000001, 1e15, 0.001]
for (let n = 1; n <= 500; n++) samples.push(n, next(), next() * 20, next() * 1e9)
for (const x of samples)
  log([x, ...['log', 'log2', 'log10', 'log1p', 'exp', 'cbrt'].map((name) => Math[name](x))].join(' '))
for (let n = 0; n < 15; n++) log(`${2 ** (n * 9)} ${2 ** -n} ${10 ** n} ${1.5 ** n} ${n ** 2} ${Math.pow(n, 3)}`)
