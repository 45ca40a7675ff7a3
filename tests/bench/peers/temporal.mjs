// `record ADDRESS` runs the chain and saves its history and its bundle in the current folder. `replay` replays them.
import assert from 'node:assert/strict'
import { readFileSync, writeFileSync } from 'node:fs'
import proto from '@temporalio/proto'
import * as temporal from '@temporalio/worker'

const { History } = proto.temporal.api.history.v1
const [mode, address] = process.argv.slice(2)
const workflowBundle = { codePath: `${process.cwd()}/bundle.js` }
temporal.Runtime.install({ logger: new temporal.DefaultLogger('ERROR') })

if (mode === 'replay') {
  await temporal.Worker.runReplayHistory({ workflowBundle }, History.decode(readFileSync('history')))
} else {
  const { Client, Connection } = await import('@temporalio/client')
  writeFileSync('bundle.js', (await temporal.bundleWorkflowCode({ workflowsPath: `${import.meta.dirname}/temporal-workflow.js` })).code)
  const connection = await temporal.NativeConnection.connect({ address })
  const activities = { answer: async (prompt) => `an answer to ${prompt}` }
  const worker = await temporal.Worker.create({ connection, taskQueue: 'chain', workflowBundle, activities })
  const client = new Client({ connection: await Connection.connect({ address }) })
  const handle = await client.workflow.start('chain', { taskQueue: 'chain', workflowId: 'chain' })
  assert.equal(await worker.runUntil(handle.result()), 1000)
  writeFileSync('history', History.encode(await handle.fetchHistory()).finish())
}
process.exit(0)
