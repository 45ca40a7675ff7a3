// Splits a git patch into its files, and draws their lines.

import { h } from './dom.js'
import { emptyMessage, showMoreLimit } from './widgets.js'

/** @typedef {{ path: string, lines: string[], added: number, removed: number, note?: string }} FileDiff */

const HEADER = 'diff --git '
/** @type {Record<string, string>} */
const ESCAPES = { a: '\x07', b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' }
/** @type {Record<string, string>} */
const LINE_CLASSES = { '+': 'added', '-': 'removed', '@': 'hunk', '\\': 'hunk' }

/** @param {string} patch */
export function parsePatch(patch) {
  /** @type {FileDiff[]} */
  const files = []
  for (const line of patch.split('\n')) {
    const file = files.at(-1)
    if (line.startsWith(HEADER)) {
      files.push({ path: pathIn(line), lines: [], added: 0, removed: 0 })
    } else if (file && line !== '' && (file.lines.length > 0 || line.startsWith('@@ '))) {
      file.lines.push(line)
      if (line[0] === '+') file.added++
      if (line[0] === '-') file.removed++
    } else if (file && line === 'GIT binary patch') {
      file.note = 'This file is not text.'
    } else if (file && line.startsWith('new mode ')) {
      file.note = `Its mode is now ${line.slice('new mode '.length)}.`
    }
  }
  return files
}

/**
 * wfx records no renames, so a header names one file twice. A name in quotes has C's escapes for its bytes.
 * @param {string} header
 */
function pathIn(header) {
  const names = header.slice(HEADER.length)
  const name = names.slice((names.length + 1) / 2)
  if (!name.startsWith('"')) return name.slice('b/'.length)
  return name.slice('"b/'.length, -1).replace(/(?:\\[0-7]{3})+|\\(.)/g, (escape, character) => {
    if (character) return ESCAPES[character] ?? character
    const bytes = escape
      .split('\\')
      .slice(1)
      .map((octal) => parseInt(octal, 8))
    return new TextDecoder().decode(new Uint8Array(bytes))
  })
}

/**
 * @param {string} name  This identifies the diff from one render to the next.
 * @param {FileDiff} file
 */
export function diffLines(name, { lines, note }) {
  if (lines.length === 0) return emptyMessage(note ?? 'This file is empty.')
  const [shown, more] = showMoreLimit(name, lines.length, 300)
  const views = lines.slice(0, shown).map((line) => h('div', { class: LINE_CLASSES[line[0]] }, line.slice(0, 2000)))
  return [h('div.diff', {}, views), more]
}
