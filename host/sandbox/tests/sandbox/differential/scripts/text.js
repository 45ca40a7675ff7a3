const sample =
  'Fix `parseURL()` in src/a.ts:12 — naïve ÉCOLE straße İi ǆ 审查 🚀👩‍💻\r\n  - [ ] TODO(x): 3.14, 1,000\n```json\n{"a":1}\n```'
const patterns = [
  /(?<file>[\w/]+\.ts):(?<line>\d+)/d,
  /```(?:json)?\s*([\s\S]*?)```/,
  /(?<=\()\w+(?=\))/g,
  /(?<!\d)\d(?!\d)/g,
  /\p{Lu}\p{Ll}*/gu,
  /\p{Script=Han}+|\p{Emoji_Presentation}/gu,
  /^\s*-\s\[(.)\]/gm,
  /école|STRASSE/giu,
  /\b\w{5,}?\b/g,
  /(a)|(b)/g,
  /12.*TODO/s,
  /(\w)\1/g,
  /\s+/y,
  /(?:)/gu,
  /[^\p{ASCII}]/gu,
  /(z)?(?:(x)|y)*/,
  /\W+$/m,
  /(?:(F)|(i)|x)+/,
  /(?:(F)|(i)|x)*/,
  /\p{Lu}|🚀./gv,
  /(?:)/gv,
]
for (const pattern of patterns) {
  const first = pattern.exec(sample)
  pattern.lastIndex = 0
  log(
    JSON.stringify([
      `${pattern}`,
      first,
      first?.index,
      first?.groups,
      first?.indices,
      sample.match(pattern),
      sample.split(pattern, 9),
    ]),
  )
  log(
    JSON.stringify([
      sample.replace(pattern, '<$&|$1|$<line>|$$>'),
      sample.replace(pattern, (...parts) => parts.length),
      sample.search(pattern),
      ['', '#', '审🚀'].map((text) => [sample.replace(pattern, text), pattern.lastIndex]),
      pattern.flags,
    ]),
  )
}
log(JSON.stringify(Object.assign(/./uy, { lastIndex: 1 }).exec('🚀')))
class Shouting extends RegExp {
  get ignoreCase() {
    return true
  }
}
const hidden = Object.defineProperty(/a/g, 'global', { value: false })
log([/a/dgimsuy, /a/v, new Shouting('a'), hidden].map((it) => it.flags).join())
const multiline = Object.getOwnPropertyDescriptor(RegExp.prototype, 'multiline')
Object.defineProperty(RegExp.prototype, 'multiline', { get: () => true })
const changed = /a/g.flags
Object.defineProperty(RegExp.prototype, 'multiline', multiline)
log([changed, /a/g.flags, 'aaba'.replace(/a/gy, '-'), 'a🚀'.replace(/x*/g, '-').length].join())
for (let cut = 58; cut < 72; cut++) await agent(sample.slice(0, cut), { role: sample.slice(cut) })
let long = ''
for (let n = 0; n < 3000; n++) long = n % 7 ? `${long}${n},` : n + long + (n % 700 ? '' : '审')
await agent(long)
const tag = (strings, ...values) => [strings.raw, values]
return [
  [
    sample.toUpperCase(),
    sample.toLowerCase(),
    'ΟΔΟΣ ΣΑ'.toLowerCase(),
    ...['NFC', 'NFD', 'NFKC', 'NFKD'].map((form) => `${sample}ﬁ①`.normalize(form)),
  ],
  [
    [...sample].length,
    sample.at(-1),
    sample.codePointAt(64),
    sample.lastIndexOf('`'),
    sample.substr(-5, 2),
    sample.replaceAll('`', "$'").length,
  ],
  [
    '7'.padStart(5, 'ab'),
    '\ufeff\u00a0 x\u2003'.trim(),
    encodeURIComponent(sample),
    decodeURI('%E5%AE%A1%2F'),
    escape('é审'),
    'ab'.repeat(3),
  ],
  [
    `${[1, [2, null]]} ${{}} ${null} ${-0} ${1.5} ${-2147483648} ${10n} ${{ toString: () => 'é', valueOf: () => 1 }} ${tag}`,
    tag`a\n${1}b`,
  ],
  [long.length, long.slice(4000, 4020), long.indexOf('2999')],
]
