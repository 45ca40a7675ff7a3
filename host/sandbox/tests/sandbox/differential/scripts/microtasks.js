const tick = async (name, count) => {
  for (let n = 0; n < count; n++) log(`${name} ${await n}`)
}
async function* numbers() {
  try {
    yield 1
    yield Promise.resolve(2)
    yield* [3, Promise.resolve(4)]
    return await agent('last number')
  } finally {
    log('generator closed')
  }
}
const thenable = { then: (resolve) => (log('then called'), resolve('thenable')) }
await Promise.all([
  tick('clock', 30),
  (async () => Promise.resolve('returned promise'))().then(log),
  (async () => await Promise.resolve('awaited promise'))().then(log),
  (async () => thenable)().then(log),
  Promise.resolve()
    .finally(() => log('finally'))
    .then(() => log('after finally')),
  Promise.reject(new Error('caught'))
    .then(log)
    .catch((error) => log(error.message)),
  Promise.all([1, thenable]).then(() => log('all')),
  Promise.allSettled([1, Promise.reject(2)]).then(() => log('allSettled')),
  Promise.any([Promise.reject(1), 2]).then(() => log('any')),
  Promise.race([thenable, 2]).then((winner) => log(`race ${winner}`)),
  parallel([() => 1, async () => 2]).then(() => log('parallel')),
  pipeline(
    [1],
    (n) => n,
    async (n) => n,
  ).then(() => log('pipeline')),
  (async () => {
    for await (const n of numbers()) log(`yielded ${n}`)
    for await (const n of numbers()) if (n > 1) break
  })(),
])
