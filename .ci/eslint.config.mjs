// ESLint's recommended rules, with the globals of each place that JavaScript runs in. `.ci/lint` uses it.
import js from '@eslint/js'
import globals from 'globals'

const PRIMITIVES = ['agent', 'tool', 'parallel', 'pipeline', 'phase', 'log', 'workflow', 'args', 'budget']
const workflow = Object.fromEntries([...PRIMITIVES, 'console', 'setTimeout', 'clearTimeout'].map((name) => [name, 'readonly']))

export default [
  // Workflows are linted through their wrapped copies, and frozen runs are data.
  { ignores: ['**/target/**', '!target/', '!target/tools/', '!target/tools/lint/', '!target/tools/lint/workflows/**'] },
  { ignores: ['scripts/', 'host/engine/', 'host/sandbox/**/scripts/', 'tests/fixtures/', '.claude/'] },
  // The panel is linted through its sources.
  { ignores: ['host/server/src/panel/generated/'] },
  js.configs.recommended,
  { files: ['**/*.mjs'], languageOptions: { globals: globals.node } },
  { files: ['host/server/**/*.js'], languageOptions: { globals: globals.browser } },
  { files: ['target/**/*.js'], languageOptions: { globals: workflow } },
]
