// A JSON workflow's graph, with a colour for each shared agent.

import { h, memo } from './dom.js'
import { TONES, timeOrState, words } from './format.js'
import { NODE, layOut } from './layout.js'
import { callLink } from './route.js'
import { card, hint, icon } from './widgets.js'

const HUES = [305, 195, 50, 350, 275, 110, 235, 160]
const layoutOf = memo(layOut)

/**
 * An agent's hue comes from its id, so it is the same in every run, unless an agent before it has taken that one.
 * @param {string[]} agents
 */
function huesOf(agents) {
  const taken = new Set()
  return new Map(
    agents.map((agent) => {
      let place = [...agent].reduce((hash, letter) => (hash * 31 + letter.charCodeAt(0)) % 65_521, 0) % HUES.length
      if (taken.size === HUES.length) taken.clear()
      while (taken.has(place)) place = (place + 1) % HUES.length
      taken.add(place)
      return [agent, HUES[place]]
    }),
  )
}

/**
 * @param {NodeRow[]} nodes
 * @param {CallRow[]} calls
 * @param {number} present
 */
export function graphView(nodes, calls, present) {
  const { width, height, places, edges } = layoutOf(nodes)
  const agents = Map.groupBy(
    nodes.filter((node) => node.agent !== null),
    (node) => String(node.agent),
  )
  const hues = huesOf([...agents.keys()])
  /** @param {NodeRow} node */
  const colour = (node) => ({ '--hue': hues.get(node.agent ?? '') ?? '' })

  const legend = [...agents.values()].map((stages) => {
    const current = stages.findLast((stage) => stage.seq !== null) ?? stages[0]
    return h(
      'li.agent',
      { style: colour(current) },
      h('b', {}, current.agent_title ?? current.agent),
      current.role && ` as ${current.role}`,
    )
  })
  const lines = edges.map(({ from, to, path }) =>
    h('path', {
      d: path,
      class: [to.after === from && 'shared', !to.deps.includes(from) && 'order'].filter(Boolean).join(' '),
      style: colour(to),
    }),
  )
  const boxes = nodes.map((node, index) => {
    const style = {
      ...colour(node),
      left: `${places[index].x}px`,
      top: `${places[index].y - NODE.height / 2}px`,
      width: `${NODE.width}px`,
      height: `${NODE.height}px`,
    }
    const who = [node.agent_title ?? node.agent, node.role].filter(Boolean).join(' · ')
    const props = {
      ...(node.seq !== null && callLink(node.seq)),
      class: `${TONES[node.state]} ${node.agent === null ? '' : 'shared'}`,
      style,
    }
    return h(
      'a.node',
      { ...props, title: node.title ?? node.id },
      h('div', {}, icon(node.state), h('b.name', {}, node.title ?? node.id)),
      h(
        'div',
        {},
        h('span.name.who', {}, who),
        hint(node.seq === null ? words(node.state) : timeOrState(calls[node.seq], present)),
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
