// Draws a JSON workflow's graph, with a colour for each shared agent.

import { h, memoize } from './dom.js'
import { TONES, durationOrState, humanize, stateNow } from './format.js'
import { NODE, layOut } from './layout.js'
import { nodeLinkProps } from './route.js'
import { card, hint, icon, shortName } from './widgets.js'

const HUES = [305, 195, 50, 350, 275, 110, 235, 160]
const layoutOf = memoize(layOut)

/**
 * Picks each agent's hue from a hash of its id, so that it is the same in every run. If an earlier agent has that hue,
 * the next free one is used. Hues repeat only once all are taken.
 * @param {string[]} agents
 */
function assignHues(agents) {
  const taken = new Set()
  /** @type {Map<string, number>} */
  const hues = new Map()
  for (const agent of agents) {
    if (taken.size === HUES.length) taken.clear()
    let index = hashOf(agent) % HUES.length
    while (taken.has(index)) index = (index + 1) % HUES.length
    taken.add(index)
    hues.set(agent, HUES[index])
  }
  return hues
}

/** @param {string} text */
function hashOf(text) {
  let hash = 0
  for (const character of text) hash = (hash * 31 + character.charCodeAt(0)) % 65_521
  return hash
}

/**
 * @param {NodeRow[]} nodes
 * @param {CallRow[]} calls
 * @param {number} now
 */
export function graphView(nodes, calls, now) {
  const { width, height, positions, edges } = layoutOf(nodes)
  const agents = Map.groupBy(
    nodes.filter((node) => node.agent !== null),
    (node) => String(node.agent),
  )
  const hues = assignHues([...agents.keys()])
  /** @param {NodeRow} node */
  const hueStyle = (node) => ({ '--hue': hues.get(node.agent ?? '') ?? '' })

  const legend = [...agents.values()].map((stages) => {
    const current = stages.findLast((stage) => stage.seq !== null) ?? stages[0]
    return h(
      'li.agent',
      { style: hueStyle(current) },
      h('b', {}, current.agent_title ?? current.agent),
      current.role && ` as ${current.role}`,
    )
  })
  const lines = edges.map(({ from, to, path }) => {
    const classes = []
    if (to.after === from) classes.push('shared')
    if (!to.deps.includes(from)) classes.push('order-only')
    return h('path', { d: path, class: classes.join(' '), style: hueStyle(to) })
  })
  const boxes = nodes.map((node, index) => {
    const style = {
      ...hueStyle(node),
      left: `${positions[index].x}px`,
      top: `${positions[index].y - NODE.height / 2}px`,
      width: `${NODE.width}px`,
      height: `${NODE.height}px`,
    }
    const agentAndRole = [node.agent_title ?? node.agent, node.role].filter(Boolean).join(' · ')
    const state = node.seq === null ? node.state : stateNow(calls[node.seq], now)
    const classes = [TONES[state], node.agent === null ? '' : 'shared'].join(' ')
    return h(
      'a.node',
      { ...nodeLinkProps(node), class: classes, style, title: node.name },
      h('div', {}, icon(state), shortName(node.name)),
      h(
        'div',
        {},
        h('span.name.agent-name', {}, agentAndRole),
        hint(node.seq === null ? humanize(node.state) : durationOrState(calls[node.seq], now)),
      ),
    )
  })
  return card(
    'Graph',
    h('ul.legend', { 'aria-label': 'Shared agents' }, legend),
    h(
      'div.graph',
      { tabindex: 0 },
      h(
        'div',
        { style: { width: `${width}px`, height: `${height}px` } },
        h('svg', { width, height, 'aria-hidden': 'true' }, lines),
        boxes,
      ),
    ),
  )
}
