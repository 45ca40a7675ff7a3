// Renders answers and results that are Markdown.
//
// markdown-it only parses. Its tokens become elements from a fixed list, so no text is ever parsed as HTML, and an image
// is a link that loads nothing.

import MarkdownIt from 'markdown-it'
import { h } from './dom.js'
import { chip, longText, showMoreLimit } from './widgets.js'

const parser = new MarkdownIt({ html: false }).disable('entity')

const TAGS = new Set('p blockquote ul ol li table thead tbody tr th td em strong s'.split(' '))
/** A heading, a list, a quote, a fence or a table at the start of a line, or bold text, code or a link anywhere. */
const MARKUP = /^ {0,3}(#{1,6} |[-*+] |\d+\. |> |```|\|.*\|)|\*\*\S[^\n*]*\*\*|`[^`\n]+`|\]\(\w/m
const MOST_CACHED = 4

/**
 * The texts that the user has asked to see as they were written, by name.
 * @type {Set<string>}
 */
const shownAsSource = new Set()
/** @type {Map<string, Child>} */
const rendered = new Map()

/**
 * Shows a text as Markdown if it looks like that, with a button for its source.
 * @param {string} name  This identifies the text from one render to the next.
 * @param {string} text
 * @returns {{ toggle: Child, content: Child }}
 */
export function proseView(name, text) {
  const [shown, more] = showMoreLimit(name, text.length, 20_000)
  const start = text.slice(0, shown)
  if (!MARKUP.test(start)) return { toggle: null, content: longText(name, text) }
  const isSource = shownAsSource.has(name)
  const toggle = chip('Source', isSource, () => shownAsSource.delete(name) || shownAsSource.add(name), {
    class: 'plain',
  })
  return { toggle, content: isSource ? longText(name, text) : [markdown(start), more] }
}

/** @param {string} text */
function markdown(text) {
  if (!rendered.has(text)) {
    if (rendered.size >= MOST_CACHED) rendered.clear()
    rendered.set(text, h('div.markdown', {}, elements(parser.parse(text, {}))))
  }
  return rendered.get(text)
}

/**
 * Nests a flat list of tokens, in which each element has one that opens it and one that closes it.
 * @param {MarkdownToken[]} tokens
 * @returns {Child[]}
 */
function elements(tokens) {
  /** @type {Child[][]} */
  const open = [[]]
  for (const token of tokens) {
    const siblings = open[open.length - 1]
    if (token.nesting === 1) {
      /** @type {Child[]} */
      const children = []
      siblings.push(container(token, children))
      open.push(children)
    } else if (token.nesting === -1) {
      open.pop()
    } else {
      siblings.push(leaf(token))
    }
  }
  return open[0]
}

/** @param {MarkdownToken} token @param {Child[]} children @returns {Child} */
function container(token, children) {
  if (token.tag === 'a') return link(token.attrGet('href'), children)
  // The page's own headings go down to the third level.
  if (/^h\d$/.test(token.tag)) return h(`h${Math.min(6, Number(token.tag[1]) + 3)}`, {}, children)
  if (token.hidden || !TAGS.has(token.tag)) return children
  if (token.tag === 'table') return h('div.table', { tabindex: 0 }, h('table', {}, children))
  return h(token.tag, token.tag === 'ol' ? { start: token.attrGet('start') } : {}, children)
}

/** @param {MarkdownToken} token @returns {Child} */
function leaf(token) {
  switch (token.type) {
    case 'inline':
      return elements(token.children ?? [])
    case 'code_inline':
      return h('code', {}, token.content)
    case 'fence':
    case 'code_block':
      return h('pre', {}, token.content)
    case 'softbreak':
    case 'hardbreak':
      return h('br')
    case 'hr':
      return h('hr')
    case 'image':
      return link(token.attrGet('src'), [`[image: ${token.content}]`])
    default:
      return token.content
  }
}

/**
 * Only a web address is followed. Any other is written out, since it is often the path of a file.
 * @param {string | null} address
 * @param {Child[]} children
 */
function link(address, children) {
  if (!address || !/^https?:\/\//i.test(address)) return [children, address && ` (${address})`]
  return h('a', { href: address, title: address, target: '_blank', rel: 'noopener noreferrer' }, children)
}
