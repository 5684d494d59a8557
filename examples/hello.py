"""Runs a command on a file in a new sandbox."""

from e2b import Sandbox

with Sandbox.create() as sandbox:
    sandbox.files.write("words.txt", "one two three\n")
    print(sandbox.commands.run("wc -w < words.txt").stdout, end="")
