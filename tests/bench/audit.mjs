// Whole-process audits, beside Temporal's replay of a history of the same length.
import { WFX, chain, folder, freePort, ran, row, run, sample, start, timing, until } from './kit.mjs'

export const title = 'Audits'

const replay = (dir) => sample(7, timing(dir, [WFX, 'replay', 'latest'], 'the audit holds'))
const answersOf = (bytes) => ran(chain(1000), ['--agent', `command:head -c ${(bytes * 3) / 4} /dev/urandom | base64`])

async function temporal() {
  const [dir, port] = [folder(), await freePort()]
  const options = ['--headless', '--ip', '127.0.0.1', '--port', `${port}`, '--dynamic-config-value', 'history.transferProcessorMaxPollRPS=10000']
  const server = start(dir, ['temporal', 'server', 'start-dev', ...options])
  await until('Temporal', () => run(dir, ['temporal', 'operator', 'namespace', 'describe', '-n', 'default', '--address', `127.0.0.1:${port}`]))
  const peer = ['node', `${import.meta.dirname}/peers/temporal.mjs`]
  run(dir, [...peer, 'record', `127.0.0.1:${port}`], { timeout: 300_000 })
  await server.stop()
  return sample(5, () => run(dir, [...peer, 'replay']).took)
}

export async function* rows() {
  const beside = { "Temporal's replay": await temporal() }
  yield row('`replay` of 1,000 calls', await replay(ran(chain(1000))), { tenfold: await replay(ran(chain(10_000))), beside })
  yield row('`replay` of 1,000 answers of 10 KB', await replay(answersOf(10_000)), { tenfold: await replay(answersOf(100_000)) })
}
