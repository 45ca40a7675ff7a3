// Puts the server's messages into the page's own words. The server writes them for the command line and for clients of
// its API, and so names flags, commands and headers that mean nothing here.

/** @type {[RegExp, string][]} */
const REWRITES = [
  [/^the answer to .* must be JSON that fits .*$/m, 'the answer does not fit what the script asked for:'],
  [/start over with `wfx exec --fresh`/, 'set “Earlier answers” to “Reuse nothing”'],
  [/, with the same Idempotency-Key/, ''],
  [/^.*(invalid (value|type)|expected [uif]\d+).* at line \d+ column \d+$/, 'a number in the form is out of range'],
  [/choose them with --agent and --allow/, 'only a terminal can resume it'],
  [/^your runs may have at most .*$/, '$&; only the operator can raise that'],
  [/(?<=\s)--model\b/g, '“Switch model”'],
  [/(?<=\s)--budget\b/g, '“Most output tokens”'],
  [/(?<=\s)--max-calls\b/g, '“Most calls”'],
  [/(?<=\s)--max-cost\b/g, '“Most dollars”'],
]
const TERMINAL_ADVICE = /(^|[\s`])(--[a-z]|wfx [a-z]+ [\w-]{26}|`wfx [a-z]+)/

/** @param {string} message */
export function ownWords(message) {
  // An error in a script quotes its source, which must stay as it is.
  if (/^ +--> /m.test(message)) return message
  const rewritten = REWRITES.reduce((text, [pattern, words]) => text.replace(pattern, words), message)
  const lines = rewritten.split('\n').map((line) => {
    const [cause, ...advice] = line.split('; ')
    return [cause, ...advice.filter((clause) => !TERMINAL_ADVICE.test(clause))].join('; ')
  })
  // Only a word is capitalised, and not the name of a file or a model.
  return lines.join('\n').replace(/^(the|an?|that|this|there|it|its|your?|call|run|cannot|today's) /, capitalise)
}

/** @param {string} text */
export const capitalise = (text) => text.charAt(0).toUpperCase() + text.slice(1)
