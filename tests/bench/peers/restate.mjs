// A Restate service with one workflow, which makes as many durable calls as it is told, in a chain or at once.
import { createServer } from 'node:http2'
import { RestatePromise, createEndpointHandler, workflow } from '@restatedev/restate-sdk'

async function run(context, { calls, fanned }) {
  const call = (i) => context.run(`call ${i}`, () => `an answer to call ${i}`)
  if (fanned) return (await RestatePromise.all(Array.from({ length: calls }, (_, i) => call(i)))).length
  let done = 0
  for (let i = 0; i < calls; i++) if (await call(i)) done++
  return done
}

const services = [workflow({ name: 'flow', handlers: { run } })]
createServer(createEndpointHandler({ services })).listen(Number(process.argv[2]), '127.0.0.1')
