// Prints a command's output as it comes.
import { Sandbox } from 'e2b'

const sandbox = await Sandbox.create()
try {
  await sandbox.commands.run('for n in 1 2 3; do echo "step $n"; done', {
    onStdout: (text) => process.stdout.write(text),
  })
} finally {
  await sandbox.kill()
}
