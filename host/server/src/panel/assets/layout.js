// Places a graph's nodes in columns, and leads its edges between them.

export const NODE = { width: 196, height: 64 }
const GAP = { x: 44, y: 16 }
/** The room that an edge takes in a column that it passes through. */
const LANE = 4

/** @typedef {{ id: string, isLane: boolean, sources: string[], x: number, y: number }} Slot  `y` is its middle. */

/** @param {NodeRow} node */
const sourcesOf = (node) => [...new Set(node.after === null ? node.deps : [...node.deps, node.after])]

/** @param {NodeRow[]} nodes  In topological order. */
export function layOut(nodes) {
  /** @type {Map<string, number>} */
  const depths = new Map()
  /** A node has a slot in its own column, and one for its edges in each that they cross. @type {Map<string, Slot>[]} */
  const columns = []
  /** @param {string} id */
  const depthOf = (id) => depths.get(id) ?? 0
  for (const node of nodes) {
    const sources = sourcesOf(node)
    const depth = Math.max(-1, ...sources.map(depthOf)) + 1
    depths.set(node.id, depth)
    ;(columns[depth] ??= new Map()).set(node.id, { id: node.id, isLane: false, sources, x: 0, y: 0 })
    for (const id of sources) {
      for (let at = depthOf(id) + 1; at < depth; at++)
        columns[at].set(id, { id, isLane: true, sources: [id], x: 0, y: 0 })
    }
  }

  /** @param {Slot} slot */
  const roomOf = (slot) => (slot.isLane ? LANE : NODE.height) + GAP.y
  const heights = columns.map((column) => [...column.values()].reduce((sum, slot) => sum + roomOf(slot), 0))
  const height = Math.max(0, ...heights)
  columns.forEach((column, at) => {
    /** @param {Slot} slot */
    const pull = ({ sources }) =>
      sources.reduce((sum, id) => sum + (columns[at - 1].get(id)?.y ?? 0) / sources.length, 0)
    let top = (height - heights[at]) / 2
    for (const slot of [...column.values()].sort((a, b) => pull(a) - pull(b))) {
      Object.assign(slot, { x: at * (NODE.width + GAP.x), y: top + roomOf(slot) / 2 })
      top += roomOf(slot)
    }
  })

  /** @param {string} id @param {number} at */
  const slotOf = (id, at = depthOf(id)) => /** @type {Slot} */ (columns[at].get(id))
  /** @param {string} from @param {string} to */
  const pathOf = (from, to) => {
    const lanes = Array.from({ length: depthOf(to) - depthOf(from) }, (_, step) => slotOf(from, depthOf(from) + step))
    const bends = lanes.map(({ x, y }, step) => {
      const next = lanes[step + 1] ?? slotOf(to)
      const middle = next.x - GAP.x / 2
      return `${step === 0 ? 'M' : 'L'}${x + NODE.width} ${y}C${middle} ${y} ${middle} ${next.y} ${next.x - 6} ${next.y}`
    })
    return `${bends.join('')}h5m-4 -4l4 4l-4 4`
  }
  return {
    width: columns.length * (NODE.width + GAP.x) - GAP.x,
    height,
    places: nodes.map((node) => slotOf(node.id)),
    edges: nodes.flatMap((to) => sourcesOf(to).map((from) => ({ from, to, path: pathOf(from, to.id) }))),
  }
}
