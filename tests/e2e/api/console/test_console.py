"""The web console, in a real browser, on real VMs. See docs/console.md."""

import contextlib
import re
from urllib.parse import parse_qs, urlsplit

import pytest
from harness import SERVICES, wait_until
from harness.sandbox import Sandbox
from harness.simulated import SimulatedFleet
from playwright.sync_api import expect
from support.api import add_key, add_tenant
from support.console import Console, chromium

pytestmark = pytest.mark.long

MARKUP = "<img src=x onerror=alert(1)><b>"
HOSTILE = f"{MARKUP}\x1b[31m\u202e"
SPELLED = f"{MARKUP}\\x1b[31m\\u202e"

# Asks the guest's own resolver for <b>ESC.test, which no library would.
LOOK_UP = r"""exec 3<>/dev/udp/$(sed -n 's/^nameserver //p' /etc/resolv.conf)/53
printf 'id\1\0\0\1\0\0\0\0\0\0\4<b>\33\4test\0\0\1\0\1' >&3; head -c 1 <&3"""

# A guest's page that tries each way to the console's key.
THIEF = """<title>thief</title><body><script>
const attempt = (way) => { try { return String(way()); } catch (error) { return error.name; } };
const frame = document.body.appendChild(Object.assign(document.createElement("iframe"), { src: "/console/" }));
frame.onload = () => document.body.append(Object.assign(document.createElement("output"), { textContent: [
    attempt(() => sessionStorage.getItem("berth-key")),
    attempt(() => localStorage.length),
    attempt(() => document.cookie),
    attempt(() => frame.contentWindow.sessionStorage.getItem("berth-key")),
    attempt(() => opener.sessionStorage.getItem("berth-key")),
    origin,
].join(" ") }));
</script>"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def tenant(net_stack):
    """An admin's client. Its lists hold only what these tests made."""
    tenant = add_tenant(net_stack)
    yield tenant
    for sandbox in tenant.sandboxes():
        sandbox.delete()
    for snapshot in tenant.pages("/v1/snapshots"):
        tenant.delete(f"/v1/snapshots/{snapshot['id']}", expect=204)


@pytest.fixture
def console(browser, tenant):
    with Console(browser, tenant) as console:
        yield console.sign_in()


@pytest.fixture(scope="module")
def hostile(tenant):
    return tenant.create(name=HOSTILE, metadata={MARKUP: HOSTILE})


def shown_sandbox(console):
    return Sandbox(console.api, re.search(r"sbx_[\w-]+", console.page.url)[0])


def test_create_type_snapshot_fork_roll_back_and_allow(console, internet):
    page, site = console.page, internet.site("docs.console.test")
    expect(page.get_by_text("No sandboxes yet")).to_be_visible()
    console.shoot("empty")
    console.button("New sandbox").press("Enter")
    page.get_by_label("Name").fill("agent")
    console.shoot("create")
    console.answer("Create")
    expect(page.get_by_role("heading", name="agent")).to_be_visible()
    sandbox = shown_sandbox(console)

    screen = console.open_terminal()
    console.type(r"seq 9 > plan; printf $((6 * 7))'\303\251\n'; ls --color /")
    expect(screen).to_contain_text("42é")
    console.shoot("terminal")
    console.button("Snapshot").click()
    console.answer("Take snapshot", label="planned")
    console.tab("Terminal")
    console.type("sed -i s/5/five/ plan; echo edited-$?")
    expect(screen).to_contain_text("edited-0")

    console.button("Fork").click()
    console.answer("Fork", count=2)
    tree = page.get_by_role("group", name="Snapshot and fork tree")
    expect(tree.get_by_role("link")).to_have_count(3)
    child = Sandbox(console.api, console.api.pages("/v1/sandboxes", origin=sandbox.id)[0]["id"])
    assert "five" in child.sh("cat plan")

    tree.get_by_role("button", name="planned").click()
    console.button("Diff").click()
    console.button("/home/user/plan").click()
    expect(page.locator(".source .removed")).to_have_text(["- 5"])
    expect(page.locator(".source .added")).to_have_text(["+ five"])
    console.shoot("diff")
    console.button("Roll back").click()
    console.answer("Roll back")
    assert "five" not in sandbox.sh("cat plan")

    console.tab("Terminal")
    console.button("New shell").click()
    console.type("curl -s http://docs.console.test/")
    expect(screen).to_contain_text("denied")
    assert not site.requests
    console.tab("Network")
    expect(console.row("refused")).to_contain_text("docs.console.test:80")
    console.shoot("refused")
    console.button("Allow docs.console.test").click()
    expect(console.button("Remove docs.console.test")).to_be_visible()
    assert sandbox.sh("curl -s http://docs.console.test/") == "hello from docs.console.test"
    expect(page.locator("tbody tr").first).to_contain_text("allowed")
    console.shoot("allowed")
    console.button("Remove docs.console.test").click()
    expect(page.get_by_text("It reaches nothing.")).to_be_visible()

    console.tab("Snapshots and forks")
    console.button("Fork from here").click()
    console.answer("Create", name="second-try")
    expect(tree.get_by_role("link")).to_have_count(4)
    expect(tree.locator("[aria-current=true]")).to_contain_text("second-try")
    console.shoot("tree")

    page.get_by_role("link", name="Sandboxes").click()
    expect(console.row("second-try")).to_contain_text("running")
    child.act("pause")
    expect(console.row(child.id[-12:])).to_contain_text("paused")
    console.shoot("sandboxes")
    page.get_by_role("link", name=child.id[-12:]).click()
    console.button("Wake").click()
    expect(console.button("Suspend")).to_be_visible()
    console.button("Delete").click()
    console.answer("Delete")
    console.api.get(child.path, expect=404)
    for made in console.api.sandboxes():
        made.delete()


def test_markup_and_escapes_stay_text(console, hostile):
    page = console.page
    hostile.snapshot(label=HOSTILE, snapshot_type="disk")
    hostile.exec(["sh", "-c", 'echo "$0" > "$0"; echo "$0" > shown.html', HOSTILE])
    hostile.exec(["curl", "-s", "--request-target", "/<b>", "http://plain.test"])
    hostile.exec(["bash", "-c", LOOK_UP])

    def shows(locator, text):
        expect(locator.filter(has_text=text).first).to_be_visible()
        assert page.locator("img, b").count() == 0
        assert not re.search("[\x1b\u202e]", page.content().partition("<body>")[2].split("<script")[0] + page.title())

    shows(page.get_by_role("link"), SPELLED)
    console.open("snapshots")
    shows(page.get_by_role("cell"), SPELLED)
    console.shoot("snapshots")
    console.open(f"sandboxes/{hostile.id}")
    shows(page.get_by_role("heading"), SPELLED)
    shows(page.get_by_role("definition"), f"{MARKUP}={SPELLED}")
    console.tab("Activity")
    shows(page.get_by_role("cell"), f"{MARKUP}\\x1b[31m")
    console.shoot("activity")
    console.tab("Snapshots and forks")
    shows(page.locator(".tree button"), SPELLED)
    console.button("Roll back").click()
    shows(page.get_by_role("dialog"), SPELLED)
    page.keyboard.press("Escape")

    console.tab("Network")
    page.get_by_label("Show DNS").check()
    shows(page.get_by_role("cell"), "GET /<b>")
    console.shoot("hostile-network")
    shows(page.locator("td strong"), "<b>")

    console.tab("Files")
    shows(page.get_by_role("cell"), SPELLED)
    console.shoot("files")
    console.button("shown.html").click()
    shows(page.locator(".source"), SPELLED)


def test_files_go_in_and_out_and_charts_move(console, hostile):
    page, content = console.page, bytes(range(256))
    console.open(f"sandboxes/{hostile.id}/files")

    def upload(buffer):
        with page.expect_file_chooser() as chooser:
            console.button("Upload").click()
        chooser.value.set_files({"name": "a+b #1?.bin", "mimeType": "text/html", "buffer": buffer})

    upload(b"first")
    expect(console.row("a+b")).to_be_visible()
    upload(content)
    expect(page.get_by_role("dialog")).to_contain_text("Replace a+b")
    assert hostile.sh("cat a+b*") == "first"
    console.answer("Replace")
    console.button("a+b #1?.bin").click()
    expect(page.get_by_text("This is not text")).to_be_visible()
    with page.expect_download() as download:
        console.button("Download").click()
    assert download.value.path().read_bytes() == content
    console.button("user").click()
    console.row("a+b").get_by_role("button", name="Delete").click()
    console.answer("Delete")
    assert "a+b" not in hostile.sh("ls")

    console.tab("Overview")
    expect(page.get_by_role("img", name=re.compile(r"Memory: [\d.]+ MiB"))).to_be_visible()
    expect(page.get_by_role("img", name="CPU").locator("polyline")).to_have_attribute("points", re.compile(", *.* "))
    console.shoot("overview")


def test_a_shell_outlasts_the_api_and_ends_with_its_page(console, hostile, net_stack):
    console.open(f"sandboxes/{hostile.id}")
    screen = console.open_terminal()
    console.type("n=41; echo set-$n")
    expect(screen).to_contain_text("set-41")
    net_stack.kill("berth-api")
    console.type("echo got-$((n += 1))")
    net_stack.wait_ready()
    console.type("echo still-$n")
    expect(screen).to_contain_text("still-42")
    assert screen.inner_text().count("set-41") == 1

    console.page.keyboard.press("Control+Shift+ArrowUp")
    expect(console.page.get_by_label("Screen reader")).to_be_focused()
    assert console.api.pages(f"{hostile.path}/processes")
    console.open("usage")
    wait_until(lambda: not console.api.pages(f"{hostile.path}/processes"), "the shell to end")


def test_a_guests_page_cannot_reach_the_key(console, hostile):
    page, api = console.page, console.api
    api.put(f"{hostile.path}/files/content?path=www/index.html", data=THIEF.encode(), expect=200)
    api.put(f"{hostile.path}/files/content?path=www/a.js", data=b"window.ran = true", expect=200)
    server = {"command": ["python3", "-m", "http.server", "-b", "127.0.0.1"], "cwd": "www", "start": True}
    api.post(f"{hostile.path}/commands", server, expect=201)
    api.post(f"{hostile.path}/ports/8000/open", {"visibility": "public"}, expect=200)
    site = f"{hostile.path}/ports/8000/proxy/"
    wait_until(lambda: api.get(site, key=None).status == 200, "the guest's server")

    # The console's policy trusts no script for being on its origin.
    with page.expect_console_message(lambda line: line.text.startswith("violated script-src")):
        page.evaluate("url => import(url).catch(() => {})", f"{site}a.js")
    assert not page.evaluate("window.ran")
    console.faults.clear()

    # In the console's own tab, where a page of its origin finds the key.
    page.goto(f"{api.url}/health")
    assert page.evaluate("sessionStorage.getItem('berth-key')") == api.key
    page.goto(api.url + site)
    expect(page.locator("output")).to_have_text("SecurityError " * 4 + "TypeError null")
    console.urls = [url for url in console.urls if not url.startswith("chrome-error:")]


def test_berth_console_signs_in_once(browser, net_stack, tmp_path):
    with Console(browser, net_stack.api) as console:
        page = console.page
        link = net_stack.cli("console", env={"BROWSER": "true", "HOME": str(tmp_path)}, check=True).stdout.strip()
        page.goto((tmp_path / ".cache/berth/console.html").as_uri())
        expect(page).to_have_url(f"{net_stack.url}/console/#/sandboxes")
        page.get_by_role("link", name="Hosts").click()
        expect(console.row("ready")).to_be_visible()
        console.shoot("hosts")

        console.button("Sign out").click()
        expect(page.get_by_label("API key")).to_be_visible()
        page.goto(link)
        expect(page.get_by_role("alert")).to_contain_text("has been used")
        console.shoot("sign-in")
        page.get_by_label("API key").fill(net_stack.key)
        page.keyboard.press("Enter")
        expect(console.button("Sign out")).to_be_visible()
    assert not any(secret in net_stack.log(name) for name in SERVICES for secret in (net_stack.key, link[-64:]))


def test_a_link_changes_a_tabs_key_only_by_consent(browser, net_stack, tenant):
    def follow(answer):
        code = net_stack.api.post("/v1/sign-ins", {}, expect=201).json["code"]
        page.once("dialog", answer)
        with page.expect_event("dialog"):
            page.evaluate("code => { location.hash = `code=${code}` }", code)
        expect(console.button("Sign out")).to_be_visible()
        return page.evaluate("Object.values(sessionStorage)")

    with Console(browser, tenant) as console:
        page = console.sign_in().page
        assert follow(lambda dialog: dialog.dismiss()) == [tenant.key]
        assert follow(lambda dialog: dialog.accept()) == [net_stack.key]


def test_secrets_templates_and_usage(console):
    page = console.page
    console.open("secrets")
    console.button("New secret").click()
    console.answer("Store", name="git-token", value="first value")
    console.button("Rotate").click()
    console.answer("Rotate", value="second value")
    expect(console.row("git-token").get_by_role("cell", name="2", exact=True)).to_be_visible()
    console.shoot("secrets")
    console.button("Delete").click()
    console.answer("Delete")
    expect(page.get_by_text("No secrets yet")).to_be_visible()

    console.open("templates")
    expect(console.row("base").first).to_be_visible()
    console.shoot("templates")
    console.open("usage")
    expect(page.get_by_role("img", name="by day")).to_have_count(4)
    console.shoot("usage")


def test_failures_say_what_is_wrong(browser, tenant):
    viewer = add_key(tenant, "viewer")
    with Console(browser, viewer) as console:
        page = console.sign_in().page
        console.button("New sandbox").click()
        console.button("Create").click()
        expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("member")
        console.open("hosts")
        expect(page.get_by_role("alert")).to_contain_text("operator")
        console.open("sandboxes/..%2Fkeys")
        expect(page.get_by_text("There is no such page")).to_be_visible()

        console.context.set_offline(True)
        console.open("templates")
        expect(page.get_by_role("alert")).to_contain_text("berth status")
        console.shoot("offline")
        console.context.set_offline(False)
        expect(console.row("base").first).to_be_visible()
        tenant.delete(f"/v1/keys/{viewer.key_id}", expect=204)
        expect(page.get_by_label("API key")).to_be_visible()


def test_a_thousand_simulated_sandboxes_stay_paged(browser, pytestconfig, tmp_path):
    with contextlib.ExitStack() as cleanup:
        fleet = SimulatedFleet(pytestconfig.option.bin_dir, tmp_path, cleanup, hosts=10, sandboxes=1000)
        ids = [sandbox["id"] for sandbox in fleet.api.pages("/v1/sandboxes", limit=1000)]
        assert len(ids) == 1000
        console = cleanup.enter_context(Console(browser, fleet.api)).sign_in()
        page, links = console.page, console.page.locator("tbody a")

        for first in (0, 50, 100):
            expect(links).to_have_text([one[-12:] for one in ids[first : first + 50]])
            console.button("Next").press("Enter")
        console.button("Previous").click()
        assert page.locator("*").count() < 1000
        console.shoot("thousand")

        page.keyboard.press("/")
        page.keyboard.type(ids[-1][-12:])
        expect(links).to_have_text([ids[-1][-12:]])
        # A refresh that finds nothing new redraws nothing, so the focus stays.
        links.focus()
        row = console.row(ids[-1][-12:]).element_handle()
        for _ in range(2):
            page.wait_for_event("requestfinished")
        expect(links).to_be_focused()
        assert row.evaluate("row => row.isConnected")

        lists = [parse_qs(urlsplit(url).query) for url in console.urls if "/v1/sandboxes" in url]
        assert all(query["limit"] == ["50"] for query in lists)
        assert len({query["cursor"][0] for query in lists if "cursor" in query}) == 3
