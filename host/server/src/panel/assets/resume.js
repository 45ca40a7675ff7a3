// The dialog that resumes a run, on the same model or another, and shows first what that would reuse and run.

import { act, post, resource } from './api.js'
import {
  Action,
  argsField,
  checkField,
  choicesIn,
  dialogForm,
  fileField,
  modelField,
  numberField,
  showDialog,
} from './dialog.js'
import { h, redraw } from './dom.js'
import { nameOfCall } from './feed.js'
import { count, whole } from './format.js'
import { go } from './route.js'
import { capped, hint, icon, whenFetched } from './widgets.js'

/**
 * @param {Feed} feed
 * @param {Me | undefined} me
 * @param {{ switches?: boolean, redo?: CallRow }} [wish]
 */
export function openResume(feed, me, { switches = false, redo } = {}) {
  let form = new FormData()
  const action = new Action()

  /** @param {typeof post} method @param {string} route @param {FormData} form */
  const ask = async (method, route, form) => {
    const { fields, args } = await choicesIn(form)
    const flags = { keep_failures: form.has('keep_failures'), retry_interrupted: form.has('retry_interrupted') }
    return method(`runs/${feed.id}/${route}`, { ...fields, ...flags, redo: redo ? [nameOfCall(feed, redo)] : [] }, args)
  }
  const preview = resource(async () => {
    const asked = form
    return { asked, foresight: await ask(post, 'preview', asked) }
  })
  /** @param {FormData} form */
  const send = async (form) => {
    const run = await ask(act, 'resume', form)
    go({ run: run.run_id })
  }
  /** @param {FormData} changed */
  const change = (changed) => {
    form = changed
    redraw()
  }

  const title = switches ? 'Switch model' : redo ? `Run ${redo.title} again` : 'Resume'
  showDialog(() => {
    const run = feed.details
    const foreseen = preview(form)
    return dialogForm(
      { title, verb: switches ? 'Switch and continue' : 'Resume', action, send, change },
      switches && hint('The run stops, keeps its finished calls, and goes on with the new model.'),
      h(
        'div.fields',
        {},
        modelField(me, switches ? `Now: ${run?.model ?? 'the default'}` : (run?.model ?? 'As before'), switches),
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
        ),
        checkField('Keep failures as null', 'keep_failures'),
        checkField('Retry calls that were interrupted and may have changed something', 'retry_interrupted'),
      ),
      h(
        'section.preview',
        { 'aria-label': 'Preview', 'aria-busy': String(!foreseen.error && foreseen.value?.asked !== form) },
        whenFetched(foreseen, ({ foresight }) => previewView(foresight)),
      ),
    )
  })
}

/** @param {Foresight} foresight */
function previewView({ forks, finishes, calls, left_out, notices }) {
  const live = calls.filter((call) => !call.reused)
  const ordered = [...live, ...calls.filter((call) => call.reused)]
  const [shown, more] = capped('preview', ordered.length, 50)
  const wrote = left_out.filter((call) => call.changed_files).map((call) => call.title)
  const notes = [
    forks ? 'This makes a new run, forked from this one.' : 'This continues the same run.',
    !finishes && 'The script may make more calls after these.',
    wrote.length > 0 && `Files are not rolled back, and these calls may have changed some: ${wrote.join(', ')}.`,
  ]
  return [
    h('h3', {}, `${count(calls.length - live.length, 'call')} reused, ${whole(live.length)} to run`),
    h('p.hint', {}, notes.filter(Boolean).join(' ')),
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
