// A small virtual DOM. Views return plain objects, and this module updates the document to match them.
// A string always becomes a text node, so no text from a run is ever parsed as markup.

const SVG_TAGS = new Set(['svg', 'path'])
/** These props are not written to the element as attributes. */
const SPECIAL_PROPS = new Set(['key', 'on', 'onRender', 'style'])

/**
 * The key and props with which each node was last rendered.
 * @type {WeakMap<Node, { key: string, props: Props }>}
 */
const rendered = new WeakMap()

/**
 * Describes an element.
 * @param {string} tag  The element's name, followed by any classes, as in `div.card.wide-only`.
 * @param {Props} [props]
 * @param {Child[]} children
 * @returns {VNode}
 */
export function h(tag, props = {}, ...children) {
  const classes = [...tag.split('.').slice(1), props.class || ''].join(' ').trim()
  return { tag, props: { ...props, class: classes || false }, children }
}

/**
 * Updates the children of `parent`. Existing nodes are reused by key, which preserves focus, selection, scroll position
 * and typed text. A virtual node that is the same object as in the last render is skipped, with its descendants.
 * @param {Element} parent
 * @param {Child} children
 */
export function patch(parent, children) {
  /** @type {Map<string, VNode | string>} */
  const wanted = new Map()
  flattenByKey(children, '', wanted)

  /** @type {Map<string, ChildNode>} */
  const reusable = new Map()
  for (const node of [...parent.childNodes]) {
    const key = rendered.get(node)?.key ?? ''
    if (wanted.has(key)) reusable.set(key, node)
    else node.remove()
  }

  let next = parent.firstChild
  for (const [key, child] of wanted) {
    const node = reusable.get(key) ?? createNode(child)
    if (node === next) next = node.nextSibling
    else parent.insertBefore(node, next)
    updateNode(node, key, child)
  }
}

/**
 * Adds each child that is not empty to `output`. A child with no `key` prop is keyed by its path through the nested
 * arrays, so it keeps its key when a conditional sibling appears or disappears.
 * @param {Child} child
 * @param {string} path
 * @param {Map<string, VNode | string>} output
 */
function flattenByKey(child, path, output) {
  if (!child) return
  if (Array.isArray(child)) {
    child.forEach((item, index) => flattenByKey(item, `${path}.${index}`, output))
  } else if (typeof child === 'string') {
    output.set(path, child)
  } else {
    output.set(`${child.tag} ${child.props.key ?? path}`, child)
  }
}

/** @param {VNode | string} child */
function createNode(child) {
  if (typeof child === 'string') return document.createTextNode(child)
  const [name] = child.tag.split('.')
  const node = SVG_TAGS.has(name)
    ? document.createElementNS('http://www.w3.org/2000/svg', name)
    : document.createElement(name)
  // Each listener looks up the latest handler when it fires, so later renders need not replace it.
  for (const type in child.props.on) {
    node.addEventListener(type, (event) => rendered.get(node)?.props.on?.[type]?.(event))
  }
  return node
}

/**
 * @param {ChildNode} node
 * @param {string} key
 * @param {VNode | string} child
 */
function updateNode(node, key, child) {
  if (typeof child === 'string') {
    rendered.set(node, { key, props: {} })
    if (node.nodeValue !== child) node.nodeValue = child
    return
  }
  const oldProps = rendered.get(node)?.props ?? {}
  if (child.props === oldProps) return
  rendered.set(node, { key, props: child.props })
  updateElement(/** @type {HTMLElement} */ (node), child, oldProps)
}

/**
 * @param {HTMLElement} element
 * @param {VNode} vnode
 * @param {Props} oldProps
 */
function updateElement(element, { props, children }, oldProps) {
  for (const name in { ...oldProps, ...props }) {
    const value = props[name]
    if (value === oldProps[name] || SPECIAL_PROPS.has(name)) continue
    if (value === false || value == null) element.removeAttribute(name)
    else element.setAttribute(name, String(value))
  }
  // The content security policy forbids the style attribute, but allows setting properties one at a time.
  for (const name in { ...oldProps.style, ...props.style }) {
    element.style.setProperty(name, String(props.style?.[name] ?? ''))
  }
  const rendersOwnChildren = props.onRender && children.length === 0
  if (!rendersOwnChildren) patch(element, children)
  props.onRender?.(element)
}

let renderPage = () => {}
let isRedrawScheduled = false

/**
 * Renders `view` into `root`, now and after each `redraw`.
 * @param {Element} root
 * @param {() => Child} view
 */
export function mount(root, view) {
  renderPage = () => patch(root, view())
  renderPage()
}

/** While this is set, long lists and texts show all that they have. */
export let isPrinting = false

/**
 * The browser lays out the printed pages as soon as its event is over, so this renders at once.
 * @param {boolean} printing
 */
export function setPrinting(printing) {
  isPrinting = printing
  renderPage()
}

const focused = new WeakSet()

/**
 * Moves the focus to an element when it appears, but not on later renders. Returns whether it did.
 * @param {HTMLElement} element
 */
export function focusOnce(element) {
  if (focused.has(element)) return false
  focused.add(element)
  element.focus({ preventScroll: true })
  return true
}

/** Schedules a render before the next frame. Several calls within one frame cause one render. */
export function redraw() {
  if (isRedrawScheduled) return
  isRedrawScheduled = true
  requestAnimationFrame(() => {
    isRedrawScheduled = false
    renderPage()
  })
}

/**
 * Caches a function's result for as long as its argument object lives. Views use it to do expensive work once for each
 * response instead of once for each frame, and to keep state for each feed.
 * @template {object} K, V
 * @param {(key: K) => V} compute
 * @returns {(key: K) => V}
 */
export function memoize(compute) {
  const cache = new WeakMap()
  return (key) => {
    if (!cache.has(key)) cache.set(key, compute(key))
    return cache.get(key)
  }
}
