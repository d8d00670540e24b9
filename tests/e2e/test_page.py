"""The status page, in headless Chromium."""

import pytest

from harness import eventually
from infiniband import DOWN, Infiniband
from nvml_standin import StandIn
from tools import require

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)

HOSTILE = "<img src=x onerror=alert(1)>"
READINGS = {"temperature_celsius": 61, "power_watts": 412.4, "sm_clock_hertz": 1.755e9}


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        # node.test is loopback under a name that the browser does not trust. No other name resolves.
        rules = "--host-resolver-rules=MAP node.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield driver.chromium.launch(executable_path=require("chromium"), args=[rules, "--no-proxy-server"])


@pytest.fixture
def visit(browser):
    """Opens a daemon's page. It may raise no error, ask no other host, and put no token in a URL."""
    pages, problems = [], []

    def open_page(daemon, unlock=True, host="127.0.0.1", **options):
        page, url, token = browser.new_page(**options), f"http://{host}:{daemon.port}/", daemon.token
        pages.append(page)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda said: "Content Security Policy" in said.text and problems.append(said.text))
        page.on("request", lambda r: (token in r.url or not r.url.startswith(url)) and problems.append(r.url))
        page.goto(url)
        if unlock:
            enter_token(page, token)
            expect(page.locator("#work")).to_be_visible()
        assert page.url == url
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not problems


def enter_token(page, token):
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Unlock").click()


def test_tiles_follow_health_without_a_token(daemon, visit):
    page = visit(daemon, unlock=False)
    expect(page.locator(".tile .pill")).to_have_text(["✓ healthy"] * 2)
    expect(page.locator(".tile .tag")).to_have_text(["emulated"] * 2)
    expect(page.locator("#notes")).to_contain_text("No GPU is being tested")
    daemon.emulation(1, readings={"row_remap_failed": True})
    expect(page.locator(".tile .pill")).to_have_text(["✓ healthy", "✕ failed"])
    expect(page.locator(".tile .note")).to_contain_text([daemon.device(1)["findings"][0]["message"]])
    expect(page.locator(".tile .note")).to_contain_text("Return the card")
    expect(page).to_have_title(f"{daemon.health()['node']}: failed")
    expect(page.locator("#work")).to_be_hidden()
    expect(page.locator("#ports")).to_be_hidden()


def test_ports_are_shown_with_their_findings(start_daemon, visit, tmp_path):
    nics = Infiniband(tmp_path, 2)
    nics.add(HOSTILE, DOWN)
    daemon = start_daemon(infiniband_dir=nics.folder, sample_interval_s=0.05)
    eventually(lambda: "ports" in daemon.health())
    nics.set("mlx5_1", DOWN)
    page = visit(daemon, unlock=False)
    expect(page.locator(".port .pill")).to_have_text(["unused", "✓ healthy", "! degraded"])
    expect(page.locator(".port")).to_contain_text([HOSTILE, "InfiniBand · 400 Gb/s", "DOWN · Polling"])
    expect(page.locator("#notes")).to_contain_text("port mlx5_1:1 was up and is down")


def test_a_daemon_that_is_gone_is_not_shown_as_healthy(daemon, visit):
    page = visit(daemon)
    daemon.stop()
    expect(page.locator("header .pill")).to_have_text("unreachable")
    expect(page.locator("#notes")).to_contain_text("out of date")
    daemon.start()
    expect(page.locator("header .pill")).to_have_text("✓ healthy")
    expect(page.locator("#work")).to_be_visible()


def test_the_token(daemon, visit):
    daemon.emulation(0, readings=READINGS)
    page = visit(daemon, unlock=False)
    for wrong in ("x" * 64, "жетон", (daemon.state / "preflight-token").read_text()):
        enter_token(page, wrong.strip())
        expect(page.locator("#notes [data-tone=fail]")).to_contain_text("token")
        expect(page.locator("#work")).to_be_hidden()
    enter_token(page, f" Bearer {daemon.token} ")
    expect(page.locator(".tile dd")).to_have_text(["61 °C", "412 W", "1755 MHz"])
    expect(page.locator("#notes [data-tone=fail]")).to_have_count(0)
    assert daemon.token not in page.content()
    assert page.evaluate("localStorage.length + sessionStorage.length + document.cookie.length") == 0
    page.get_by_role("button", name="Lock").click()
    expect(page.locator(".tile dd")).to_have_count(0)
    expect(page.get_by_label("Token")).to_have_value("")


def test_no_token_is_asked_for_over_plain_http(daemon, visit):
    page = visit(daemon, unlock=False, host="node.test")
    expect(page.locator(".tile")).to_have_count(2)
    expect(page.locator("input")).to_have_count(0)
    expect(page.locator("#locked")).to_contain_text("HTTPS")


def test_running_a_suite_marks_the_faulty_sm(start_daemon, visit):
    daemon = start_daemon("[suite units]\nchecks = sm_math, sm_tensor\n", emulate=2)
    daemon.emulation(1, fault={"check": "sm_math", "kind": "bit_flip", "sm": 5})
    page = visit(daemon)
    page.get_by_label("Suite").select_option("units")
    page.get_by_role("button", name="Run").click()
    expect(page.locator(".sms [data-tone=fail]")).to_have_text(["5"])
    expect(page.locator(".sms span")).to_have_count(8)
    job = daemon.job(daemon.get("/v1/jobs")["jobs"][0]["id"], wait=60)
    expect(page.locator("#detail")).to_contain_text(job["results"][1]["checks"][0]["evidence"][0]["actual"])
    expect(page.locator("#jobs")).to_contain_text(job["summary"])
    page.locator("#detail").get_by_role("button", name="GPU 0").click()
    expect(page.locator(".sms [data-tone=pass]")).to_have_count(8)
    expect(page.get_by_label("Suite")).to_have_value("units")

    # The finding still leads to its job when that is no longer a recent one.
    for _ in range(8):
        daemon.run(checks=["atomics"], devices=[0])
    expect(page.locator("#jobs")).not_to_contain_text("units")
    page.locator(".job").first.click()
    expect(page.locator(".sms")).to_have_count(0)
    page.get_by_role("button", name="Show the job").click()
    expect(page.locator(".sms [data-tone=fail]")).to_have_text(["5"])


def test_a_burn_is_plotted_while_it_runs_and_can_be_cancelled(daemon, visit):
    daemon.emulation(1, readings=READINGS)
    page = visit(daemon)
    page.get_by_label("Suite").select_option("burn")
    page.get_by_label("GPUs to test").select_option(label="GPU 1")
    page.get_by_role("button", name="Run").click()
    expect(page.locator(".plots h3")).to_have_text(["Temperature", "Power", "SM clock", "Verified rate"])
    expect(page.locator(".plots small")).to_contain_text(["peak 61 °C", "peak 412 W", "peak 1755 MHz", "OP/s"])
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#detail")).to_contain_text("cancelled")
    (job,) = daemon.get("/v1/jobs?state=cancelled")["jobs"]
    (result,) = job["results"]
    assert result["device"]["index"] == 1
    points = page.locator("polyline").first.get_attribute("points")
    assert len(points.split()) == len(result["checks"][0]["series"]) and "NaN" not in points


def test_foreign_text_stays_text(start_daemon, visit, tmp_path):
    nvml = StandIn(tmp_path)
    nvml.update(0, name=HOSTILE, processes=[{"pid": 4242, "name": f"<b>{HOSTILE}"}])
    daemon = start_daemon(emulate=0, env=nvml.env, wait=False)
    eventually(lambda: [device for device in daemon.health()["devices"] if device["state"] == "busy"])
    daemon.run(checks=["memory"], timeout_s=0.5)
    page = visit(daemon)
    expect(page.locator(".tile p").first).to_have_text(HOSTILE)
    expect(page.locator(".tile small").first).to_contain_text(f"<b>{HOSTILE}")
    expect(page.locator("img, .tag")).to_have_count(0)


def test_it_fits_a_phone_in_either_theme(daemon, visit):
    daemon.emulation(0, readings=READINGS, fault={"check": "sm_math", "kind": "bit_flip"})
    daemon.run(checks=["gemm", {"name": "burn", "params": {"duration_s": 1}}, "sm_math"])
    page = visit(daemon, viewport={"width": 320, "height": 640})
    expect(page.locator(".sms")).to_be_visible()
    backgrounds = set()
    for theme in ("light", "dark"):
        page.emulate_media(color_scheme=theme)
        assert page.evaluate("document.documentElement.scrollWidth") == 320
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_an_operators_day(start_daemon, visit):
    daemon = start_daemon()
    for _ in range(2):
        daemon.run(suite="gate")
    daemon.kernel_log.write_text("NVRM: Xid (PCI:eeee:00:00): 94, contained\n" * 2)
    page = visit(daemon)
    page.on("dialog", lambda dialog: dialog.accept(HOSTILE))
    page.get_by_text("Speed since the first gate").click()
    expect(page.locator(".tile details svg").first).to_be_visible()
    for label, status in [("Silence for a day", "✓ healthy"), ("Hold", "✕ failed")]:
        page.get_by_role("button", name=label).click()
        expect(page.locator(".tile .pill")).to_have_text(status)
    for fact in ["fully verified", "2 times", "silenced", "94, contained", HOSTILE]:
        expect(page.locator(".tile")).to_contain_text(fact)
    expect(page.locator("#events")).to_contain_text(f"By token: {HOSTILE}")
    page.get_by_role("button", name="Test and return to service").click()
    assert eventually(lambda: daemon.get("/v1/jobs?suite=deep")["jobs"])[0]["clear_on_pass"]
    page.get_by_role("button", name="Clear without a test").first.click()
    expect(page.locator(".tile .pill")).to_have_text("✓ healthy")
