// The JavaScript SDK's Template class. test_template_e2b.py runs this.
import assert from 'node:assert/strict'
import { writeFileSync } from 'node:fs'
import { test } from 'node:test'

import { BuildError, Sandbox, Template } from 'e2b'

test('a template is built, used and tagged', async () => {
  writeFileSync('note.txt', 'from node')
  const template = Template({ fileContextPath: '.' }).fromBaseImage().copy('note.txt', '/srv/')
  const log = []
  const built = await Template.build(template, 'by-node', { onBuildLogs: (entry) => log.push(entry.message) })
  assert.ok(log.includes('==> step 1, COPY note.txt /srv/'))

  const sandbox = await Sandbox.create('by-node')
  assert.equal(await sandbox.files.read('/srv/note.txt'), 'from node')
  await sandbox.kill()

  assert.equal((await Template.assignTags('by-node', ['a', 'b'])).buildId, built.buildId)
  await Template.removeTags('by-node', 'a')
  assert.deepEqual((await Template.getTags('by-node')).map(({ tag }) => tag).sort(), ['b', 'default'])
  assert.deepEqual([await Template.exists('by-node'), await Template.aliasExists('absent')], [true, false])

  const again = await Template.buildInBackground(template, 'by-node:again')
  assert.equal((await Template.getBuildStatus(again)).buildID, again.buildId)
})

test('a build that fails says why', async () => {
  const failed = Template.build(Template().fromTemplate('absent'), 'by-node')
  await assert.rejects(failed, (error) => error instanceof BuildError && /no template 'absent'/.test(error.message))
})
