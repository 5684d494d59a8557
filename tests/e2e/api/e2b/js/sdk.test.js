// E2B's JavaScript SDK, unchanged. test_e2b_node.py runs this against its stack.
import assert from 'node:assert/strict'
import { randomBytes, randomUUID } from 'node:crypto'
import { after, before, test } from 'node:test'
import * as e2b from 'e2b'

const { Sandbox, Secret } = e2b
const HOUR_MS = 3_600_000

// Each public method is wrapped, so that the last test can name any that was never called.
const uncalled = new Set()
const PRIVATE = /^(constructor|resolveApiOpts|fileUrl|start|createHandle|run(Git|Shell)|getRemoteUrl|resolveRemoteName|withRemoteCredentials|hasUpstream)$/
function watchCalls(object) {
  const prototype = Object.getPrototypeOf(object)
  for (const [name, { value }] of Object.entries(Object.getOwnPropertyDescriptors(prototype))) {
    if (typeof value !== 'function' || PRIVATE.test(name)) continue
    const label = `${object.constructor.name}.${name}`
    uncalled.add(label)
    prototype[name] = function (...args) {
      uncalled.delete(label)
      return value.apply(this, args)
    }
  }
}

// Gathers what a callback is given. until() resolves once the check holds of all of it.
function gatherer() {
  const items = []
  let notify = () => {}
  return {
    items,
    take(item) {
      items.push(item)
      notify()
    },
    async until(check) {
      while (!check(items)) await new Promise((resolve) => (notify = resolve))
    },
  }
}

let box
before(async () => {
  box = await Sandbox.create({ timeoutMs: HOUR_MS, envs: { OF_SANDBOX: 'a b' }, metadata: { 'a &=%': 'é +' } })
  for (const object of [box, box.commands, box.files, box.pty]) watchCalls(object)
})
after(() => box.kill())

test('a command gives its output, or its failure', async () => {
  const result = await box.commands.run('echo "$OF_SANDBOX $OWN $USER $PWD"', { envs: { OWN: 'c' }, user: 'root' })
  assert.equal(result.stdout, 'a b c root /root\n')
  await assert.rejects(box.commands.run('exit 3'), (error) => {
    assert.ok(error instanceof e2b.CommandExitError)
    assert.deepEqual([error.exitCode, error.message], [3, 'exit status 3'])
    return true
  })
  await assert.rejects(box.commands.run('true', { user: 'nobody-here' }), e2b.AuthenticationError)
  await assert.rejects(box.commands.run('true', { cwd: '/absent' }), e2b.InvalidArgumentError)
  await assert.rejects(box.commands.run('sleep 900', { timeoutMs: 300 }), e2b.TimeoutError)
  await assert.rejects(box.commands.connect(99999), e2b.NotFoundError)
  assert.equal(await box.commands.kill(99999), false)
})

test('a background command is fed, left and joined again', async () => {
  const first = await box.commands.run('cat', { background: true, stdin: true })
  assert.ok((await box.commands.list()).some((process) => process.pid === first.pid))
  await first.disconnect()

  const output = gatherer()
  const second = await box.commands.connect(first.pid, { onStdout: output.take })
  await box.commands.sendStdin(first.pid, '1')
  const input = box.commands.streamInput(first.pid)
  await input.send('2')
  await output.until((pieces) => pieces.join('') === '12')
  await input.send(Buffer.from('3'))
  await input.close()
  await box.commands.closeStdin(first.pid)
  assert.equal((await second.wait()).stdout, '123')
})

test('a terminal is typed into, resized and joined', async () => {
  const [screen, second] = [gatherer(), gatherer()]
  const shows = (text) => (pieces) => Buffer.concat(pieces).includes(text)
  const { pid } = await box.pty.create({ cols: 81, rows: 24, onData: screen.take })
  await box.pty.sendInput(pid, Buffer.from('stty size\n'))
  await screen.until(shows('24 81'))

  const handle = await box.pty.connect(pid, { onData: second.take })
  await box.pty.resize(pid, { cols: 132, rows: 50 })
  const keys = box.pty.streamInput(pid)
  await keys.send(Buffer.from('stty size\n'))
  await keys.close()
  await second.until(shows('50 132'))
  assert.equal(await box.pty.kill(pid), true)
  await assert.rejects(handle.wait(), { message: 'signal: killed' })
})

test('every form of upload and download carries the bytes', async () => {
  const noise = new Blob([randomBytes(600_000)])
  const expected = Buffer.from(await noise.arrayBuffer())
  const forms = { form: [noise], gzip: [noise, { gzip: true }], stream: [noise.stream(), { useOctetStream: true }] }
  for (const [name, [data, options]] of Object.entries(forms)) {
    assert.equal((await box.files.write(name, data, options)).path, `/home/user/${name}`)
    assert.ok(expected.equals(await box.files.read(name, { format: 'bytes' })), name)
  }
  assert.ok(expected.equals(await new Response(await box.files.read('form', { format: 'stream' })).bytes()))

  const files = [
    { path: 'many/empty', data: '' },
    { path: 'many/é "q"', data: 'text' },
  ]
  const written = await box.files.writeFiles(files, { metadata: { kind: 'note' } })
  assert.deepEqual(written.map((info) => info.name), ['empty', 'é "q"'])
  const info = await box.files.getInfo(files[1].path)
  assert.deepEqual([info.size, info.owner, info.metadata], [4, 'user', { kind: 'note' }])

  const form = new FormData()
  form.append('file', new Blob(['signed']), 'ignored')
  assert.equal((await fetch(await box.uploadUrl('signed', { useSignatureExpiration: 600 }), { method: 'POST', body: form })).status, 200)
  assert.equal(await (await fetch(await box.downloadUrl('signed'))).text(), 'signed')
})

test('the tree is changed, listed and watched', async () => {
  assert.deepEqual([await box.files.makeDir('tree/a'), await box.files.makeDir('tree/a')], [true, false])
  const events = gatherer()
  const watch = await box.files.watchDir('tree', events.take, { recursive: true })
  await box.files.write('tree/a/file', 'x')
  assert.equal((await box.files.rename('tree/a/file', 'tree/b')).type, e2b.FileType.FILE)
  assert.deepEqual((await box.files.list('tree')).map((entry) => [entry.name, entry.type]), [['a', 'dir'], ['b', 'file']])
  await box.files.remove('tree/b')
  await events.until((seen) => seen.some((event) => event.type === 'remove'))
  assert.ok(events.items.some((event) => event.name === 'a/file' && event.type === 'write'))
  await watch.stop()

  assert.equal(await box.files.exists('tree/b'), false)
  await assert.rejects(box.files.read('tree/b'), e2b.FileNotFoundError)
  await assert.rejects(box.files.watchDir('tree/b', () => {}), e2b.FileNotFoundError)
  await assert.rejects(box.files.read('tree'), e2b.InvalidArgumentError)
})

test('the git helpers work', async () => {
  await box.git.init('repository')
  await box.files.write('repository/file', 'x')
  assert.equal((await box.git.status('repository')).untrackedCount, 1)
})

test('a sandbox is described, listed and changed', async () => {
  await box.setTimeout(2 * HOUR_MS)
  await box.updateNetwork({ denyOut: [e2b.ALL_TRAFFIC] })
  const info = await box.getInfo()
  assert.ok(info.endAt - info.startedAt >= 2 * HOUR_MS)
  assert.deepEqual([info.state, info.network.denyOut], ['running', ['0.0.0.0/0']])
  const listed = await Sandbox.list({ query: { metadata: info.metadata, state: ['running'] } }).nextItems()
  assert.deepEqual(listed.map((item) => item.sandboxId), [box.sandboxId])
  assert.equal((await box.getMetrics())[0].memTotal, 2 ** 30)
  assert.match(box.getHost(80), /^80-[0-9a-f]{32}\.localhost:\d+$/)
  assert.ok(box.getMcpUrl().includes(box.sandboxId))
  await assert.rejects(box.getMcpToken(), e2b.FileNotFoundError)
})

test('secrets are kept, and what is absent is refused', async () => {
  const name = randomUUID()
  assert.equal((await Secret.create(name, 'hunter2')).name, name)
  assert.deepEqual([await Secret.destroy(name), await Secret.destroy(name)], [true, false])
  await assert.rejects(Sandbox.create({ apiKey: `e2b_${'0'.repeat(40)}` }), e2b.AuthenticationError)
  await assert.rejects(Sandbox.create('no-such-template'), /no-such-template/)
  await assert.rejects(e2b.Volume.create('v'), /not supported/)
})

test('a sandbox is saved, forked, paused and killed', async () => {
  const { snapshotId } = await box.createSnapshot({ name: 'team/of-javascript' })
  assert.deepEqual((await box.listSnapshots().nextItems()).map((item) => item.snapshotId), [snapshotId])
  assert.equal(await Sandbox.deleteSnapshot('team/of-javascript:default'), true)

  const [child] = await box.fork({ timeoutMs: HOUR_MS })
  assert.equal(await child.files.read('signed'), 'signed')
  assert.deepEqual([await child.pause(), await child.betaPause(), await child.isRunning()], [true, false, false])
  await assert.rejects(child.files.read('signed'), e2b.SandboxNotRunningError)
  assert.equal(await (await child.connect()).isRunning(), true)
  assert.deepEqual([await child.kill(), await child.kill()], [true, false])
  await assert.rejects(child.commands.run('true'), e2b.SandboxNotRunningError)
  await assert.rejects(child.getInfo(), e2b.SandboxNotFoundError)
})

test('every public method has been called', () => assert.deepEqual([...uncalled], []))
