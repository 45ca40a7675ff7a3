// A virtual list of links. Only the rows near the viewport are in the document, so the list can have any length.
// The whole list is one stop for the Tab key, and the arrow keys move within it.

import { h, isPrinting, patch } from './dom.js'

const ROW_HEIGHT = 32
/** This many extra rows are rendered above and below the visible ones. */
const OVERSCAN_ROWS = 8

/**
 * For each list, the index of the row that the Tab key focuses.
 * @type {WeakMap<Element, number>}
 */
const activeRows = new WeakMap()

/**
 * @template {{ seq: number }} T
 * @param {string} label
 * @param {T[]} items
 * @param {number} visibleRows  A list with more rows than this scrolls.
 * @param {(item: T) => VNode} rowView
 */
export function virtualList(label, items, visibleRows, rowView) {
  if (isPrinting) {
    return h(
      'ul.printed-list',
      { 'aria-label': label },
      items.map((item) => h('li', {}, rowView(item))),
    )
  }
  /**
   * The rows of the last render, by index. Scrolling reuses them, and builds only the rows that come into view.
   * @type {Map<number, VNode>}
   */
  let cachedRows = new Map()
  /** @type {number | undefined} */
  let cachedActive

  /** @param {HTMLElement} list */
  const activeIndex = (list) => Math.min(activeRows.get(list) ?? 0, items.length - 1)

  /** @param {HTMLElement} list @param {number} index @param {boolean} isActive */
  const listItem = (list, index, isActive) => {
    const link = rowView(items[index])
    const focusProps = { tabindex: isActive ? 0 : -1, on: { focus: () => activeRows.set(list, index) } }
    const props = {
      key: items[index].seq,
      'aria-posinset': index + 1,
      'aria-setsize': items.length,
      style: { top: `${index * ROW_HEIGHT}px` },
    }
    return h('li', props, { ...link, props: { ...link.props, ...focusProps } })
  }

  /** @param {HTMLElement} list @param {number} scrollTop */
  const renderRows = (list, scrollTop) => {
    const firstVisible = Math.min(Math.floor(scrollTop / ROW_HEIGHT), Math.max(0, items.length - visibleRows))
    const start = Math.max(0, firstVisible - OVERSCAN_ROWS)
    const end = Math.min(items.length, firstVisible + visibleRows + OVERSCAN_ROWS)
    const indexes = Array.from({ length: end - start }, (_, offset) => start + offset)

    // The active row stays in the document when it is out of view, because removing it would lose the focus.
    const active = activeIndex(list)
    if (active >= 0 && active < start) indexes.unshift(active)
    if (active >= end) indexes.push(active)

    if (active !== cachedActive) cachedRows.clear()
    /** @type {Map<number, VNode>} */
    const rows = new Map()
    for (const index of indexes) rows.set(index, cachedRows.get(index) ?? listItem(list, index, index === active))
    cachedRows = rows
    cachedActive = active

    const style = { height: `${items.length * ROW_HEIGHT}px` }
    patch(list, h('ul', { 'aria-label': label, style }, [...rows.values()]))
  }

  /** @param {KeyboardEvent & { currentTarget: HTMLElement }} event */
  const keydown = (event) => {
    const list = event.currentTarget
    const index = indexAfterKey(event, activeIndex(list), items.length, visibleRows)
    if (index === undefined) return
    activeRows.set(list, index)
    renderRows(list, list.scrollTop)
    const target = /** @type {HTMLElement} */ (list.querySelector('[tabindex="0"]'))
    target.focus({ preventScroll: true })
    target.scrollIntoView({ block: 'nearest' })
  }

  /** @param {HTMLElement} list */
  const onRender = (list) => {
    // Reading `scrollTop` forces a layout, so it is read only when the list is long enough to scroll.
    const canScroll = items.length > visibleRows
    renderRows(list, canScroll ? list.scrollTop : 0)
  }

  // The extra half row shows the user that the list continues.
  const style = { '--row': `${ROW_HEIGHT}px`, 'max-height': `${(visibleRows + 0.5) * ROW_HEIGHT}px` }
  return h('div.list', { style, onRender, on: { keydown, scroll: (event) => onRender(event.currentTarget) } })
}

/**
 * The row that a key moves to. A key that moves nowhere gives undefined, and is left to the browser.
 * @param {KeyboardEvent} event
 * @param {number} index
 * @param {number} count
 * @param {number} pageRows
 */
export function indexAfterKey(event, index, count, pageRows) {
  /** @type {Record<string, number | undefined>} */
  const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: pageRows, PageUp: -pageRows, End: Infinity, Home: -Infinity }
  const step = steps[event.key]
  if (!step) return undefined
  event.preventDefault()
  return Math.max(0, Math.min(count - 1, index + step))
}
