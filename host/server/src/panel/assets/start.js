// The dialog that starts a run.

import { act, get, resource } from './api.js'
import {
  Action,
  argsField,
  choicesIn,
  dialogForm,
  field,
  fileField,
  modelField,
  numberField,
  showDialog,
  textIn,
} from './dialog.js'
import { h, redraw } from './dom.js'
import { go } from './route.js'
import { empty, problem } from './widgets.js'

/** @param {Me} me */
export function openStart(me) {
  /** @type {() => Fetched<Saved[]>} */
  const library = resource(() => get('workflows'))
  const action = new Action()
  /** A saved workflow's place in the library, `path` or `upload`. @type {string | undefined} */
  let source
  const chosen = () => library().value?.[Number(source)]

  /** @param {FormData} form */
  const send = async (form) => {
    const { fields, args } = await choicesIn(form)
    const run = await act('runs', { ...fields, name: chosen()?.name, path: textIn(form, 'path') }, args)
    go({ run: run.run_id })
  }
  /** @param {FormData} form */
  const change = (form) => {
    source = textIn(form, 'source')
    redraw()
  }
  /** @param {Saved[]} saved */
  const sourceFields = (saved) => {
    const options = [
      ...saved.map((workflow, index) => [String(index), workflow.name]),
      ...(me.tenant ? [] : [['path', 'A file of the workspace…']]),
      ['upload', 'A file from this computer…'],
    ]
    source ??= options[0][0]
    const select = h(
      'select',
      { name: 'source' },
      options.map(([value, text]) => h('option', { value, key: value }, text)),
    )
    return [
      field('Workflow', select, [chosen()?.description, chosen()?.when_to_use].filter(Boolean).join('\n')),
      source === 'path' &&
        field('Path', h('input', { name: 'path', required: true, placeholder: 'scripts/review.js' })),
      source === 'upload' && fileField('File', true),
    ]
  }

  showDialog(() => {
    const { value, error } = library()
    return dialogForm(
      { title: 'New run', verb: 'Start', action, send, change },
      problem(error),
      value || error ? sourceFields(value ?? []) : empty('Looking for saved workflows…'),
      argsField('JSON, such as { "dirs": ["src"] }'),
      h('div.fields', {}, modelField(me, 'Default'), numberField('Concurrency', 'concurrency', 'Default')),
      h(
        'details',
        {},
        h('summary', {}, 'Caps'),
        h(
          'div.fields',
          {},
          numberField('Budget in output tokens', 'budget', 'Default'),
          numberField('Most calls', 'max_calls', 'Default'),
        ),
      ),
    )
  })
}
