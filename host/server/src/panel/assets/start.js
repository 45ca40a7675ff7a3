// The dialog that starts a run.

import { get, postAction, resource } from './api.js'
import {
  Action,
  argsField,
  costField,
  dialogForm,
  field,
  fileField,
  formText,
  modelField,
  numberField,
  readRunOptions,
  showDialog,
} from './dialog.js'
import { h, redraw } from './dom.js'
import { navigate } from './route.js'
import { emptyMessage, errorCallout } from './widgets.js'

/** @param {Caller} caller */
export function openStartDialog(caller) {
  /** @type {() => Fetched<SavedWorkflow[]>} */
  const savedWorkflows = resource(() => get('workflows'))
  const action = new Action()
  /**
   * The value of the Workflow field: the index of a saved workflow, `path` or `upload`.
   * @type {string | undefined}
   */
  let source
  const selectedWorkflow = () => savedWorkflows().value?.[Number(source)]

  /** @param {FormData} form */
  const onSubmit = async (form) => {
    const { fields, args } = await readRunOptions(form)
    const run = await postAction(
      'runs',
      { ...fields, name: selectedWorkflow()?.name, path: formText(form, 'path') },
      args,
    )
    navigate({ run: run.run_id })
  }
  /** @param {FormData} form */
  const onChange = (form) => {
    source = formText(form, 'source')
    redraw()
  }
  /** @param {SavedWorkflow[]} saved */
  const sourceFields = (saved) => {
    const options = saved.map((workflow, index) => [String(index), workflow.name])
    if (!caller.tenant) options.push(['path', 'A file of the workspace…'])
    options.push(['upload', 'A file from this computer…'])
    source ??= options[0][0]
    const select = h(
      'select',
      { name: 'source' },
      options.map(([value, text]) => h('option', { value, key: value }, text)),
    )
    return [
      field(
        'Workflow',
        select,
        [selectedWorkflow()?.description, selectedWorkflow()?.when_to_use].filter(Boolean).join('\n'),
      ),
      source === 'path' &&
        field('Path', h('input', { name: 'path', required: true, placeholder: 'scripts/review.js' })),
      source === 'upload' && fileField('File', true),
    ]
  }

  showDialog(() => {
    const { value, error } = savedWorkflows()
    return dialogForm(
      { title: 'New run', submitLabel: 'Start', action, onSubmit, onChange },
      errorCallout(error),
      value || error ? sourceFields(value ?? []) : emptyMessage('Looking for saved workflows…'),
      argsField('JSON, such as { "dirs": ["src"] }'),
      h('div.fields', {}, modelField(caller, 'Default'), numberField('Concurrency', 'concurrency', 'Default')),
      h(
        'details',
        {},
        h('summary', {}, 'Caps'),
        h(
          'div.fields',
          {},
          numberField('Budget in output tokens', 'budget', 'Default'),
          costField('Default'),
          numberField('Most calls', 'max_calls', 'Default'),
        ),
      ),
    )
  })
}
