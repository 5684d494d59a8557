"""What a worker finds after its host's reboot: no VM. tests/nested/power_cut.py has a real one."""

import os
import signal

import pytest
from faults import stopped
from harness import wait_until
from rig import MEMORY_MIB, QUOTA, WORKER


@pytest.mark.long
def test_only_what_still_fits_the_quota_boots_again(rig):
    def set_quota(memory_mib):
        quota = QUOTA | {"memory_mib": memory_mib}
        rig.stack.api.patch(f"/v1/tenants/{rig.api.tenant_id}", {"quota": quota}, expect=200)

    with rig.trial():
        subjects = rig.take_subjects(2)
        rig.drop_spares()
        for subject in subjects:
            subject.flush()
            subject.has_memory, subject.recovery = False, subject.get()["recovery"]
        set_quota(MEMORY_MIB)
        try:
            with stopped(rig.stack, WORKER):
                for vm in rig.stack.footprint.vms():
                    os.kill(vm.pid, signal.SIGKILL)
            rig.stack.wait_ready()
            wait_until(lambda: any(each.get()["recovery"] != each.recovery for each in subjects), "a boot", 180)
            rig.await_idle()
            refused, booted = sorted(subjects, key=lambda each: each.state)
        finally:
            set_quota(None)
        rig.check(booted, "running")
        rig.check(refused, "failed")
        (ready,) = (entry for entry in refused.get()["conditions"] if entry["condition_type"] == "ready")
        assert ready["reason"] == "recovery_refused"
        assert f"quota of memory_mib is {MEMORY_MIB}" in ready["message"]
