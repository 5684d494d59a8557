"""OCI images that a test makes, and Debian's docker-registry to serve them."""

import base64
import contextlib
import gzip
import hashlib
import http.client
import io
import json
import ssl
import subprocess
import tarfile
from dataclasses import dataclass
from pathlib import Path

from .waiting import wait_until

BUSYBOX = Path("/bin/busybox")
USER, PASSWORD = "ada", "open sesame"
PASSWORD_BCRYPT = "$2b$04$EwAJYtMteaMjjDnmLYn..O6K5S2Rjt5YBGt02spHVHtZGi8GdPZ3W"
SERVICE_ACCOUNT = '{"type": "service_account"}'
SERVICE_ACCOUNT_BCRYPT = "$2b$04$eGiqBfvoSAmwGSZe2GxGYOt66fGViBxL4K7vG.SziseRtSW6YmduS"
LOGIN = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
OCI = "application/vnd.oci.image"


@dataclass
class Entry:
    """One that is not a plain file of root's."""

    content: bytes = b""
    kind: bytes = tarfile.REGTYPE
    mode: int = 0o644
    uid: int = 0
    target: str = ""


def directory(mode=0o755, uid=0):
    return Entry(kind=tarfile.DIRTYPE, mode=mode, uid=uid)


def symlink(target):
    return Entry(kind=tarfile.SYMTYPE, target=target)


def hard_link(target):
    return Entry(kind=tarfile.LNKTYPE, target=target)


def tar_of(entries):
    """`entries` maps a name to text, bytes or an Entry."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as tar:
        for name, given in entries.items():
            entry = given if isinstance(given, Entry) else Entry(given.encode() if isinstance(given, str) else given)
            info = tarfile.TarInfo(name)
            info.type, info.mode, info.linkname, info.size = entry.kind, entry.mode, entry.target, len(entry.content)
            info.uid = info.gid = entry.uid
            tar.addfile(info, io.BytesIO(entry.content))
    return out.getvalue()


def busybox_root():
    """Laid out as Alpine is: one program, links to it, no bash, and no account but root's."""
    names = subprocess.run([BUSYBOX, "--list"], capture_output=True, text=True, check=True).stdout.split()
    return {f"bin/{name}": symlink("/bin/busybox") for name in names if name != "busybox"} | {
        "bin/busybox": Entry(BUSYBOX.read_bytes(), mode=0o755),
        "etc/passwd": "root:x:0:0:root:/root:/bin/sh\n",
        "etc/group": "root:x:0:\n",
        "root": directory(0o700),
    }


def digest_of(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


class Image:
    """Each layer is entries for tar_of(), which get gzip, or bytes. `config` is as in the specification."""

    def __init__(self, *layers, architecture="amd64", **config):
        self.blobs = {}
        packed = [layer if isinstance(layer, bytes) else gzip.compress(tar_of(layer), 1, mtime=0) for layer in layers]
        self.layers = [self._add(f"{OCI}.layer.v1.tar+gzip", layer) for layer in packed]
        # Docker wants these. They are right for the layers that are given as entries.
        plain = [digest_of(layer if isinstance(layer, bytes) else tar_of(layer)) for layer in layers]
        facts = {"architecture": architecture, "os": "linux", "rootfs": {"type": "layers", "diff_ids": plain}}
        self.config = self._add(f"{OCI}.config.v1+json", facts | {"config": config})
        kind = f"{OCI}.manifest.v1+json"
        manifest = {"schemaVersion": 2, "mediaType": kind, "config": self.config, "layers": self.layers}
        self.manifest = self._add(kind, manifest) | {"platform": {"architecture": architecture, "os": "linux"}}

    def _add(self, media_type, content):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.blobs[digest_of(content)] = content
        return {"mediaType": media_type, "digest": digest_of(content), "size": len(content)}

    def oci_archive(self):
        blobs = {"blobs/" + digest.replace(":", "/"): content for digest, content in self.blobs.items()}
        return tar_of(blobs | {"index.json": index_of(self), "oci-layout": '{"imageLayoutVersion": "1.0.0"}'})

    def docker_archive(self):
        """As `docker save` writes it."""
        layers = {f"{n}/layer.tar": self.blobs[layer["digest"]] for n, layer in enumerate(self.layers)}
        manifest = json.dumps([{"Config": "config.json", "Layers": list(layers)}])
        return tar_of(layers | {"config.json": self.blobs[self.config["digest"]], "manifest.json": manifest})


def index_of(*images):
    index = {"schemaVersion": 2, "mediaType": f"{OCI}.index.v1+json", "manifests": [i.manifest for i in images]}
    return json.dumps(index).encode()


class Registry:
    """It speaks TLS in the run's internet, and unless it is public wants USER and PASSWORD, or SERVICE_ACCOUNT."""

    def __init__(self, internet, name, scratch, *, is_public=False):
        self.name, self.address = name, internet.new_address()
        internet.records[name] = [self.address]
        self._tls = ssl.create_default_context(cafile=internet.ca)
        self._tls.check_hostname = False
        certificate = str(internet.certificate(name))
        (scratch / "htpasswd").write_text(f"{USER}:{PASSWORD_BCRYPT}\n_json_key:{SERVICE_ACCOUNT_BCRYPT}\n")
        config = {
            "version": 0.1,
            "storage": {"filesystem": {"rootdirectory": str(scratch / "store")}},
            "auth": {"htpasswd": {"realm": name, "path": str(scratch / "htpasswd")}},
            "http": {"addr": f"{self.address}:443", "tls": {"certificate": certificate, "key": certificate}},
        }
        if is_public:
            del config["auth"]
        (scratch / "config.yml").write_text(json.dumps(config))
        self.log = scratch / "log"
        with self.log.open("w") as log:
            command = ["docker-registry", "serve", scratch / "config.yml"]
            self._process = internet.inside(subprocess.Popen, command, stdout=log, stderr=log)
        wait_until(self._is_up, "the registry")

    def _is_up(self):
        with contextlib.suppress(ConnectionRefusedError):
            return self._ask("GET", "/v2/")
        return None

    def _ask(self, method, path, body=None, media_type="application/octet-stream"):
        with contextlib.closing(http.client.HTTPSConnection(self.address, context=self._tls)) as connection:
            connection.request(method, path, body, {"Authorization": LOGIN, "Content-Type": media_type})
            reply = connection.getresponse()
            assert reply.status < 300, reply.read()
            return reply

    def push(self, repository, *images, tag="latest"):
        """Several images go under one index. Returns the name to pull."""
        for image in images:
            for part in (image.config, *image.layers):
                place = self._ask("POST", f"/v2/{repository}/blobs/uploads/").headers["Location"]
                self._ask("PUT", f"{place[place.index('/v2/') :]}&digest={part['digest']}", image.blobs[part["digest"]])
            digest = image.manifest["digest"]
            path = f"/v2/{repository}/manifests/{digest if len(images) > 1 else tag}"
            self._ask("PUT", path, image.blobs[digest], image.manifest["mediaType"])
        if len(images) > 1:
            self._ask("PUT", f"/v2/{repository}/manifests/{tag}", index_of(*images), f"{OCI}.index.v1+json")
        return f"{self.name}/{repository}:{tag}"

    def close(self):
        self._process.kill()
        self._process.wait()
