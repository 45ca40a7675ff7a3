const results = await parallel([
  () => workflow('child', args.dirs),
  () => agent('between'),
  () => workflow('child', ['x', 'y']).then(({ drafts }) => agent(`merge ${drafts}`)),
  () => workflow('child', []),
])
const refused = await workflow('child', []).catch((error) => [error.name, error instanceof RangeError])
return [results, refused, await pipeline([1, null, 3], [(n) => n, (n, item, index) => agent(`${n} ${item} ${index}`)])]
