// `wfx serve` on PostgreSQL with its default durability, beside DBOS, which is a library and pays for no HTTP.
import { chownSync } from 'node:fs'
import { DBOS } from '@dbos-inc/dbos-sdk'
import { folder, freePort, run, start, until } from './kit.mjs'
import { compare, wfx } from './serving.mjs'

export const title = '`serve` on PostgreSQL'

/** Gives the engine that `startEngine` makes from the URL of a new database server. */
async function onPostgres(startEngine) {
  const [dir, port] = [folder(), await freePort()]
  // PostgreSQL refuses to run as root.
  const user = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : {}
  if (user.uid) chownSync(dir, user.uid, user.gid)
  run(dir, ['initdb', '-D', 'data', '-U', 'bench', '-A', 'trust'], user)
  const server = start(dir, ['postgres', '-D', 'data', '-h', '127.0.0.1', '-p', `${port}`, '-k', ''], user)
  await until('PostgreSQL', () => run(dir, ['pg_isready', '-h', '127.0.0.1', '-p', `${port}`, '-U', 'bench', '-d', 'postgres']))
  const { flow, stop } = await startEngine(`postgres://bench:unused@127.0.0.1:${port}/postgres`)
  return { flow, stop: () => stop().then(() => server.stop('SIGINT')) }
}

async function dbos(systemDatabaseUrl) {
  const call = (i) => DBOS.runStep(async () => `an answer to call ${i}`, { name: `call ${i}` })
  const flow = DBOS.registerWorkflow(async (calls, fanned) => {
    if (fanned) return (await Promise.all(Array.from({ length: calls }, (_, i) => call(i)))).length
    let done = 0
    for (let i = 0; i < calls; i++) if (await call(i)) done++
    return done
  }, { name: 'flow' })
  DBOS.setConfig({ name: 'bench', systemDatabaseUrl, logLevel: 'error', enableOTLP: false })
  await DBOS.launch()
  return { flow: (calls, fanned) => flow(calls, fanned), stop: () => DBOS.shutdown() }
}

export async function* rows() {
  yield* compare(await onPostgres((url) => wfx({ store: ['--store', url] })), 'DBOS', await onPostgres(dbos))
}
