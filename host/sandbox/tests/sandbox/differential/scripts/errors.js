const data = { list: null, count: 3, inner: {} }
const nothing = data.missing
const attempts = [
  () => nothing.title,
  () => data.list[0],
  () => data.list.map((it) => it),
  () => (nothing.title = 1),
  () => data.count.map((it) => it),
  () => data.inner.run(1, data.count),
  () => nothing(),
  () => globalThis.eval('undeclared'),
  () => [].reduce((a, b) => a + b),
  () => new Array(-1),
  () => new Date('soon').toISOString(),
  () => JSON.stringify({ n: 1n }),
  () => Object.keys(nothing),
  () => Object.entries(data.list),
  () => late,
  () => {
    throw new AggregateError([], 'several', { cause: 1 })
  },
]
for (const attempt of attempts) {
  try {
    attempt()
  } catch (error) {
    log(`${error} | ${error.stack.split('\n')[0]} | ${JSON.stringify(error)}`)
    await agent(`repair this: ${error.message}`)
  }
}
const late = 1
class Refusal extends Error {
  name = 'Refusal'
}
const refusal = new Refusal('no', { cause: 'because' })
return [`${refusal}`, refusal.cause, refusal instanceof Error, Object.prototype.toString.call(refusal), { ...refusal }]
