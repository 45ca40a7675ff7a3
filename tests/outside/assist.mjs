// Drives every tool of `wfx mcp` with the official MCP TypeScript SDK, and prints the protocol version that it spoke.
//
// usage: node assist.mjs TOOLS sdk|client AGENT
// AGENT echoes its prompts, and holds one that begins with `slow` until the file `go` exists.

import assert from 'node:assert/strict'
import { writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import process from 'node:process'

const [tools, line, agent] = process.argv.slice(2)
const require = createRequire(`${tools}/`)
const modern = line === 'client'
const { Client } = require(modern ? '@modelcontextprotocol/client' : '@modelcontextprotocol/sdk/client/index.js')
const { StdioClientTransport } = require(
  modern ? '@modelcontextprotocol/client/stdio' : '@modelcontextprotocol/sdk/client/stdio.js',
)

const used = new Set()

async function connect() {
  const client = new Client({ name: 'driver', version: '1' }, modern ? { versionNegotiation: { mode: 'auto' } } : {})
  const transport = new StdioClientTransport({ command: 'wfx', args: ['mcp', '--agent', agent], env: process.env })
  let version
  transport.setProtocolVersion = (agreed) => (version = agreed)
  await client.connect(transport)
  async function text(name, args = {}, options = {}) {
    used.add(name)
    const reply = await client.callTool({ name, arguments: args }, ...(modern ? [options] : [undefined, options]))
    assert.ok(!reply.isError, reply.content[0].text)
    return reply.content[0].text
  }
  return { client, version, text, call: async (...request) => JSON.parse(await text(...request)) }
}

const script = "phase('Work'); return [await agent(args.first), await agent('slow', { retrySafe: true })]"
const args = { first: 'fast' }

const first = await connect()
const { tools: offered } = await first.client.listTools()
assert.match(offered.find((tool) => tool.name === 'run').description, /agent\(.*parallel\(.*pipeline\(/s)
assert.match(await first.text('guide'), /## Traps/)
assert.deepEqual((await first.call('models')).server.grants, [])
assert.equal((await first.call('check', { script, args })).simulation.calls, 2)
assert.equal((await first.call('check', { script: 'return (' })).ok, false)
assert.ok((await first.client.callTool({ name: 'run', arguments: { script: 'return (' } })).isError)

const { runId, status } = await first.call('run', { script, args, maxConcurrency: 2, model: 'any' })
assert.equal(status, 'running')
assert.deepEqual((await first.call('list')).runs.map((run) => run.runId), [runId])

// Wait until progress shows the first call done, and then give up waiting, which must not stop the run.
const halfway = new AbortController()
const onprogress = ({ progress, total }) => progress === 1 && total === 2 && halfway.abort()
await assert.rejects(first.call('wait', { runId }, { onprogress, signal: halfway.signal }))
assert.ok(halfway.signal.aborted)
await first.client.close()

const { client, version, call } = await connect()
assert.deepEqual((await call('list')).runs, [])
assert.equal((await call('list', { all: true })).runs[0].status, 'running')
assert.equal((await call('status', { runId, show: 'calls' })).page.text, '0 done fast\n1 running slow\n')
assert.equal(JSON.parse((await call('status', { runId, call: 0 })).page.text).answer, 'fast')
assert.equal((await call('stop', { runId })).status, 'stopped')
assert.equal((await call('resume', { runId })).status, 'running')

const revised = await call('revise', { runId, script: script.replace("'slow'", "'slow too'") })
assert.deepEqual([revised.forkedFrom, revised.reuse.reused], [runId, 1])
writeFileSync('go', '')
assert.deepEqual((await call('wait', { runId: revised.runId })).result, ['fast', 'slow too'])

const again = await call('run', { resumeFromRunId: revised.runId, waitSeconds: 50 })
assert.deepEqual([again.status, again.calls.live], ['completed', 0])

assert.match((await call('changes', { runId: again.runId })).patch, /^\+fast$/m)
for (const name of ['apply', 'undo']) {
  await assert.rejects(call(name, { runId: again.runId }), /needs the `write` grant/)
}
await client.close()

assert.deepEqual([...used].sort(), offered.map((tool) => tool.name).sort())
process.stdout.write(`${version}\n`)
