// Whole-process audits, beside Temporal's replay of a history of the same length.
import assert from 'node:assert/strict'
import { WFX, chain, exec, folder, freePort, ms, ratio, run, sample, script, start, until } from './kit.mjs'

export const columns = ['Audit', 'Time', 'Compared']

function replay(dir) {
  return sample(7, () => {
    const { took, stdout } = run(dir, [WFX, 'replay', 'latest', '--json'])
    assert(JSON.parse(stdout).audit.holds)
    return took
  })
}

function chained(calls) {
  const dir = folder({ 'flow.js': script(chain(calls)) })
  exec(dir, 'flow.js', calls)
  return replay(dir)
}

function answersOf(bytes) {
  const dir = folder({ 'flow.js': script(chain(1000)) })
  run(dir, [WFX, 'exec', 'flow.js', '--agent', `command:head -c ${(bytes * 3) / 4} /dev/urandom | base64`])
  return replay(dir)
}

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
  const [theirs, ours] = [await temporal(), await chained(1000)]
  yield ['Temporal replays 1,000 calls', ms(theirs)]
  yield ['wfx audits 1,000 calls', ms(ours), `${ratio(theirs, ours)} faster`]
  const more = await chained(10_000)
  yield ['10,000 calls', ms(more), `${ratio(more, ours)} 1,000 calls`]
  const [small, large] = [await answersOf(10_000), await answersOf(100_000)]
  yield ['1,000 answers of 10 KB', ms(small)]
  yield ['1,000 answers of 100 KB', ms(large), `${ratio(large, small)} those of 10 KB`]
}
