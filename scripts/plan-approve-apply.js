// Plans a change, waits for a person to approve the plan, and only then carries it out. While it waits the run is
// suspended and no process is alive, so the answer can come days later.
//
//   wfx exec scripts/plan-approve-apply.js --allow write --args-text 'Add rate limiting to the API'
//   wfx answer latest 'approve 1' yes        (or no, or what to change in the plan)
//   wfx resume latest

export const meta = {
  name: 'plan-approve-apply',
  description: 'Plan a change, get a person to approve the plan, and carry it out',
  whenToUse: 'For a change that nobody should make unasked',
  args: { type: 'object', properties: { task: { type: 'string', default: 'Bring the README up to date with the code' } } },
  phases: [{ title: 'Plan' }, { title: 'Approve' }, { title: 'Apply' }],
}

/** @type {{ task: string }} */
const { task } = args

const MOST_PLANS = 3

let request = `Plan this task as numbered steps, naming each file that would change. Change nothing.\n\n${task}`
for (let round = 1; round <= MOST_PLANS; round++) {
  const plan = await agent(request, { label: `plan ${round}`, phase: 'Plan', agentType: 'Plan', retrySafe: true })
  if (plan === null) throw new Error('no plan was written')

  /** @type {string | null} */
  const reply = await agent(`${plan}\n\nAnswer yes to apply this plan, no to drop it, or say what to change.`, {
    label: `approve ${round}`,
    phase: 'Approve',
    agentType: 'human',
  })
  if (reply === null || /^\s*no?\W*$/i.test(reply)) return 'The plan was dropped, and nothing was changed.'

  // "Yes, but keep the old API" asks for another plan.
  if (/^\s*y(es)?\W*$/i.test(reply)) {
    const report = await agent(`Carry out this approved plan and nothing else. Report what you changed.\n\n${plan}`, {
      label: 'apply',
      phase: 'Apply',
    })
    if (report === null) throw new Error('the plan could not be applied; some of its steps may have been')
    return report
  }
  request = `Task: ${task}\n\nRevise this plan. Change no file.\n\n${plan}\n\nIts approver asks: ${reply}`
}
return `None of ${MOST_PLANS} plans was approved, and nothing was changed.`
