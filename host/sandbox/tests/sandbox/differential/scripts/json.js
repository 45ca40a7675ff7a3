let seed = 3
const next = (below) => (seed = (seed * 48271) % 2147483647) % below
function attempt(text) {
  try {
    return JSON.stringify(JSON.parse(text))
  } catch (error) {
    // Node 22 added the line and column.
    return `${error}`.replace(/ \(line \d+ column \d+\)$/, '').toWellFormed()
  }
}
const documents = [
  '{"name":"a\\n\\"b\\u00e9\\ud83d","list":[1,-2.50,3e2,0.1E-7,true,false,null],"nested":{"10":{},"2":[],"a":1,"a":2}}',
  '[ "é审查🚀", 12345678901234567890, -0, 0.30000000000000004 ,\r\n\t{ "__proto__" : 1, "é": "a long and plain run of text" } ]',
  '{"a":1,"b":"x"}',
]
const noise = [...'{}[]",:\\-+.0eEtu \n\'/é审x\0']
for (const text of documents) {
  for (let at = 0; at <= text.length; at++) {
    log(attempt(text.slice(0, at)))
    log(attempt(text.slice(0, at) + text.slice(at + 1)))
    for (let n = 0; n < 8; n++) log(attempt(text.slice(0, at) + noise[next(noise.length)] + text.slice(at + next(2))))
  }
}
for (const text of [
  undefined,
  NaN,
  {},
  null,
  'Sure! Here is the JSON you asked for: {}',
  '```json\n{}\n```',
  '\ufeff{}',
  '1e999',
])
  log(attempt(text))

const value = {
  b: 1,
  4294967295: 'big',
  7: 'x',
  '-1': 0,
  '07': 1,
  a: [undefined, () => {}, Symbol.iterator, NaN],
  date: new Date(0),
  gone: undefined,
}
Object.assign(value, {
  map: new Map([[1, 2]]),
  boxed: Object('s'),
  own: { toJSON: (key) => `as ${key}` },
  text: '\x00\x1f\x7f\u2028 \udc00\ud800 é "\\/'.repeat(3),
})
return [
  JSON.stringify(value, null, 2),
  JSON.stringify(value, ['a', 'b', 7], '\t--'),
  JSON.stringify([{}, [], [[]]], (_, it) => it, 20),
  JSON.parse('{"a":[1,2,{"b":3}]}', (key, it) => (key === '0' ? undefined : typeof it === 'number' ? it * 2 : it)),
  await agent('json {"z":1,"1":2.0,"y":[1e2]}', { schema: {} }),
  await agent(JSON.stringify(args)),
]
