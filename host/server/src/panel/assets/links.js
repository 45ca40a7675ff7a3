// Links to runs and calls, and the name of a call as every list shows it.

import { h } from './dom.js'
import { callLinkProps, linkTo, nodeLinkProps } from './route.js'
import { shortName, showMoreLimit } from './widgets.js'

/**
 * Links to another run. A report holds only one run, so there it shows the id without a link.
 * @param {string} run
 * @param {number} [call]
 */
export function runLink(run, call) {
  const id = h('code', {}, run)
  if (document.getElementById('report')) return id
  return h('a', { href: linkTo({ run, call }) }, id)
}

/**
 * A call's number and title. A step, which has no model, is marked as one.
 * @param {{ seq: number, title: string, tool?: string | null, is_step?: boolean }} call
 */
export function callName({ seq, title, tool, is_step }) {
  return [h('span.seq', {}, String(seq)), (Boolean(tool) || is_step) && h('span.tag', {}, 'step'), shortName(title)]
}

/**
 * The server names the calls of a JSON workflow by their nodes' ids in places. This gives the node's name.
 * @param {Details | undefined} run
 * @param {string} title
 */
export const nodeName = (run, title) => run?.nodes?.find((node) => node.id === title)?.name ?? title

/**
 * A message about a run, in which each call or node that begins a line is a link.
 * @param {string} name  This identifies the text from one render to the next.
 * @param {string} text
 * @param {Details} run
 */
export function linkedText(name, text, run) {
  const [shown, more] = showMoreLimit(name, text.length, 20_000)
  const lines = text.slice(0, shown).split(/(?<=\n)/)
  return [
    h(
      'pre',
      {},
      lines.map((line) => linkedLine(line, run)),
    ),
    more,
  ]
}

/** @param {string} line @param {Details} run @returns {Child} */
function linkedLine(line, run) {
  const node = run.nodes?.find(({ id }) => [' is ', ' failed'].some((verb) => line.startsWith(`node ${id}${verb}`)))
  if (node) return [h('a', nodeLinkProps(node), node.name), line.slice(`node ${node.id}`.length)]
  const [words, seq] = line.match(/^call (\d+)\b/i) ?? []
  const call = run.call_list[Number(seq)]
  return words && call ? [h('a', callLinkProps(call.seq), words), line.slice(words.length)] : line
}
