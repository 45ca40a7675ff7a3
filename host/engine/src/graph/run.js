// Runs a JSON workflow. `args` is its graph, checked and in order, with the hashes of its input files.
// It logs what becomes of each node that makes no call, and `rows.rs` reads those lines.

/**
 * @typedef {object} GraphNode
 * @property {string} id
 * @property {string} prompt
 * @property {object} options
 * @property {string[]} deps
 * @property {string | null} after
 * @property {string[]} behind
 * @property {{ kind: 'call' | 'verdict' } | { kind: 'round', of: string } | { kind: 'collect', of: string[] }} step
 * @property {{ dependency: string, equals: unknown } | null} condition
 */

/** @type {{ nodes: GraphNode[], inputs?: [string, string][] }} */
const { nodes, inputs = [] } = args
/** @type {Map<string, Promise<void>>} */
const turns = new Map()
/** @type {Map<string, any>} */
const results = new Map()
/** Why each node that has no result has none. @type {Map<string, string>} */
const unfinished = new Map()
/** The rounds of review loops that an approval made needless. @type {Set<string>} */
const spared = new Set()

/** @param {any} a @param {any} b @returns {boolean} */
function equal(a, b) {
  if (!a || !b || typeof a !== 'object' || typeof b !== 'object') return a === b
  const keys = Object.keys(a)
  const alike = Array.isArray(a) === Array.isArray(b) && keys.length === Object.keys(b).length
  return alike && keys.every((key) => Object.hasOwn(b, key) && equal(a[key], b[key]))
}

/**
 * Written by hand because an object would put ids that look like numbers first.
 * @param {string} heading @param {[string, unknown][]} entries
 */
function section(heading, entries) {
  const fields = entries.map(([name, value]) => `${JSON.stringify(name)}: ${JSON.stringify(value)}`)
  return fields.length ? `\n\n${heading}:\n{\n  ${fields.join(',\n  ')}\n}` : ''
}

/** Throws if the node fails. @param {GraphNode} node */
async function resultOf({ id, prompt, options, deps, step, condition }) {
  if (step.kind === 'collect') {
    log(`node ${id} is done: every member has finished`)
    return Object.fromEntries(step.of.map((name, i) => [name, results.get(deps[i])]))
  }
  if (step.kind === 'verdict') {
    if (results.get(deps[0]).verdict !== 'approved') {
      const why = `${deps[0]}, its last review, still requires changes`
      log(`node ${id} failed: ${why}`)
      throw new Error(why)
    }
    log(`node ${id} is done: a review approved`)
    return results.get(deps[0])
  }
  if (step.kind === 'round' && results.get(step.of).verdict === 'approved') {
    log(`node ${id} is skipped: an earlier review approved`)
    spared.add(id)
    return results.get(step.of)
  }
  if (condition && !equal(results.get(condition.dependency), condition.equals)) {
    log(`node ${id} is skipped: the result of ${condition.dependency} does not meet its condition`)
    return null
  }
  const given = section('Input files, with their SHA-256', inputs) + section('Dependencies', deps.map(entry))
  const answer = await agent(prompt + given, { ...options, label: id })
  if (answer === null) throw new Error()
  return answer
}

/** @param {string} id @returns {[string, unknown]} */
const entry = (id) => [id, results.get(id)]

/** @param {GraphNode} node */
async function run(node) {
  const needed = node.after === null ? node.deps : [...node.deps, node.after]
  await Promise.all([...needed, ...node.behind].map((id) => turns.get(id)))
  const missing = needed.find((id) => unfinished.has(id))
  if (missing !== undefined) {
    log(`node ${node.id} is blocked: ${missing} has no result`)
    unfinished.set(node.id, 'is blocked')
    return
  }
  await resultOf(node).then(
    (result) => results.set(node.id, result),
    ({ message }) => unfinished.set(node.id, message ? `failed: ${message}` : 'failed'),
  )
}

for (const node of nodes) turns.set(node.id, run(node))
await Promise.all(turns.values())
const ids = nodes.map(({ id }) => id)
// A string, because an Error would point into this script, which the workflow's author has never seen.
if (unfinished.size) throw ids.flatMap((id) => (unfinished.has(id) ? `node ${id} ${unfinished.get(id)}` : [])).join('\n')
return Object.fromEntries(ids.filter((id) => !spared.has(id)).map(entry))
