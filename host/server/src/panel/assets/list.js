// A list of links of any length. Only the rows in view exist, and the whole list is one stop for the Tab key.

import { h, patch } from './dom.js'

const ROW_HEIGHT = 32
const SPARE_ROWS = 8

/** The row of each list that Tab leads to. @type {WeakMap<Element, number>} */
const activeRows = new WeakMap()

/**
 * @template {{ seq: number }} T
 * @param {string} label
 * @param {T[]} items
 * @param {number} mostRows  Beyond these it scrolls.
 * @param {(item: T) => View} row
 */
export function virtualList(label, items, mostRows, row) {
  /** Scrolling makes only the rows that come into view. @type {{ active?: number, rows?: Map<number, View> }} */
  let painted = {}
  /** @param {HTMLElement} list */
  const activeIn = (list) => Math.min(activeRows.get(list) ?? 0, items.length - 1)

  /** @param {HTMLElement} list @param {number} scrollTop */
  const paint = (list, scrollTop) => {
    const top = Math.min(Math.floor(scrollTop / ROW_HEIGHT), Math.max(0, items.length - mostRows))
    const [from, to] = [Math.max(0, top - SPARE_ROWS), Math.min(items.length, top + mostRows + SPARE_ROWS)]
    const active = activeIn(list)
    const places = Array.from({ length: to - from }, (_, index) => from + index)
    // Removing the active row would drop the focus.
    if (active >= 0 && active < from) places.unshift(active)
    if (active >= to) places.push(active)
    const earlier = active === painted.active ? painted.rows : undefined
    const rows = places.map((place) => {
      const same = earlier?.get(place)
      if (same) return same
      const view = row(items[place])
      const own = { tabindex: place === active ? 0 : -1, on: { focus: () => activeRows.set(list, place) } }
      const props = { key: items[place].seq, 'aria-posinset': place + 1, 'aria-setsize': items.length }
      return h(
        'li',
        { ...props, style: { top: `${place * ROW_HEIGHT}px` } },
        { ...view, props: { ...view.props, ...own } },
      )
    })
    painted = { active, rows: new Map(rows.map((view, index) => [places[index], view])) }
    patch(list, h('ul', { 'aria-label': label, style: { height: `${items.length * ROW_HEIGHT}px` } }, rows))
  }

  /** @param {KeyboardEvent & { currentTarget: HTMLElement }} event */
  const keydown = (event) => {
    const list = event.currentTarget
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: mostRows, PageUp: -mostRows, End: Infinity, Home: -Infinity }
    const step = new Map(Object.entries(steps)).get(event.key)
    if (!step) return
    event.preventDefault()
    activeRows.set(list, Math.max(0, Math.min(items.length - 1, activeIn(list) + step)))
    paint(list, list.scrollTop)
    const target = /** @type {HTMLElement} */ (list.querySelector('[tabindex="0"]'))
    target.focus({ preventScroll: true })
    target.scrollIntoView({ block: 'nearest' })
  }

  /** @param {HTMLElement} list  Reading its offset costs a layout, which a short list is spared. */
  const drawn = (list) => paint(list, items.length > mostRows ? list.scrollTop : 0)
  // Half a row shows that there are more.
  const style = { '--row': `${ROW_HEIGHT}px`, 'max-height': `${(mostRows + 0.5) * ROW_HEIGHT}px` }
  return h('div.list', { style, drawn, on: { keydown, scroll: (event) => drawn(event.currentTarget) } })
}
