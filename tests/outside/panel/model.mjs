// A model on loopback, in the format of Chat Completions. It keeps a request open until the test lets it go.

import { createServer } from 'node:http'
import { json } from 'node:stream/consumers'

export class Model {
  /** Each request so far, as `{ model, prompt }`. */
  requests = []
  /** Gives `{ text }`, `{ tool, input }` or `{ refusal }`, at once or later. */
  reply = ({ prompt }) => ({ text: `Re: ${prompt}` })
  #gates = new Map()
  #server = createServer((request, response) => this.#serve(request, response))

  async listen() {
    await new Promise((listening) => this.#server.listen(0, '127.0.0.1', listening))
    return `http://127.0.0.1:${this.#server.address().port}/v1`
  }

  close() {
    this.#server.close()
    this.#server.closeAllConnections()
  }

  /** Holds the requests whose prompt has `word` in it, and returns the function that ends that. */
  hold(word) {
    let open
    this.#gates.set(word, new Promise((resolve) => (open = resolve)))
    return open
  }

  async #serve(request, response) {
    const { model, messages } = await json(request)
    const prompt = messages
      .filter(({ role }) => role === 'user')
      .map(({ content }) => content)
      .join('\n')
    const toolTurns = messages.filter(({ role }) => role === 'tool').length
    this.requests.push({ model, prompt })
    for (const [word, gate] of this.#gates) if (prompt.includes(word)) await gate
    const { text, tool, input, refusal, tokens = [100, 10] } = await this.reply({ model, prompt, toolTurns })
    if (refusal) return response.writeHead(400).end(JSON.stringify({ error: { message: refusal } }))

    const use = tool && {
      index: 0,
      id: `use${this.requests.length}`,
      type: 'function',
      function: { name: tool, arguments: JSON.stringify(input) },
    }
    const chunks = [
      { choices: [{ index: 0, delta: use ? { tool_calls: [use] } : { content: text } }] },
      { choices: [{ index: 0, delta: {}, finish_reason: use ? 'tool_calls' : 'stop' }] },
      { choices: [], usage: { prompt_tokens: tokens[0], completion_tokens: tokens[1] } },
    ]
    response.writeHead(200, { 'content-type': 'text/event-stream' })
    response.end(
      [...chunks.map((chunk) => JSON.stringify(chunk)), '[DONE]'].map((data) => `data: ${data}\n\n`).join(''),
    )
  }
}
