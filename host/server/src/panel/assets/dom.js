// Draws views, which are plain objects, into the document. A string only ever becomes a text node.

const SVG_TAGS = new Set(['svg', 'path'])

/** @type {WeakMap<Node, { key: string, props: Props }>} */
const drawnAs = new WeakMap()

/**
 * @param {string} tag  A name, and any classes after dots.
 * @param {Props} [props]
 * @param {Child[]} children
 * @returns {View}
 */
export function h(tag, props = {}, ...children) {
  const classes = [...tag.split('.').slice(1), props.class || ''].join(' ').trim()
  return { tag, props: { ...props, class: classes || false }, children }
}

/**
 * Keeps the nodes that are still wanted, and with them focus, selection, scrolling and what has been typed. A view that
 * is the very one drawn last time is skipped.
 * @param {Element} parent
 * @param {Child} children
 */
export function patch(parent, children) {
  const wanted = keyed(children, '', new Map())
  /** @type {Map<string, ChildNode>} */
  const kept = new Map()
  for (const node of [...parent.childNodes]) {
    const key = drawnAs.get(node)?.key ?? ''
    if (wanted.has(key)) kept.set(key, node)
    else node.remove()
  }
  let next = parent.firstChild
  for (const [key, view] of wanted) {
    const node = kept.get(key) ?? createNode(view)
    if (node === next) next = node.nextSibling
    else parent.insertBefore(node, next)
    const old = drawnAs.get(node)?.props ?? {}
    if (typeof view !== 'string' && view.props === old) continue
    drawnAs.set(node, { key, props: typeof view === 'string' ? {} : view.props })
    if (typeof view !== 'string') updateElement(/** @type {HTMLElement} */ (node), view, old)
    else if (node.nodeValue !== view) node.nodeValue = view
  }
}

/**
 * @param {Child} child
 * @param {string} place
 * @param {Map<string, View | string>} all
 */
function keyed(child, place, all) {
  if (Array.isArray(child)) child.forEach((each, index) => keyed(each, `${place}.${index}`, all))
  else if (child) all.set(typeof child === 'string' ? place : `${child.tag} ${child.props.key ?? place}`, child)
  return all
}

/** @param {View | string} view */
function createNode(view) {
  if (typeof view === 'string') return document.createTextNode(view)
  const [name] = view.tag.split('.')
  const node = SVG_TAGS.has(name)
    ? document.createElementNS('http://www.w3.org/2000/svg', name)
    : document.createElement(name)
  for (const type in view.props.on) node.addEventListener(type, (event) => drawnAs.get(node)?.props.on?.[type]?.(event))
  return node
}

/**
 * @param {HTMLElement} element
 * @param {View} view
 * @param {Props} old
 */
function updateElement(element, { props, children }, old) {
  for (const name in { ...old, ...props }) {
    const value = props[name]
    if (value === old[name] || ['key', 'on', 'drawn', 'style'].includes(name)) continue
    if (value === false || value == null) element.removeAttribute(name)
    else element.setAttribute(name, String(value))
  }
  // The policy forbids the style attribute.
  for (const name in { ...old.style, ...props.style })
    element.style.setProperty(name, String(props.style?.[name] ?? ''))
  if (children.length > 0 || !props.drawn) patch(element, children)
  props.drawn?.(element)
}

let drawPage = () => {}
let isDue = false

/**
 * @param {Element} root
 * @param {() => Child} view
 */
export function mount(root, view) {
  drawPage = () => patch(root, view())
  drawPage()
}

/** Draws the page again before the next frame. */
export function redraw() {
  if (isDue) return
  isDue = true
  requestAnimationFrame(() => {
    isDue = false
    drawPage()
  })
}

/**
 * For work that grows with a run: it is done once for each answer of the server, and not for each frame.
 * @template {object} K, V
 * @param {(key: K) => V} work
 * @returns {(key: K) => V}
 */
export function memo(work) {
  const done = new WeakMap()
  return (key) => done.get(key) ?? done.set(key, work(key)).get(key)
}
