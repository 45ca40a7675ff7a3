// Runs a JSON workflow. `args` is its graph, checked and in order.

/** @typedef {{ id: string, prompt: string, deps: string[], after: string | null, options: object }} GraphNode */

/** @type {GraphNode[]} */
const nodes = args.nodes
/** @type {Map<string, Promise<unknown>>} */
const results = new Map()
/** @type {Map<string, string>} */
const unfinished = new Map()

/** @param {GraphNode} node */
async function run({ id, prompt, deps, after, options }) {
  const inputs = await Promise.all([...deps, ...(after === null ? [] : [after])].map((dep) => results.get(dep)))
  if (inputs.includes(null)) {
    unfinished.set(id, 'is blocked')
    return null
  }
  // Written by hand because an object would put ids that look like numbers first.
  const fields = deps.map((dep, i) => `${JSON.stringify(dep)}: ${JSON.stringify(inputs[i])}`)
  const section = deps.length ? `\n\nDependencies:\n{\n  ${fields.join(',\n  ')}\n}` : ''
  const result = await agent(prompt + section, { ...options, label: id }).catch((error) => {
    unfinished.set(id, `failed: ${error.message}`)
    return null
  })
  if (result === null && !unfinished.has(id)) unfinished.set(id, 'failed')
  return result
}

for (const node of nodes) results.set(node.id, run(node))
const values = await Promise.all(results.values())
if (unfinished.size) {
  throw nodes.flatMap(({ id }) => (unfinished.has(id) ? `node ${id} ${unfinished.get(id)}` : [])).join('; ')
}
return Object.fromEntries(nodes.map(({ id }, i) => [id, values[i]]))
