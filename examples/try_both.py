"""Tries two changes, each in its own fork of one sandbox."""

from e2b import Sandbox

with Sandbox.create() as parent:
    parent.files.write("plan.txt", "plan")
    for child, choice in zip(parent.fork(count=2, timeout=60), "AB", strict=True):
        if isinstance(child, Exception):
            raise child
        with child:
            print(child.commands.run(f"echo ' {choice}' >> plan.txt; cat plan.txt").stdout, end="")
    print(parent.files.read("plan.txt"))
