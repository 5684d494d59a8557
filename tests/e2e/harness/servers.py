"""The real servers that a fleet stands on: SeaweedFS for S3, and Vault. `make setup` takes them from conda-forge."""

import json
import secrets
import ssl
import subprocess
import urllib.request
from pathlib import Path

from .daemons import Daemon
from .waiting import scaled

PROGRAMS = Path("/var/cache/berth/servers/bin")


class S3(Daemon):
    """`url` is the bucket's, and `endpoint` the server's. Its files are under `data`."""

    def __init__(self, keeper, directory, address):
        self.endpoint = f"http://{address}:8333"
        self.url = f"{self.endpoint}/berth"
        self.access_key, self.secret_key = secrets.token_hex(10), secrets.token_hex(20)
        self.data = directory / "data"
        self.data.mkdir(parents=True)
        credentials = [{"accessKey": self.access_key, "secretKey": self.secret_key}]
        identity = {"name": "berth", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
        (self.data / "s3.json").write_text(json.dumps({"identities": [identity]}))
        # It keeps sockets of fixed names in /tmp, where other runs would meet them.
        private_tmp = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /tmp && exec "$@"', self.data]
        options = (
            f"server -dir=/tmp -ip=127.0.0.1 -filer -s3 -s3.ip.bind={address} -s3.config=/tmp/s3.json "
            "-s3.port.iceberg=0 -master.volumeSizeLimitMB=1024 -master.electionTimeout=1s -volume.max=64 "
            "-volume.minFreeSpace=0 -volume.preStopSeconds=0"
        )
        super().__init__(keeper, directory, [*private_tmp, PROGRAMS / "weed", *options.split()])

    def request(self, method, path="", body=b""):
        """Returns the status and the body. The path follows the bucket's URL."""
        signed = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{self.access_key}:{self.secret_key}"]
        signed += ["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
        sent = ["--data-binary", "@-", "--header", "Content-Type: application/octet-stream"] if body else []
        options = ["--silent", "--max-time", str(scaled(30)), "--write-out", "%{http_code}", "--request", method]
        output = subprocess.run(["curl", *options, *signed, *sent, self.url + path], input=body, capture_output=True)
        return int(output.stdout[-3:]), output.stdout[:-3]

    def is_ready(self):
        """It answers before it can store."""
        return (
            self.request("PUT")[0] in (200, 409)
            and self.request("PUT", "/probe", b"probe")[0] == 200
            and self.request("DELETE", "/probe")[0] == 204
        )


class Vault(Daemon):
    """A tenant's, on the run's internet, with the transit engine at transit/. `token` is its root's."""

    url = "https://vault.test:8200"

    def __init__(self, keeper, directory, internet):
        super().__init__(keeper, directory, [PROGRAMS / "vault", "server", f"-config={directory}/vault.json"])
        self.token = self._unseal_key = None
        self._internet = internet
        self.address = internet.new_address()
        internet.records["vault.test"] = [self.address]
        pem = str(internet.certificate("vault.test"))
        listener = {"address": f"{self.address}:8200", "tls_cert_file": pem, "tls_key_file": pem}
        storage = {"file": {"path": str(directory / "data")}}
        config = {"listener": [{"tcp": listener}], "storage": storage, "disable_mlock": True, "api_addr": self.url}
        (directory / "vault.json").write_text(json.dumps(config))
        self._tls = ssl.create_default_context(cafile=internet.ca)
        self._tls.check_hostname = False

    def spawn(self, env=None):
        self._internet.inside(super().spawn, env)

    def request(self, method, path, body=None):
        """The path follows /v1/. A refusal raises HTTPError."""
        request = urllib.request.Request(
            f"https://{self.address}:8200/v1/{path}",
            None if body is None else json.dumps(body).encode(),
            {"X-Vault-Token": self.token or ""},
            method=method,
        )
        with urllib.request.urlopen(request, timeout=scaled(30), context=self._tls) as reply:
            return json.loads(reply.read() or "null")

    def is_ready(self):
        if not self.token:
            made = self.request("PUT", "sys/init", {"secret_shares": 1, "secret_threshold": 1})
            self.token, self._unseal_key = made["root_token"], made["keys"][0]
        self.request("PUT", "sys/unseal", {"key": self._unseal_key})
        if "transit/" not in self.request("GET", "sys/mounts"):
            self.request("POST", "sys/mounts/transit", {"type": "transit"})
        return True
