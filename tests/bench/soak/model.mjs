// A model on loopback, in OpenAI's chat format.
import { once } from 'node:events'
import http from 'node:http'
import { buffer } from 'node:stream/consumers'

/** `reply(body)` is given the bytes of a request, and resolves to the message's fields. */
export async function serveModel(port, reply) {
  const server = http.createServer(async (request, response) => {
    const body = await buffer(request).catch(() => undefined)
    if (!body) return
    const delta = await reply(body)
    const choices = [{ index: 0, delta, finish_reason: delta.tool_calls ? 'tool_calls' : 'stop' }]
    const event = { choices, usage: { prompt_tokens: 10, completion_tokens: 5 } }
    response.writeHead(200, { 'content-type': 'text/event-stream' })
    response.end(`data: ${JSON.stringify(event)}\n\ndata: [DONE]\n\n`)
  })
  await once(server.listen({ host: '127.0.0.1', port, backlog: 4096 }), 'listening')
  return server
}
