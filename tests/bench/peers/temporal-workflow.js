// Temporal's version of a chain of 1,000 calls.
import { proxyActivities } from '@temporalio/workflow'

export async function chain() {
  const { answer } = proxyActivities({ startToCloseTimeout: '1m' })
  let done = 0
  for (let i = 0; i < 1000; i++) if (await answer(`step ${i}`)) done++
  return done
}
