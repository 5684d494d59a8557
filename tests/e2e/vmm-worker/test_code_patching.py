"""A guest's kernel rewrites its own code while its other CPUs run it, as it does in every boot."""

import pytest

FLIP_TRACEPOINTS = """
mount -t tracefs none /sys/kernel/tracing
cd /sys/kernel/tracing
echo 0 >tracing_on
for cpu in 1 2 3; do timeout 60 python3 -c 'import time\nwhile 1: time.sleep(1e-5)' >/dev/null 2>&1 & done
while ((SECONDS < 50)); do
    for value in 1 0; do
        for group in timer sched raw_syscalls irq_vectors; do echo $value >events/$group/enable || exit; done
    done
    ((rounds++))
done
echo $rounds
"""


@pytest.mark.slow
def test_a_guest_with_two_cpus_outlives_its_kernels_patches(make_sandbox):
    sandbox = make_sandbox(resources={"vcpu": 2, "memory_mib": 256})
    done = sandbox.exec(["sudo", "bash", "-c", FLIP_TRACEPOINTS])
    assert done.exit_code == 0 and int(done.stdout) > 0, done
    assert sandbox.get()["recovery"] is None
