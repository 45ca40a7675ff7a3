// The panel in headless Chromium, served by `wfx ui` and opened from a report.
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import { chromium } from 'playwright-core'
import { WFX, fanOut, ran, row, run, sample, start } from './kit.mjs'

/* global document, MutationObserver, requestAnimationFrame, window */

export const title = 'The panel, with 1,000 calls'

/** Runs in the page, and notes the end of the first frame that shows a call. */
function noteOpening() {
  new MutationObserver((_, observer) => {
    if (!document.querySelector('.list a')) return
    observer.disconnect()
    requestAnimationFrame(() => setTimeout(() => (window.opened = performance.now())))
  }).observe(document, { childList: true, subtree: true })
}

/** Runs in the page, and gives the 95th percentile of its frames. */
async function scroll() {
  const [list, ends] = [document.querySelector('.list'), []]
  while (ends.push(await new Promise(requestAnimationFrame)) <= 100) list.scrollTop += 100
  return ends.slice(1).map((end, i) => end - ends[i]).sort((a, b) => a - b)[95]
}

async function measure(page, calls) {
  const dir = ran(fanOut(calls))
  const opens = (url) => sample(5, async () => {
    await page.goto('about:blank')
    await page.goto(url)
    return (await page.waitForFunction(() => window.opened)).jsonValue()
  })
  const ui = start(dir, [WFX, 'ui'], { stdio: ['ignore', 'pipe', 'ignore'] })
  const [address] = await once(createInterface(ui.stdout), 'line')
  await page.goto(address)
  await page.getByRole('heading', { name: 'Runs', exact: true }).waitFor()
  const id = JSON.parse(run(dir, [WFX, 'status', '--json']).stdout).run_id
  const served = await opens(`${new URL(address).origin}/#run=${id}`)
  const frame = await page.evaluate(scroll)
  await ui.stop()
  run(dir, [WFX, 'report', id, '-o', 'report.html'])
  return { served, frame, report: await opens(`file://${dir}/report.html`) }
}

export async function* rows() {
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM })
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 } })
  await page.addInitScript(noteOpening)
  const [usual, large] = [await measure(page, 1000), await measure(page, 10_000)]
  await browser.close()
  const names = { served: '`ui` opens the run', report: 'Its report opens', frame: 'A frame while scrolling, 95th percentile' }
  for (const [key, name] of Object.entries(names)) yield row(name, usual[key], { tenfold: large[key] })
}
