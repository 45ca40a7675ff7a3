// Lays out a graph in columns from left to right, and routes its edges around the nodes.

export const NODE = { width: 228, height: 64 }
const GAP = { x: 44, y: 16 }
/** The height reserved for an edge in each column that it passes through. */
const WAYPOINT_HEIGHT = 4
/** These path commands draw an arrowhead at the end of an edge. */
const ARROWHEAD = 'h5m-4 -4l4 4l-4 4'

/**
 * A position in a column. It holds either a node, or a waypoint for the edges of a node in an earlier column.
 * @typedef {object} Slot
 * @property {boolean} isWaypoint
 * @property {string[]} sources  The ids of the slots in the previous column that lead to this one.
 * @property {number} x  The left edge.
 * @property {number} y  The vertical centre.
 */

/**
 * The ids of the nodes that have an edge to this one.
 * @param {NodeRow} node
 */
function sourcesOf(node) {
  const sources = new Set(node.deps)
  if (node.after !== null) sources.add(node.after)
  return [...sources]
}

/** @param {NodeRow[]} nodes  They must be in topological order. */
export function layOut(nodes) {
  const { columns, depthOf } = assignColumns(nodes)
  const height = positionSlots(columns)

  /** @param {string} id @param {number} depth */
  const slotOf = (id, depth = depthOf(id)) => /** @type {Slot} */ (columns[depth].get(id))
  /** @param {string} from @param {string} to */
  const edgePath = (from, to) => {
    const slots = []
    for (let depth = depthOf(from); depth < depthOf(to); depth++) slots.push(slotOf(from, depth))
    slots.push(slotOf(to))
    return pathThrough(slots)
  }
  return {
    width: columns.length * (NODE.width + GAP.x) - GAP.x,
    height,
    positions: nodes.map((node) => slotOf(node.id)),
    edges: nodes.flatMap((to) => sourcesOf(to).map((from) => ({ from, to, path: edgePath(from, to.id) }))),
  }
}

/**
 * Puts each node one column after its deepest source, and adds a waypoint to each column that an edge crosses.
 * @param {NodeRow[]} nodes
 */
function assignColumns(nodes) {
  /** @type {Map<string, number>} */
  const depths = new Map()
  /** @type {Map<string, Slot>[]} */
  const columns = []
  /** @param {string} id */
  const depthOf = (id) => depths.get(id) ?? 0
  for (const node of nodes) {
    const sources = sourcesOf(node)
    const depth = Math.max(-1, ...sources.map(depthOf)) + 1
    depths.set(node.id, depth)
    columns[depth] ??= new Map()
    columns[depth].set(node.id, { isWaypoint: false, sources, x: 0, y: 0 })
    for (const id of sources) {
      for (let crossed = depthOf(id) + 1; crossed < depth; crossed++) {
        columns[crossed].set(id, { isWaypoint: true, sources: [id], x: 0, y: 0 })
      }
    }
  }
  return { columns, depthOf }
}

/**
 * Sets the coordinates of every slot, and returns the height of the graph. Each column is centred, and its slots are
 * sorted by the mean position of their sources, which reduces the number of edges that cross.
 * @param {Map<string, Slot>[]} columns
 */
function positionSlots(columns) {
  /** @param {Slot} slot */
  const heightOf = (slot) => (slot.isWaypoint ? WAYPOINT_HEIGHT : NODE.height) + GAP.y
  const columnHeights = columns.map((column) => [...column.values()].reduce((sum, slot) => sum + heightOf(slot), 0))
  const height = Math.max(0, ...columnHeights)
  columns.forEach((column, depth) => {
    /** @param {Slot} slot */
    const meanSourceY = ({ sources }) =>
      sources.reduce((sum, id) => sum + (columns[depth - 1].get(id)?.y ?? 0) / sources.length, 0)
    let top = (height - columnHeights[depth]) / 2
    for (const slot of [...column.values()].sort((a, b) => meanSourceY(a) - meanSourceY(b))) {
      slot.x = depth * (NODE.width + GAP.x)
      slot.y = top + heightOf(slot) / 2
      top += heightOf(slot)
    }
  })
  return height
}

/**
 * The SVG path of an edge. It runs straight across each waypoint, and curves in the gaps between columns.
 * @param {Slot[]} slots
 */
function pathThrough(slots) {
  let path = ''
  for (let index = 0; index < slots.length - 1; index++) {
    const from = slots[index]
    const to = slots[index + 1]
    const middle = to.x - GAP.x / 2
    path += `${index === 0 ? 'M' : 'L'}${from.x + NODE.width} ${from.y}`
    path += `C${middle} ${from.y} ${middle} ${to.y} ${to.x - 6} ${to.y}`
  }
  return path + ARROWHEAD
}
