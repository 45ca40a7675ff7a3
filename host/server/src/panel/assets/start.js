// The dialog that starts a run. It says what the run would reuse and cost.

import { bodyWithArgs, get, post, postAction, resource } from './api.js'
import { FormDialog } from './dialog.js'
import { focusOnce, h } from './dom.js'
import { checkField, field, formText, select } from './fields.js'
import { pluralize } from './format.js'
import { runLink } from './links.js'
import { navigate } from './route.js'
import {
  answerToForm,
  capFields,
  countField,
  estimateView,
  fileField,
  modelField,
  readRunOptions,
  staleChoice,
} from './run-options.js'
import { hasFields, readSchemaFields, schemaFields } from './schema-form.js'
import { showToast } from './toast.js'
import { emptyMessage, errorCallout } from './widgets.js'
import { ownWords } from './wording.js'

/** @type {[string, string][]} */
const REUSE_OPTIONS = [
  ['', 'As usual'],
  ['incremental', 'Reuse each answer whose files are unchanged'],
  ['fresh', 'Reuse nothing'],
]

/**
 * A start whose reply never came. Sending it again under the same key cannot make a second run.
 * @type {{ body: string, key: string } | undefined}
 */
let unconfirmed

/**
 * @param {string} body
 * @returns {Promise<Summary>}
 */
async function startOnce(body) {
  const start =
    unconfirmed?.body === body ? unconfirmed : { body, key: crypto.getRandomValues(new Uint32Array(4)).join('-') }
  unconfirmed = start
  const run = await postAction('runs', body, { 'idempotency-key': start.key })
  if (unconfirmed === start) unconfirmed = undefined
  return run
}

/** @param {Caller} caller */
export function openStartDialog(caller) {
  const dialog = new FormDialog()
  /** @type {() => Fetched<SavedWorkflow[]>} */
  const savedWorkflows = resource(async () => withoutHidden(await get('workflows')))
  /** What the server asked about a workspace that has changed. @type {string | undefined} */
  let question

  /** @param {FormData} form */
  const savedIn = (form) => savedWorkflows().value?.find(({ file }) => `saved/${file}` === form.get('source'))
  /** @param {FormData} form */
  const isGraph = (form) => {
    const upload = form.get('upload')
    const file = savedIn(form)?.file ?? formText(form, 'path') ?? (upload instanceof File ? upload.name : '')
    return /\.json$/i.test(file)
  }
  /** @param {FormData} form */
  const argsSlot = (form) => {
    const declared = form.has('raw_args') ? undefined : savedIn(form)?.args
    return { schema: declared ?? {}, name: 'args', label: 'Args', isRequired: Boolean(declared?.required?.length) }
  }
  /** @param {FormData} form */
  const bodyOf = async (form) => {
    const fields = { ...(await readRunOptions(form)), name: savedIn(form)?.file, path: formText(form, 'path') }
    const reuse = formText(form, 'reuse')
    return bodyWithArgs(reuse ? { ...fields, [reuse]: true } : fields, readSchemaFields(argsSlot(form), form))
  }
  /** @type {ReturnType<typeof answerToForm<Estimate>>} */
  const loadEstimate = answerToForm('estimate', dialog, bodyOf)

  /** @param {FormData} form */
  const onSubmit = async (form) => {
    const body = await bodyOf(form)
    // A JSON workflow reuses its last run unasked, which nobody should learn only after the start.
    if (isGraph(form) && !formText(form, 'reuse') && !loadEstimate().isCurrent && unconfirmed?.body !== body) {
      const { reused } = await post('estimate', body)
      if (reused > 0) throw new Error('This workflow has run before. See what would be reused, and press Start again.')
    }
    const run = await startOnce(body)
    if (run.reason === 'workspace_changed') {
      question = ownWords(run.pause?.message ?? '')
      throw new Error('The workspace has changed. Choose what to do about it.')
    }
    if (dialog.isOpen) navigate({ run: run.run_id })
    else showToast([`It was too late to cancel: ${run.name} began as run `, runLink(run.run_id), '.'])
  }

  dialog.show(() => {
    const { value, error } = savedWorkflows()
    const form = dialog.data
    const isReady = Boolean(value || error)
    const content = isReady && [
      errorCallout(error),
      sourceFields(caller, value ?? [], formText(form, 'source'), savedIn(form)),
      !isGraph(form) && h('div.args', { key: JSON.stringify(argsSlot(form).schema) }, schemaFields(argsSlot(form))),
      hasFields(savedIn(form)?.args) && checkField('Write the args as JSON', 'raw_args'),
      h(
        'div.fields',
        {},
        modelField(caller, 'Default'),
        countField('Concurrency', 'concurrency', { placeholder: 'Default' }),
      ),
      field('Earlier answers', select({ name: 'reuse' }, REUSE_OPTIONS)),
      h('details', {}, h('summary', {}, 'Caps'), capFields('Default')),
      question && staleChoice(question),
    ]
    return {
      title: 'New run',
      submitLabel: 'Start',
      isDisabled: !isReady,
      onSubmit,
      content: content || emptyMessage('Looking for saved workflows…'),
      footer: dialog.isValid && form.has('source') && forecastView(loadEstimate()),
    }
  })
}

/**
 * A file of the workspace hides one of the same name in the home folder, which could not be started.
 * @param {SavedWorkflow[]} saved
 */
const withoutHidden = (saved) => saved.filter(({ file }, index) => saved.findIndex((it) => it.file === file) === index)

/**
 * @param {Caller} caller
 * @param {SavedWorkflow[]} saved
 * @param {string | undefined} source  The value of the Workflow field.
 * @param {SavedWorkflow} [selected]
 */
function sourceFields(caller, saved, source, selected) {
  /** @type {[string, string][]} */
  const options = saved.map(({ name, file }) => [`saved/${file}`, `${name} (${file})`])
  if (!caller.tenant) options.push(['path', 'A file of the workspace…'])
  options.push(['upload', 'A file from this computer…'])
  const chosen = source ?? options[0][0]
  const about = [selected?.description, selected?.when_to_use].filter(Boolean).join('\n')
  return [
    field('Workflow', select({ name: 'source', onRender: focusOnce }, options), about),
    chosen === 'path' && field('Path', h('input', { name: 'path', required: true, placeholder: 'scripts/review.js' })),
    chosen === 'upload' && fileField('File', true),
  ]
}

/** @param {Fetched<Estimate> & { isCurrent: boolean }} fetched */
function forecastView({ value, error, isCurrent }) {
  return h(
    'section.preview',
    { 'aria-label': 'Estimate', 'aria-busy': String(!isCurrent) },
    value && [value.reused > 0 && reuseView(value), estimateView(value)],
    !value && h('p.hint.lines', {}, error ? `There is no estimate. ${error}` : 'Estimating…'),
  )
}

/** @param {Estimate} estimate */
function reuseView({ reused, reused_run, reused_models }) {
  return h(
    'p',
    {},
    h('b', {}, `${pluralize(reused, 'call')} would be reused`),
    reused_run ? [' from run ', runLink(reused_run)] : ' from earlier runs',
    reused_models.length > 0 && `, with the answers of ${reused_models.join(' and ')}`,
    '. For a fresh run, set “Earlier answers” to “Reuse nothing”.',
  )
}
