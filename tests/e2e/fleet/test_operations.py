"""Seeing and mending a pool."""

import json
import re
import shutil
import signal
import subprocess
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from harness import ROOT, scaled, wait_until
from harness.daemons import Daemon
from secret_support import SecretUser

MONITORING = ROOT / "deploy/monitoring"


def fetch(url):
    with urllib.request.urlopen(url, timeout=scaled(30)) as reply:
        return reply.read().decode()


def gauge(service, name):
    return float(re.search(rf"^{re.escape(name)} (.*)", fetch(f"http://{service.probe_address}/metrics"), re.M)[1])


class Prometheus(Daemon):
    """With the shipped settings and alerts, and the fleet's addresses."""

    def __init__(self, fleet):
        directory = fleet.scratch / "prometheus"
        options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:9090"]
        super().__init__(fleet.keeper, directory, ["prometheus", *options])
        config = yaml.safe_load((MONITORING / "prometheus.yml").read_text())
        config["global"] |= {"scrape_interval": "1s", "evaluation_interval": "1s"}
        for job in config["scrape_configs"]:
            targets = [
                service.probe_address for service in fleet.services if f"berth-{service.kind}" == job["job_name"]
            ]
            job["static_configs"] = [{"targets": targets}]
        (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
        shutil.copy(MONITORING / "alerts.yml", directory)

    def is_ready(self):
        return fetch("http://127.0.0.1:9090/-/ready")

    def query(self, expression):
        reply = fetch("http://127.0.0.1:9090/api/v1/query?" + urllib.parse.urlencode({"query": expression}))
        return json.loads(reply)["data"]["result"]


def test_promtool_fires_every_alert():
    subprocess.run(["promtool", "test", "rules", "alerts_test.yml"], cwd=MONITORING, check=True)
    rules = yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"][0]["rules"]
    tests = yaml.safe_load((MONITORING / "alerts_test.yml").read_text())["tests"]
    fired = {case["alertname"] for test in tests for case in test["alert_rule_test"] if case["exp_alerts"]}
    assert fired == {rule["alert"] for rule in rules}


def test_prometheus_scrapes_every_service_and_fills_every_panel(fleet):
    prometheus = Prometheus(fleet)
    prometheus.spawn()
    try:
        assert SecretUser(fleet).uses_it()
        prometheus.wait_ready()
        wait_until(lambda: len(prometheus.query("berth_ready == 1")) == len(fleet.services), "every service")
        panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
        for expression in (target["expr"] for panel in panels for target in panel["targets"]):
            wait_until(lambda expression=expression: prometheus.query(expression), expression)
        # These APIs have no certificate.
        for name in set(re.findall(r"berth_\w+", (MONITORING / "alerts.yml").read_text())):
            assert prometheus.query(name) or name == "berth_api_certificate_expiry_seconds", name
    finally:
        prometheus.kill()
    for service in fleet.services:
        text = fetch(f"http://{service.probe_address}/metrics")
        subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
        assert fetch(f"http://{service.probe_address}/readyz") and fetch(f"http://{service.probe_address}/livez")


def test_one_request_id_is_in_the_json_logs_of_each_service_that_it_crossed(fleet):
    made = fleet.api.post("/v1/sandboxes?wait=true", {"preferred_host": "a"}, headers={"X-Request-Id": "trail-1"})
    assert made.headers["X-Request-Id"] == "trail-1"

    def witnesses():
        logs = ((service.kind, service.log.splitlines()) for service in fleet.services)
        return {kind for kind, lines in logs for line in lines if json.loads(line).get("request_id") == "trail-1"}

    wait_until(lambda: witnesses() >= {"scheduler", "worker"}, "its trail")


def test_a_stopping_api_finishes_what_it_has_begun(fleet):
    sandbox, server = fleet.create(api=fleet.apis[1]), fleet.api_servers[1]
    same = next(iter(fleet.api.sandboxes()))
    with ThreadPoolExecutor(2) as threads:
        command = threads.submit(sandbox.sh, "touch begun; until [ -e go ]; do sleep 0.1; done; echo finished")
        same.sh("until [ -e begun ]; do sleep 0.1; done")
        stopped = threads.submit(server.kill, signal.SIGTERM)
        wait_until(lambda: gauge(server, "berth_ready") == 0, "it to say that it is stopping")
        same.sh("touch go")
        assert command.result() == "finished\n"
        stopped.result()


@pytest.mark.slow
def test_a_stopping_worker_finishes_its_operation_and_says_that_it_takes_no_more(fleet):
    sandbox, worker = fleet.create(on="b"), fleet.hosts["b"].worker
    accepted = fleet.api.post(f"{sandbox.path}:stop", expect=202).json
    worker.kill(signal.SIGTERM)
    assert fleet.api.get(f"/v1/operations/{accepted['operation_id']}", expect=200).json["state"] == "succeeded"
    wait_until(lambda: fleet.api.get("/v1/hosts/b").json["state"] == "unready", "its last report", timeout=4)


@pytest.mark.slow
def test_the_checkpoint_age_grows_while_the_store_is_away_whatever_else_changes(fleet):
    worker = fleet.hosts["b"].worker
    worker.restart({"BERTH_WORKER_CHECKPOINT_INTERVAL": "3s"})
    fleet.await_hosts()
    sandbox = fleet.create(on="b")
    fleet.s3.pause()

    def age():
        return gauge(worker, "berth_checkpoint_age_seconds")

    wait_until(lambda: age() > 12, "the age to grow")
    fleet.api.operate("PATCH", sandbox.path, {"metadata": {"touched": "yes"}})
    assert age() > 12
    fleet.s3.resume()
    wait_until(lambda: age() < 12, "a checkpoint to arrive", timeout=180)


@pytest.mark.slow
def test_bulk_transfers_cost_a_host_none_of_its_lease(fleet):
    sandbox, gateway = fleet.create(on="b"), fleet.hosts["b"].gateway
    sandbox.sh("truncate -s 64M /var/tmp/bulk")
    beats, log = "berth_host_lease_renewal_seconds_count", gateway.log
    enough = gauge(gateway, beats) + 20

    def transfer(number):
        while gauge(gateway, beats) < enough:
            if number % 2:
                fleet.api.get(f"{sandbox.path}/files/content?path=/var/tmp/bulk", expect=200)
            else:
                fleet.api.put(f"{sandbox.path}/files/content?path=/var/tmp/{number}", data=bytes(32 << 20), expect=200)

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(transfer, range(6)))
    assert gateway.log == log
    assert gauge(gateway, "berth_host_lease_held") == 1
    assert sandbox.get()["host"] == "b"


def test_a_backup_on_an_empty_bus_wakes_a_sandbox_that_uses_its_secret(fleet, tmp_path):
    user = SecretUser(fleet)
    user.sandbox.sh("echo kept > /dev/shm/note")
    doomed = fleet.create()
    user.sandbox.act("suspend")
    backup = tmp_path / "backup"
    fleet.manage("pool", "backup", backup)
    assert b"the value" not in backup.read_bytes()
    doomed.delete()

    for daemon in (*fleet.services, *fleet.nats):
        daemon.kill()
    for node in fleet.nats:
        shutil.rmtree(node.dir / "var")
    for broker in fleet.brokers:
        for file in (broker.dir / "state").iterdir():
            file.unlink()
    for node in fleet.nats:
        node.spawn()
    for node in fleet.nats:
        node.wait_ready()

    (tmp_path / "cut").write_bytes(backup.read_bytes()[:-100])
    assert "nothing was restored" in fleet.manage("pool", "restore", tmp_path / "cut", check=False).stderr
    fleet.manage("pool", "restore", backup)
    fleet.restore()

    # The backup's directory is not used: the workers have rebuilt it.
    wait_until(lambda: user.tenant.sandboxes(), "the directory to be rebuilt")
    assert fleet.api.sandboxes() == []
    user.sandbox.act("wake")
    assert user.sandbox.sh("cat /dev/shm/note") == "kept\n"
    assert user.uses_it()
