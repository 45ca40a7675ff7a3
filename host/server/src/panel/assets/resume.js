// The dialog that resumes a run, on the same model or another. It previews what would be reused and what would run.

import { post, postAction, resource } from './api.js'
import {
  Action,
  argsField,
  checkField,
  costField,
  dialogForm,
  fileField,
  modelField,
  numberField,
  readRunOptions,
  showDialog,
} from './dialog.js'
import { h, redraw } from './dom.js'
import { callReference } from './feed.js'
import { formatInteger, pluralize } from './format.js'
import { navigate } from './route.js'
import { hint, icon, showMoreLimit, whenFetched } from './widgets.js'

const FLAGS = ['keep_failures', 'retry_interrupted', 'refresh', 'keep_stale']

/**
 * @param {Feed} feed
 * @param {Caller | undefined} caller
 * @param {{ switchModel?: boolean, redo?: CallRow }} [options]
 */
export function openResumeDialog(feed, caller, { switchModel = false, redo } = {}) {
  let form = new FormData()
  const action = new Action()

  /**
   * The preview and the resume take the same body.
   * @param {typeof post} method
   * @param {string} route
   * @param {FormData} form
   */
  const sendForm = async (method, route, form) => {
    const { fields, args } = await readRunOptions(form)
    const flags = Object.fromEntries(FLAGS.map((name) => [name, form.has(name)]))
    return method(
      `runs/${feed.id}/${route}`,
      { ...fields, ...flags, redo: redo ? [callReference(feed, redo)] : [] },
      args,
    )
  }
  const loadPreview = resource(async () => {
    const previewedForm = form
    return { previewedForm, preview: await sendForm(post, 'preview', previewedForm) }
  })
  /** @param {FormData} form */
  const onSubmit = async (form) => {
    const run = await sendForm(postAction, 'resume', form)
    if (run.reason === 'workspace_changed') throw new Error('The workspace has changed. Choose what to do about it.')
    navigate({ run: run.run_id })
  }
  /** @param {FormData} changed */
  const onChange = (changed) => {
    form = changed
    redraw()
  }

  let title = 'Resume'
  if (switchModel) title = 'Switch model'
  else if (redo) title = `Run ${redo.title} again`

  showDialog(() => {
    const run = feed.details
    const fetched = loadPreview(form)
    const isPreviewStale = !fetched.error && fetched.value?.previewedForm !== form
    let modelPlaceholder = run?.model ?? 'As before'
    if (switchModel) modelPlaceholder = `Now: ${run?.model ?? 'the default'}`
    const question = fetched.value?.preview.question
    const offersChoice = question || form.has('refresh') || form.has('keep_stale')
    return dialogForm(
      { title, submitLabel: switchModel ? 'Switch and continue' : 'Resume', action, onSubmit, onChange },
      switchModel && hint('The run stops, keeps its finished calls, and goes on with the new model.'),
      h(
        'div.fields',
        {},
        modelField(caller, modelPlaceholder, switchModel),
        numberField('Concurrency', 'concurrency', String(run?.concurrency)),
      ),
      h(
        'details',
        {},
        h('summary', {}, 'Script, args and caps'),
        fileField('Edited script', false),
        argsField('As before'),
        h(
          'div.fields',
          {},
          numberField('Budget in output tokens', 'budget', 'As before'),
          numberField('Most calls', 'max_calls', 'As before'),
          costField('As before'),
        ),
        checkField('Keep failures as null', 'keep_failures'),
        checkField('Retry calls that were interrupted and may have changed something', 'retry_interrupted'),
      ),
      h(
        'div',
        {},
        offersChoice && [
          hint(question ?? 'The workspace has changed.'),
          checkField('Run again all that is not known to hold', 'refresh'),
          checkField('Go on with the old answers', 'keep_stale'),
        ],
      ),
      h(
        'section.preview',
        { 'aria-label': 'Preview', 'aria-busy': String(isPreviewStale) },
        whenFetched(fetched, ({ preview }) => previewView(preview)),
      ),
    )
  })
}

/** @param {ResumePreview} preview */
function previewView({ forks, finishes, calls, left_out, notices }) {
  const toRun = calls.filter((call) => !call.reused)
  const ordered = [...toRun, ...calls.filter((call) => call.reused)]
  const [shown, more] = showMoreLimit('preview', ordered.length, 50)
  const mayHaveWritten = left_out.filter((call) => call.changed_files).map((call) => call.title)
  const notes = [forks ? 'This makes a new run, forked from this one.' : 'This continues the same run.']
  if (!finishes) notes.push('The script may make more calls after these.')
  if (mayHaveWritten.length > 0) {
    notes.push(`Files are not rolled back, and these calls may have changed some: ${mayHaveWritten.join(', ')}.`)
  }
  return [
    h('h3', {}, `${pluralize(calls.length - toRun.length, 'call')} reused, ${formatInteger(toRun.length)} to run`),
    h('p.hint', {}, notes.join(' ')),
    notices.map((notice) => h('p.hint', {}, notice)),
    h(
      'ul',
      { tabindex: 0, 'aria-label': 'Calls' },
      ordered
        .slice(0, shown)
        .map((call) =>
          h('li.row', {}, icon(call.reused ? 'reused' : 'queued'), h('span.name', {}, call.title), hint(call.why)),
        ),
      more && h('li', {}, more),
    ),
  ]
}
