// A model on loopback, in the format of Chat Completions. It keeps a request open until the test lets it go.

import { createServer } from 'node:http'
import { json } from 'node:stream/consumers'

export class Model {
  /** Each request so far, as `{ model, prompt }`. */
  requests = []
  /**
   * Gives one of these, at once or later: `{ text }`, `{ tool, input }`, `{ tools: [{ tool, input }] }`, `{ declined }`
   * for the model's own refusal, or `{ refusal, status, headers }` for the provider's.
   */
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

  /** The model of each request so far whose prompt has `word` in it. */
  asked(word = '') {
    return this.requests.filter(({ prompt }) => prompt.includes(word)).map(({ model }) => model)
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
    const reply = await this.reply({ model, prompt, toolTurns })
    const { text, declined, refusal, status = 400, headers, tools = reply.tool && [reply], tokens = [100, 10] } = reply
    if (refusal) return response.writeHead(status, headers).end(JSON.stringify({ error: { message: refusal } }))

    const uses = tools?.map(({ tool, input }, index) => ({
      index,
      id: `use${this.requests.length}-${index}`,
      type: 'function',
      function: { name: tool, arguments: JSON.stringify(input) },
    }))
    const chunks = [
      { choices: [{ index: 0, delta: uses ? { tool_calls: uses } : { content: text, refusal: declined } }] },
      { choices: [{ index: 0, delta: {}, finish_reason: uses ? 'tool_calls' : 'stop' }] },
      { choices: [], usage: { prompt_tokens: tokens[0], completion_tokens: tokens[1] } },
    ]
    response.writeHead(200, { 'content-type': 'text/event-stream' })
    response.end(
      [...chunks.map((chunk) => JSON.stringify(chunk)), '[DONE]'].map((data) => `data: ${data}\n\n`).join(''),
    )
  }
}
