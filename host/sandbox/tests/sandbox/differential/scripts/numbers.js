let seed = 11
const next = () => (seed = (seed * 48271) % 2147483647) / 2147483647
const samples = [
  0,
  -0,
  0.5,
  1.5,
  2.5,
  -2.5,
  1.005,
  1.0005,
  0.1 + 0.2,
  1e21,
  1e-7,
  999.9995,
  1234567.891,
  2 ** 53,
  5e-324,
  NaN,
  -Infinity,
]
for (let n = 0; n < 400; n++)
  samples.push(Number(`${next() - 0.3}e${Math.floor(next() * 30 - 8)}`), Math.floor(next() * 1e5) / 1000)
for (const x of samples) {
  log(
    [x, x.toFixed(0), x.toFixed(2), x.toPrecision(3), x.toExponential(1), x.toExponential(), x.toLocaleString()].join(
      ' ',
    ),
  )
  log(
    [
      Math.round(x),
      Math.trunc(x),
      x | 0,
      x >>> 0,
      x % 7,
      Math.fround(x),
      parseInt(`${x}`),
      parseFloat(`${x}px`),
      JSON.parse(JSON.stringify(x)),
    ].join(' '),
  )
  log([(x | 0).toString(2), (x | 0).toString(16), (x >>> 0).toString(36), Math.sqrt(x)].join(' '))
}
return [
  ['', ' 1 ', '0x1f', '0b11', '1e3', '1_0', '.5', '5.', '+Infinity', '1,000'].map((text) => `${Number(text)}`),
  [`${2n ** 100n}`, `${-7n / 2n}`, 255n.toString(16), Number(2n ** 64n), `${BigInt.asIntN(8, 200n)}`],
  [
    Math.max(),
    Math.min(0, -0),
    Math.clz32(5),
    Math.imul(2 ** 31, 3),
    Math.sign(-3),
    Math.hypot(3, 4),
    10 ** 15,
    2 ** -20,
  ],
]
