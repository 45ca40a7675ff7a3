// The dialog that resumes a run, on the same model or another. It previews what would be reused and what would run.

import { bodyWithArgs, get, postAction } from './api.js'
import { FormDialog } from './dialog.js'
import { h, redraw } from './dom.js'
import { callReference, versionOf } from './feed.js'
import { checkField } from './fields.js'
import { isFinished } from './format.js'
import { runLink } from './links.js'
import { isStuck, previewView } from './preview.js'
import { navigate } from './route.js'
import {
  answerToForm,
  capFields,
  countField,
  fileField,
  modelField,
  readRunOptions,
  staleChoice,
} from './run-options.js'
import { readSchemaFields, schemaFields } from './schema-form.js'
import { showToast } from './toast.js'
import { hint, whenFetched } from './widgets.js'
import { ownWords } from './wording.js'

const FLAGS = ['reread', 'keep_failures', 'retry_interrupted']
const ARGS = {
  schema: { description: 'Leave this empty to keep them.' },
  name: 'args',
  label: 'Args',
  isRequired: false,
}
const HAS_ENDED = 'The run has ended, so no call is left for another model.'

/**
 * @param {Feed} feed
 * @param {Caller | undefined} caller
 * @param {{ switchModel?: boolean, redo?: CallRow }} [options]
 */
export function openResumeDialog(feed, caller, { switchModel = false, redo } = {}) {
  const dialog = new FormDialog()
  // A preview that takes the user's choice into account no longer reports the problem, so these are kept.
  /** @type {string | undefined} */ let question
  /** @type {string[] | undefined} */ let edited
  /** The caps that would let the run go on. @type {Needs} */
  const roomyCaps = {}

  /** @param {FormData} form */
  const bodyOf = async (form) => {
    const flags = Object.fromEntries(FLAGS.filter((name) => form.has(name)).map((name) => [name, true]))
    const fields = { ...(await readRunOptions(form)), ...flags, redo: redo ? [callReference(feed, redo)] : [] }
    return bodyWithArgs(fields, readSchemaFields(ARGS, form))
  }
  /** @type {ReturnType<typeof answerToForm<ResumePreview>>} */
  const loadPreview = answerToForm(`runs/${feed.id}/preview`, dialog, bodyOf)
  /** @type {ReturnType<typeof answerToForm<Estimate>>} */
  const loadEstimate = answerToForm(`runs/${feed.id}/estimate`, dialog, bodyOf)

  /** @param {FormData} form */
  const onSubmit = async (form) => {
    if (switchModel && isFinished((await get(`runs/${feed.id}`)).status)) throw new Error(HAS_ENDED)
    /** @type {Summary} */
    const run = await postAction(`runs/${feed.id}/resume`, await bodyOf(form))
    if (run.reason === 'workspace_changed') {
      question = ownWords(run.pause?.message ?? '')
      throw new Error('The workspace has changed. Choose what to do about it.')
    }
    if (dialog.isOpen) navigate({ run: run.run_id })
    else showToast([`It was too late to cancel: ${run.name} went on as run `, runLink(run.run_id), '.'])
  }

  /** @param {ResumePreview} preview @param {Details} run */
  const noteProblems = (preview, run) => {
    if (preview.question) question = ownWords(preview.question)
    edited = preview.edited ?? edited
    // The run's own pause has only the caps that this caller may ask for.
    const { needs } = (run.pause?.reason === preview.pause?.reason ? run.pause : preview.pause) ?? {}
    for (const cap of /** @type {const} */ (['max_cost', 'max_calls', 'budget'])) {
      if (!needs?.[cap] || roomyCaps[cap]) continue
      roomyCaps[cap] = needs[cap]
      redraw()
    }
  }

  dialog.show(() => {
    const run = /** @type {Details} */ (feed.details)
    const hasEnded = switchModel && isFinished(run.status)
    const fetched = loadPreview(versionOf(run))
    const preview = fetched.isCurrent ? fetched.value : undefined
    if (preview) noteProblems(preview, run)
    const estimate = preview && !preview.finishes && !preview.pause ? loadEstimate(run.status).value : undefined
    const namesModels = switchModel || Boolean(dialog.data.get('model'))
    const isAtCap = Object.keys(roomyCaps).length > 0

    let title = switchModel ? 'Switch model' : 'Resume'
    if (redo) title = `Run ${redo.title} again`
    const modelPlaceholder = switchModel ? `Now: ${run.model ?? 'the default'}` : (run.model ?? 'As before')
    const content = [
      switchModel && hint('The run stops, keeps its finished calls, and goes on with the new model.'),
      h(
        'div.fields',
        {},
        modelField(caller, modelPlaceholder, switchModel),
        countField('Concurrency', 'concurrency', { placeholder: String(run.concurrency) }),
      ),
      edited &&
        h('div.callout.reused', {}, checkField(`Use the edits made to ${edited.join(', ')} since the run`, 'reread')),
      h(
        'details',
        { open: isAtCap },
        h('summary', {}, 'Caps'),
        isAtCap && h('p.hint', {}, 'The run is at its cap, so a higher one is filled in.'),
        capFields('As before', roomyCaps),
      ),
      h(
        'details',
        {},
        h('summary', {}, 'Script, args and failures'),
        fileField('Edited script', false),
        !run.nodes && schemaFields(ARGS),
        checkField('Keep failures as null', 'keep_failures'),
        checkField('Retry calls that were interrupted and may have changed something', 'retry_interrupted'),
      ),
      question && staleChoice(question),
      h(
        'section.preview',
        { 'aria-label': 'Preview', 'aria-busy': String(!fetched.isCurrent) },
        hasEnded
          ? h('h3', {}, HAS_ENDED)
          : whenFetched(fetched, (value) => previewView(value, { run, caller, estimate, namesModels })),
      ),
    ]
    const isDisabled = hasEnded || Boolean(preview && isStuck(preview))
    return { title, submitLabel: switchModel ? 'Switch and continue' : 'Resume', isDisabled, onSubmit, content }
  })
}
