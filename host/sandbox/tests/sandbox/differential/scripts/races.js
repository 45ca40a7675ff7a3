const sleep = (ms, value) => new Promise((resolve) => setTimeout(resolve, ms, value))
const winners = []
for (let round = 0; round < 12; round++) {
  let timer
  const timeout = new Promise((_, reject) => (timer = setTimeout(() => reject(new Error('late')), round * 15)))
  winners.push(
    await Promise.race([agent(`slow ${round}`), agent(`fast ${round}`), timeout]).catch((error) => error.message),
  )
  clearTimeout(timer)
}
const settled = await Promise.allSettled([
  agent('reject no such type', { agentType: 'x' }),
  agent('fine'),
  sleep(0.5, 'slept'),
])
const first = await Promise.any([agent('reject one'), agent('two'), sleep(-1, 'at once')])

const queue = Array.from({ length: 30 }, (_, n) => n)
const done = []
async function worker(name) {
  for (let job; (job = queue.shift()) !== undefined;) done.push(await agent(`${name} takes ${job}`))
}
await Promise.all(['a', 'b', 'c'].map(worker))
return [winners, settled.map((it) => it.value ?? `${it.reason}`), first, done]
