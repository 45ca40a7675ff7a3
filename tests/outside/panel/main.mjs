// Every test of the panel, in one process and so with one browser. `../panel.sh` runs it.

import { after } from 'node:test'
import { browser } from './kit.mjs'
import './steering.mjs'
import './looking.mjs'
import './text.mjs'
import './geometry.mjs'

after(() => browser.close())
