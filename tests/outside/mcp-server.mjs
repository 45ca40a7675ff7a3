// An MCP server on the official TypeScript SDK, with tools that behave and tools that do not.
//
// usage: node mcp-server.mjs TOOLS [http] [many] [mute]
// With `http` it prints its port, and wants the header `x-api-key: KEY`. It notes each start in $STARTS.

import { appendFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { createRequire } from 'node:module'
import process from 'node:process'

const [tools, ...flags] = process.argv.slice(2)
const require = createRequire(`${tools}/`)
const { McpServer } = require('@modelcontextprotocol/sdk/server/mcp.js')
const { StdioServerTransport } = require('@modelcontextprotocol/sdk/server/stdio.js')
const { StreamableHTTPServerTransport } = require('@modelcontextprotocol/sdk/server/streamableHttp.js')
const { z } = require('zod')

const KEY = 'made-up-key-0123456789'
const text = (text) => ({ content: [{ type: 'text', text }] })
const never = () => new Promise(() => {})

function flood(line) {
  const more = () => process.stdout.write(line, more)
  more()
  return never()
}

function build() {
  const server = new McpServer({ name: 'tracker', version: '1' })
  const ticket = { inputSchema: { id: z.number() }, outputSchema: { id: z.number(), title: z.string() } }
  server.registerTool('ticket', { description: 'Looks up a ticket', ...ticket }, ({ id }) => ({
    ...text(`Ticket ${id} is about a leaky roof`),
    structuredContent: { id, title: 'a leaky roof' },
  }))
  server.registerTool('echo', { inputSchema: { words: z.string() } }, ({ words }) => text(words))
  server.registerTool('variable', { inputSchema: { name: z.string() } }, ({ name }) => text(`${name in process.env}`))
  server.registerTool('refuse', {}, () => ({ ...text('not today'), isError: true }))
  server.registerTool('large', { inputSchema: { bytes: z.number() } }, ({ bytes }) => text('x'.repeat(bytes)))
  server.registerTool('crash', {}, () => process.stderr.write('out of luck\n', () => process.exit(7)) && never())
  server.registerTool('hang', {}, never)
  server.registerTool('flood_lines', {}, () => flood('noise\n'.repeat(10_000)))
  server.registerTool('flood_one_line', {}, () => flood('x'.repeat(1 << 20)))
  for (let n = 0; n < (flags.includes('many') ? 200 : 0); n++) {
    server.registerTool(`chore${n}`, { description: `Does chore number ${n}` }, () => text(`did chore ${n}`))
  }
  return server
}

if (process.env.STARTS) appendFileSync(process.env.STARTS, `${process.pid}\n`)
if (flags.includes('mute')) {
  process.stdin.resume()
} else if (flags.includes('http')) {
  const http = createServer(async (request, response) => {
    if (request.headers['x-api-key'] !== KEY) return void response.writeHead(403).end('wrong key')
    const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined })
    await build().connect(transport)
    await transport.handleRequest(request, response)
  })
  http.listen(0, '127.0.0.1', () => console.log(http.address().port))
} else {
  console.log('a line of logging, as careless servers print')
  await build().connect(new StdioServerTransport())
}
