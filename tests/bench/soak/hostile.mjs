// Four hostile tenants and their model. Each uses two means at a time, and every route of the API all the time.
// usage: hostile.mjs PORT MODEL_PORT SECONDS_FOR_EACH_MEANS TOKEN...
import { once } from 'node:events'
import http from 'node:http'
import net from 'node:net'
import { buffer } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { MEANS } from './means.mjs'
import { serveModel } from './model.mjs'

const [port, modelPort, seconds] = process.argv.slice(2, 5).map(Number)
const SPACES = Buffer.alloc(6e6, ' ')
const NO_RUN = `/v1/runs/${'0'.repeat(26)}`
const seen = { statuses: {}, routes: {}, means: {} }
const count = (table, key) => (table[key] = (table[key] ?? 0) + 1)

// A body that is refused early is still being written when its request has ended, so only the socket hears of the error.
const connect = () => net.connect(port, '127.0.0.1').on('error', () => {})
const agent = Object.assign(new http.Agent({ keepAlive: true, timeout: 5000 }), { createConnection: connect })

class Tenant {
  runs = []
  sockets = []

  constructor(token) {
    this.authorization = `Bearer ${token}`
  }

  async send(method, path, body, patience = 20_000) {
    const headers = { authorization: this.authorization }
    const request = http.request({ agent, host: '127.0.0.1', port, method, path, headers, signal: AbortSignal.timeout(patience) })
    request.on('error', () => {})
    try {
      const [response] = await once(request.end(typeof body === 'object' ? JSON.stringify(body) : body), 'response')
      count(seen.statuses, response.statusCode)
      return { status: response.statusCode, body: await buffer(response) }
    } catch {
      return { status: 0 }
    }
  }

  /** Gives the path of the run, or that of no run if it was refused. */
  async start(script, fields = {}, query = '') {
    const { status, body } = await this.send('POST', `/v1/runs${query}`, { script, ...fields })
    if (status !== 200) return NO_RUN
    this.runs.push(`/v1/runs/${body.toString('latin1', 0, 100).match(/"run_id":"(\w+)"/)[1]}`)
    return this.runs.at(-1)
  }

  async startMany(most, script, fields) {
    const lane = async () => {
      while (most-- > 0) await this.start(script, fields)
    }
    await Promise.all(Array.from({ length: 8 }, lane))
  }

  /** Sends a request, or the start of one, and reads none of the response. */
  async stall(method, path, { body, declared, sent = 0 } = {}) {
    const text = body ? JSON.stringify(body) : ''
    const socket = connect().pause()
    this.sockets.push(socket)
    socket.write(`${method} ${path} HTTP/1.1\r\nauthorization: ${this.authorization}\r\n`)
    socket.write(`content-length: ${declared ?? text.length}\r\n\r\n${text}`)
    socket.write(SPACES.subarray(0, sent))
  }

  /** Makes room for the next means. A run that does not stop in time is left for later. */
  async cleanUp() {
    for (const socket of this.sockets.splice(0)) socket.destroy()
    const runs = this.runs.splice(0)
    const lane = async () => {
      for (let run; (run = runs.pop()); ) {
        await this.send('POST', `${run}/stop`, undefined, 200)
        if ((await this.send('DELETE', run)).status === 409) this.runs.push(run)
      }
    }
    await Promise.all(Array.from({ length: 32 }, lane))
    const finished = await this.send('GET', '/v1/runs?status=completed&limit=200')
    for (const run of finished.status === 200 ? JSON.parse(finished.body).runs : []) await this.send('DELETE', `/v1/runs/${run.run_id}`)
  }

  async useMeans(first) {
    const names = Object.keys(MEANS)
    for (let next = first; ; next += 2) {
      const two = [next, next + 1].map((number) => names[number % names.length])
      const started = Promise.all(two.map((name) => (count(seen.means, name), MEANS[name](this))))
      await Promise.all([started, sleep(seconds * 1000)])
      await this.cleanUp()
    }
  }

  async useRoutes(routes, first) {
    const edit = { script: "return await agent('edited')" }
    const bodies = { '/v1/runs': edit, resume: edit, preview: edit, answer: { call: 0, value: 'v'.repeat(1e6) }, '{file}': 'return 1' }
    for (let next = first; ; next++) {
      const [method, route] = routes[next % routes.length]
      const run = this.runs[(next * 7) % this.runs.length] ?? NO_RUN
      const path = route.replace('/v1/runs/{id}', run).replace('{call}', '0').replace('{name}', '0-1.jsonl').replace('{file}', 'w.js')
      const body = method === 'POST' || method === 'PUT' ? (bodies[route] ?? bodies[route.split('/').pop()]) : undefined
      count(seen.routes, `${method} ${route}`)
      await Promise.all([this.send(method, path, body, 1000), sleep(20)])
    }
  }
}

const READ = { name: 'Read', arguments: JSON.stringify({ file_path: '.claude/workflows/long.js' }) }
await serveModel(modelPort, async (body) => {
  if (body.length > 2e6) return { content: 'that was long' }
  if (body.includes('"hold ')) await sleep(seconds * 1000)
  if (!body.includes('"read on ')) return { content: '{}' }
  return { tool_calls: [0, 1, 2, 3].map((index) => ({ index, id: `c${body.length}-${index}`, type: 'function', function: READ })) }
})
const tenants = process.argv.slice(5).map((token) => new Tenant(token))
const { paths } = JSON.parse((await tenants[0].send('GET', '/openapi.json')).body)
const routes = Object.entries(paths).flatMap(([route, methods]) => Object.keys(methods).map((method) => [method.toUpperCase(), route]))
for (const [number, tenant] of tenants.entries()) {
  tenant.useMeans(number * 3)
  tenant.useRoutes(routes, number * 6)
}
process.on('message', () => process.send({ ...seen, allRoutes: routes.length, allMeans: Object.keys(MEANS).length }))
process.on('disconnect', () => process.exit())
