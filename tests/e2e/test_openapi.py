"""The daemon, api/openapi.json and docs/api.md say the same."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from commands import WRONG_RESULT
from contract import DESCRIPTION, OPERATIONS, check_reply, response_of, route_of
from harness import REPOSITORY, eventually
from mishaps import FIRST_DEVICE, QUICK, occupy
from tools import require

MANUAL = REPOSITORY / "docs" / "api.md"


def undescribed(value, schema, where="$"):
    """The members that a schema with a list of them leaves out."""
    if isinstance(value, list):
        return {found for item in value for found in undescribed(item, schema.get("items", {}), where + "[]")}
    if not isinstance(value, dict) or "properties" not in schema:
        return set()
    known = schema["properties"]
    nested = (undescribed(value[key], known[key], f"{where}.{key}") for key in value.keys() & known.keys())
    return {f"{where}.{key}" for key in value.keys() - known.keys()}.union(*nested)


def test_every_member_of_a_reply_is_described(daemon):
    daemon.run(checks=["atomics", "sm_memory"], devices=[0], inject=WRONG_RESULT)
    daemon.emulation(1, fault=WRONG_RESULT, tenant=True)
    daemon.run(devices=[1], share=True)
    daemon.run(suite="gate", devices=[1], timeout_s=0.001)
    burning = occupy(daemon, devices=[0])
    eventually(lambda: "series" in daemon.job(burning)["results"][0]["progress"])
    for path in ("/v1/health", "/v1/checks", "/v1/jobs", "/v1/devices", "/v1/events", "/v1/jobs/none"):
        reply = daemon.get(path)
        (content,) = response_of(route_of("GET", path), reply.status)["content"].values()
        assert undescribed(reply.json, content["schema"]) == set()


def test_the_description_is_served_and_has_every_route_and_field(daemon):
    assert daemon.get("/v1/openapi.json").json == DESCRIPTION
    table = re.findall(r'\{"([A-Z]+)",\s+"(/\S*)"', (REPOSITORY / "api/routes/routes.c").read_text())
    assert set(table) == set(OPERATIONS)
    taken = daemon.post("/v1/jobs", {"unknown": 1})["detail"].partition("it takes ")[2].split(", ")
    assert set(taken) == set(DESCRIPTION["components"]["schemas"]["JobRequest"]["properties"])
    for (method, path), operation in OPERATIONS.items():
        if "security" not in operation:
            taken = daemon.request(method, f"{path}?unknown=1")["detail"].partition("takes ")[2].split(", ")
            described = [p["name"] for p in operation.get("parameters", ()) if p["in"] == "query"]
            assert sorted(taken) == sorted(described or ["none"]), path


def test_the_contract_notices_a_wrong_reply(daemon):
    pytest.importorskip("jsonschema")
    reply = daemon.post("/v1/jobs?wait=60", QUICK | {"devices": [FIRST_DEVICE]})
    reply.text = reply.text.replace('"verdict":"pass"', '"verdict":null')
    with pytest.raises(AssertionError, match="verdict"):
        check_reply("POST", "/v1/jobs", reply)


def test_the_manual_has_every_route():
    assert [
        route for route in OPERATIONS if " ".join(route).replace("{id}", "ID") not in MANUAL.read_text()
    ] == []


def test_the_manuals_examples_run(daemon):
    require("curl", "jq")
    script = "".join(re.findall(r"```sh\n(.*?)```", MANUAL.read_text(), re.DOTALL))
    places = {
        "/run/gpuvet/api.sock": daemon.socket,
        "http://127.0.0.1:19400": daemon.url,
        "/var/lib/gpuvet": daemon.state,
    }
    for usual, private in places.items():
        script = script.replace(usual, str(private))
    ran = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, timeout=120)
    assert ran.returncode == 0, ran
    assert re.findall(r"curl: .*", ran.stderr) == ["curl: (22) The requested URL returned error: 422"]
    assert '"pass"' in ran.stdout and "event: done" in ran.stdout and "\nnull\n" not in ran.stdout
    assert script.rpartition("# ")[2] in ran.stdout


@pytest.mark.slow
def test_schemathesis_finds_nothing(start_daemon, tmp_path):
    program = shutil.which("schemathesis", path=Path(sys.executable).parent)
    if not program:
        pytest.skip("needs schemathesis")
    daemon = start_daemon(emulate=2)
    (tmp_path / "schemathesis.toml").write_text(f"""
        headers = {{ Authorization = "Bearer {daemon.token}" }}
        # A wait for a burn would outlast any patience.
        parameters = {{ "query.wait" = 0.05 }}
        # No schema can say which GPUs and suites a node has.
        checks.positive_data_acceptance.expected-statuses = ["2xx", "400", "404", "409", "422", "429", "503"]
        # Health says 503 on purpose.
        checks.not_a_server_error.expected-statuses = ["2xx", "4xx", "503"]
        # The daemon takes more forms than the clean ones that are described.
        checks.negative_data_rejection.enabled = false
    """)
    command = [program, "run", f"{daemon.url}/v1/openapi.json", "--seed", "1", "--max-examples", "100"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
    print(ran.stdout, ran.stderr)
    assert ran.returncode == 0
