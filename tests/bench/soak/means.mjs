// The ways in which a tenant can make a server work or hold memory. Each is given a `Tenant`, and starts its work.

const sleep = (ms) => `await new Promise((go) => setTimeout(go, ${ms}))`
const each = (count, call) => `await parallel(Array.from({length: ${count}}, (_, i) => () => ${call}))`
const times = (count, work) => Promise.all(Array.from({ length: count }, (_, i) => work(i)))

export const MEANS = {
  async schemas(tenant) {
    const patterns = 'Object.fromEntries([...Array(8).keys()].map((k) => [`p${k}`, {pattern: `\\\\p{L}{20}${args}-${i}-${k}`}]))'
    await times(3, (args) => tenant.start(each(300, `agent('fit', {schema: {type: 'object', properties: ${patterns}}})`), { args }))
  },

  rejectedPrompts: (tenant) =>
    tenant.startMany(40, `const prompt = 'x'.repeat(70e3)
      for (let i = 0; i < 900; i++) await agent(prompt, {agentType: 'unknown'}).catch(() => {})
      ${sleep(36e5)}`),

  busyScripts: (tenant) =>
    tenant.startMany(128, 'const kept = new Uint8Array(56e6).fill(1); for (let i = 0; i < 3e7; i++) kept[i] = i; return 1'),

  unfinishedUploads: (tenant) => times(300, () => tenant.stall('POST', '/v1/runs', { declared: 6e6, sent: 5.9e6 })),

  longCalls: (tenant) => times(4, () => tenant.start(each(64, 'agent(`hold ${i}`)'), { concurrency: 64 })),

  async idleStreams(tenant) {
    const run = await tenant.start(sleep(36e5))
    await times(900, () => tenant.stall('GET', `${run}/events`))
  },

  async loopsAndRecursion(tenant) {
    await tenant.startMany(32, 'while (true) {}')
    await tenant.startMany(8, 'const down = () => down() + 1; down()')
    await tenant.startMany(96, 'const down = (n) => { if (n) down(n - 1); else while (true) {} }; down(8000)')
  },

  async unreadResults(tenant) {
    const script = "log('y'.repeat(4e6)); return 'z'.repeat(4e6)"
    const run = await tenant.start(script, {}, '?wait=true')
    await times(100, () => tenant.stall('POST', '/v1/runs?wait=true', { body: { script } }))
    for (const part of ['', '/events', '/details', '/bundle']) await times(100, () => tenant.stall('GET', run + part))
  },

  largePrompts: (tenant) => tenant.startMany(20, each(15, "agent(`${i} ` + 'p'.repeat(3e6))")),

  async longConversations(tenant) {
    await tenant.send('PUT', '/v1/workflows/long.js', `${'// a line of a long file, to be read again and again\n'.repeat(15e3)}return 1`)
    await times(4, () => tenant.start(each(64, 'agent(`read on ${i}`)'), { concurrency: 64 }))
  },

  floodsOfLogs: (tenant) =>
    tenant.startMany(30, `for (let turn = 0; ; turn++) { for (let i = 0; i < 1000; i++) log('l'.repeat(6000)); ${sleep(0)} }`),

  largeArgs: (tenant) => tenant.startMany(60, sleep(36e5), { args: 'a'.repeat(4e6) }),

  manySmallRuns: (tenant) => tenant.startMany(1000, `while (true) { await agent('again'); ${sleep(50)} }`),
}
