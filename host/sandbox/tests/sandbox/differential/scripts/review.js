export const meta = { name: 'review', phases: [{ title: 'Find' }, { title: 'Verify' }] }

const schema = { type: 'object', properties: { re: { type: ['string', 'null'] } }, required: ['re'] }
phase('Find')
const angles = ['security', 'speed', 'style', 'tests']
const found = await parallel(
  args.dirs.flatMap((dir) =>
    angles.map((angle) => () => agent(`${angle} in ${dir}`, { label: dir, schema, model: 'haiku' })),
  ),
)
phase('Verify')
const verified = await pipeline(
  found,
  (finding, _, index) => agent(index % 5 ? `verify ${JSON.stringify(finding, null, 2)}` : `fail ${index}`),
  (verdict, finding, index) => {
    if (index === 7) throw new Error('seven')
    return index === 8
      ? undefined
      : agent(`rate ${verdict} ${typeof finding} at ${budget.spent()}`, { effort: 'low', retries: 2 })
  },
  (rating) => ({ rating, left: budget.remaining() }),
)
return {
  verified,
  summary: await agent(
    verified
      .filter(Boolean)
      .map((it, n) => `${n + 1}. ${it.rating}`)
      .join('\n'),
  ),
}
