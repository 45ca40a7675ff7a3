// Every test of the panel, in one process and so with one browser. `../panel.sh` runs it.

import { after } from 'node:test'
import { browser } from './kit.mjs'
import './steering.mjs'
import './starting.mjs'
import './resuming.mjs'
import './answering.mjs'
import './looking.mjs'
import './reading.mjs'
import './timing.mjs'
import './changing.mjs'
import './listing.mjs'
import './tenants.mjs'
import './deployed.mjs'
import './text.mjs'
import './geometry.mjs'

after(() => browser.close())
