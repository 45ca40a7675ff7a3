const words = [
  'a',
  'A',
  'á',
  'Á',
  'ä',
  'b',
  'B',
  'Z',
  'z',
  'ß',
  'ss',
  'æ',
  'ae',
  'ø',
  'file2',
  'file10',
  'File1',
  'file01',
  '',
]
words.push(
  'a b',
  'a-b',
  'a_b',
  'a.b',
  'a/b',
  'ab',
  '_x',
  '-x',
  '#x',
  '1',
  '10',
  '9',
  '1.10',
  '1.9',
  'é',
  'e\u0301',
  'я',
  'Ω',
)
words.push(
  '中',
  '文',
  '审',
  'あ',
  'ア',
  '한',
  '🚀',
  '\t',
  'src/a.ts',
  'src/a/b.ts',
  'src-a',
  '[id]',
  '(group)',
  '@scope',
  '$x',
  '~',
)
const settings = [undefined, {}, { numeric: true }, { ignorePunctuation: true }, { caseFirst: 'upper' }]
for (const sensitivity of ['base', 'accent', 'case', 'variant'])
  settings.push({ sensitivity }, { sensitivity, numeric: true })
for (const options of settings) {
  for (const word of words)
    log(
      `${JSON.stringify(options)} ${word} ${words.map((other) => word.localeCompare(other, 'en', options) + 1).join('')}`,
    )
}
return ['x'.localeCompare(), '5'.localeCompare(10), words.toSorted((a, b) => a.localeCompare(b))]
