"""A git server, a Python index and a Debian archive, on a site of the run's internet."""

import base64
import email
import hashlib
import io
import os
import subprocess
import zipfile


def run(*argv, **options):
    return subprocess.run(argv, check=True, capture_output=True, **options).stdout


def serve_files(site, files):
    for path, content in files.items():
        site.routes[path] = lambda handler, content=content: handler.reply(
            content, headers={"Content-Type": "text/html"}
        )


def serve_git(site, root, token):
    """The real smart HTTP back end, behind a password."""
    password = "Basic " + base64.b64encode(f"agent:{token}".encode()).decode()

    def answer(handler):
        if handler.headers["Authorization"] != password:
            handler.reply(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
            return
        path, _, query = handler.path.removeprefix("/git").partition("?")
        request = {
            "GIT_PROJECT_ROOT": str(root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "agent",
            "REQUEST_METHOD": handler.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": handler.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": handler.headers.get("Content-Encoding", ""),
        }
        output = run("git", "http-backend", input=handler.request_body, env=os.environ | request)
        head, _, body = output.partition(b"\r\n\r\n")
        handler.reply(body, headers=dict(email.message_from_bytes(head).items()))

    site.routes["/git/"] = answer


def wheel(name):
    about = f"{name}-1.0.dist-info"
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(f"{name}.py", f"print('{name} works')")
        archive.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        archive.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{about}/RECORD", "")
    return content.getvalue()


def serve_wheel(site, name):
    """The index is /simple."""
    file = f"/wheels/{name}-1.0-py3-none-any.whl"
    serve_files(site, {f"/simple/{name}/": f'<!DOCTYPE html><a href="{file}">{name}</a>', file: wheel(name)})


def serve_deb(site, tmp_path):
    """The archive is /apt, and its one package is `greeting`."""
    control = (
        "Package: greeting\nVersion: 1\nArchitecture: all\nMaintainer: test <test@tools.test>\nDescription: test\n"
    )
    (tmp_path / "tree/DEBIAN").mkdir(parents=True)
    (tmp_path / "tree/DEBIAN/control").write_text(control)
    (tmp_path / "tree/greeting").write_text("installed")
    run("dpkg-deb", "--build", tmp_path / "tree", tmp_path / "greeting.deb")
    package = (tmp_path / "greeting.deb").read_bytes()
    index = f"{control}Filename: greeting.deb\nSize: {len(package)}\nSHA256: {hashlib.sha256(package).hexdigest()}\n"
    site.routes["/apt/"] = lambda handler: (
        handler.reply({"Packages": index, "greeting.deb": package}[name])
        if (name := handler.path.rpartition("/")[2]) in ("Packages", "greeting.deb")
        else handler.reply(status=404)
    )
