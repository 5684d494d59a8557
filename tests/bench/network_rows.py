"""The gateway's rows. The client stands where the guest's tap would, so that no VM is in the way."""

import contextlib
import re
import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

from client import elapsed_ms
from harness import network, wait_until
from harness.internet import run
from rig import cpu_s, pss_mib
from rows import MIB, in_turn, row
from table import Result, at_least, at_most_more, no_more_than

# As in lib/guest_link.h.
GUEST_ADDRESS = "169.254.0.2"
TAP_ADDRESS = "169.254.0.1"
# Where socat and nginx listen, one veth away from the client, as the gateway is.
PEER_ADDRESS = "192.0.2.1"
PEER_CLIENT_ADDRESS = "192.0.2.2"

RELAY_PORT = 5201
RELAY_MIB = 256
LOAD_SECONDS = 1
UNUSED_SANDBOXES = 8

NGINX = """
daemon off; master_process off; pid {name}.pid; error_log stderr;
events {{ }}
http {{
    access_log off; keepalive_requests 100000000;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    ssl_protocols TLSv1.3; ssl_certificate {certificate}; ssl_certificate_key {certificate};
    {upstream}
    server {{ listen {address}:443 ssl; location / {{ {location} }} }}
}}
"""
NGINX_PROXY = """
    proxy_pass https://origin; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_set_header Host {host};
    proxy_ssl_protocols TLSv1.3; proxy_ssl_server_name on; proxy_ssl_name {host};
    proxy_ssl_verify on; proxy_ssl_trusted_certificate {ca};
"""


def allowing(*entries):
    return {"network_policy": {"egress": {"default_action": "deny", "allow": list(entries)}}}


def missing(*programs):
    absent = [program for program in programs if not shutil.which(program)]
    return absent and f"skipped: {' and '.join(absent)} is not installed"


@contextlib.contextmanager
def client_namespace(rig):
    """Gives a function that runs its argument as the only sandbox's guest would."""
    (slot,) = rig.stack.footprint.namespaces()
    in_slot = f"nsenter --net={slot}"
    with ThreadPoolExecutor(1) as thread:

        def as_guest(work, *arguments, **options):
            return thread.submit(work, *arguments, **options).result()

        as_guest(network.isolate)
        client = as_guest(threading.get_native_id)
        run(f"{in_slot} ip link add bench type veth peer name gateway netns {client}")
        run(f"ip link add bench type veth peer name others netns {client}")
        try:
            for prefix, address in ((in_slot, f"{TAP_ADDRESS} peer {GUEST_ADDRESS}"), ("", f"{PEER_ADDRESS}/24")):
                run(f"{prefix} ip address add {address} dev bench")
                run(f"{prefix} ip link set bench up")
            for link, address in (("gateway", f"{GUEST_ADDRESS}/30"), ("others", f"{PEER_CLIENT_ADDRESS}/24")):
                as_guest(run, f"ip address add {address} dev {link}")
                as_guest(run, f"ip link set {link} up")
            as_guest(run, f"ip route add default via {TAP_ADDRESS}")
            yield as_guest
        finally:
            run("ip link delete bench")
            run(f"{in_slot} ip link delete bench")


def is_listening(address, port):
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) == 0


@contextlib.contextmanager
def serving(process, address, port):
    with process:
        try:
            wait_until(lambda: is_listening(address, port), f"{process.args[0]} to listen")
            yield
        finally:
            process.terminate()


def send_bulk(connection):
    chunk = bytes(MIB)
    for _ in range(RELAY_MIB if connection.recv(64) else 0):
        connection.sendall(chunk)


def relay_rate(address):
    def fetch():
        buffer, left = bytearray(MIB), RELAY_MIB * MIB
        with socket.create_connection((address, RELAY_PORT), timeout=60) as connection:
            connection.sendall(b"\0 neither TLS nor HTTP\n")
            while left > 0:
                got = connection.recv_into(buffer)
                assert got, "the relay was cut"
                left -= got

    return RELAY_MIB * 1000 / elapsed_ms(fetch)


@row("relay", warm_pool=0)
def relay(rig):
    if note := missing("socat"):
        yield note
        return
    site = rig.internet.site("relay.test")
    site.serve(RELAY_PORT, send_bulk)
    listen = f"TCP-LISTEN:{RELAY_PORT},bind={PEER_ADDRESS},reuseaddr,fork"
    socat = ["socat", "-b", str(256 << 10), listen, f"TCP:{site.address}:{RELAY_PORT}"]

    with (
        rig.sandbox(allowing({"cidr": f"{site.address}/32", "ports": [RELAY_PORT]})),
        client_namespace(rig) as as_guest,
        serving(subprocess.Popen(socat), PEER_ADDRESS, RELAY_PORT),
    ):
        ours, theirs = in_turn(
            rig.samples, lambda: as_guest(relay_rate, site.address), lambda: as_guest(relay_rate, PEER_ADDRESS)
        )
    yield Result("Relay", "MiB/s", ours, at_least(0.8), "socat", theirs)


def nginx_command(rig, name, **values):
    """One process, and so one core, like the proxy."""
    config = rig.stack.scratch / f"{name}.conf"
    config.write_text(NGINX.format(name=name, **values))
    return ["nginx", "-e", "stderr", "-p", rig.stack.scratch, "-c", config]


def request_rate(rig, host, address):
    script = rig.stack.scratch / "resolve.lua"
    script.write_text(f'function wrk.resolve(_, service) wrk.addrs = wrk.lookup("{address}", service) end')
    command = ["wrk", "-t1", "-c16", f"-d{LOAD_SECONDS}s", "-s", script, f"https://{host}/"]
    report = subprocess.run(command, check=True, capture_output=True, text=True, timeout=60).stdout
    rate = float(re.search(r"Requests/sec:\s*([\d.]+)", report)[1])
    assert rate > 0 and "Non-2xx" not in report and "Socket errors" not in report, report
    return rate


@row("intercept", warm_pool=0)
def intercept(rig):
    if note := missing("nginx", "wrk"):
        yield note
        return
    internet, host = rig.internet, "intercept.test"
    address, certificate = internet.new_address(), internet.certificate(host)
    internet.records[host] = [address]
    origin = nginx_command(
        rig, "origin", address=address, certificate=certificate, upstream="", location=f"return 200 {'x' * 1024};"
    )
    proxy = nginx_command(
        rig,
        "proxy",
        address=PEER_ADDRESS,
        certificate=certificate,
        upstream=f"upstream origin {{ server {address}:443; keepalive 32; keepalive_requests 100000000; }}",
        location=NGINX_PROXY.format(host=host, ca=internet.ca),
    )

    with (
        rig.sandbox(allowing({"domain": host})),
        client_namespace(rig) as as_guest,
        serving(internet.inside(subprocess.Popen, origin), address, 443),
        serving(subprocess.Popen(proxy), PEER_ADDRESS, 443),
    ):
        ours, theirs = in_turn(
            rig.samples // 2 + 1,
            lambda: as_guest(request_rate, rig, host, address),
            lambda: as_guest(request_rate, rig, host, PEER_ADDRESS),
        )
    yield Result("Interception", "requests/s", ours, at_least(0.8), "nginx", theirs)


def create_ms(rig, fields):
    rig.settle()
    created = []
    took_ms = elapsed_ms(lambda: created.append(rig.client.create(fields)))
    rig.client.operate("DELETE", *created)
    return took_ms


@row("policy")
def policy(rig):
    fields = allowing(*({"domain": f"host{number}.test"} for number in range(16)))
    ours, plain = in_turn(rig.samples // 2 + 1, lambda: create_ms(rig, fields), lambda: create_ms(rig, {}))
    yield Result("Pool hit: create with a policy", "ms", ours, at_most_more(3), "without", plain)


@row("gateway", warm_pool=0)
def gateway(rig):
    """What the gateway spends on sandboxes that send nothing, and then on one that has made a request."""
    site = rig.internet.site("idle.test")
    fields = allowing({"domain": "idle.test"})
    rig.client.operate("DELETE", rig.client.create(fields))
    rig.settle()
    halves = rig.services("berth-gateway")
    memory_before = pss_mib(halves)

    sandboxes, spent_ms = [], []
    for _ in range(UNUSED_SANDBOXES):
        before = cpu_s(halves)
        sandboxes.append(rig.client.create(fields))
        spent_ms.append((cpu_s(halves) - before) * 1000)
    rig.settle(UNUSED_SANDBOXES)
    growth_kib = (pss_mib(rig.services("berth-gateway")) - memory_before) * 1024 / UNUSED_SANDBOXES
    yield Result("Gateway's CPU in a pool miss", "ms", spent_ms, no_more_than(3))
    yield Result("Gateway, per unused sandbox (PSS)", "KiB", [growth_kib], no_more_than(16))

    rig.client.run(sandboxes[0], ["curl", "--fail", "--silent", "https://idle.test/"])
    wait_until(lambda: site.closed == site.accepted, "the connection to close")
    (proxy,) = rig.services("berth-gateway") - halves
    yield Result("Idle proxy (PSS)", "MiB", [pss_mib([proxy])], no_more_than(3))
    for sandbox in sandboxes:
        rig.client.operate("DELETE", sandbox)
