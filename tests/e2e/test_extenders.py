import asyncio
import runpy
import ssl
import threading
from contextlib import asynccontextmanager
from pathlib import Path

import msgspec
import pytest
import trustme
import yaml
from aiohttp import web
from werkzeug.serving import make_server

from py_scheduler.controllers.extenders import CALLS_IN_FLIGHT, ExtenderClient
from py_scheduler.engine.decisions import Question
from py_scheduler.model.errors import BadInput
from py_scheduler.model.pods import decode_pod
from py_scheduler.model.settings import Extender, ExtenderTLS
from py_scheduler.sandbox.nodes import GPU
from tests.support.cluster import pod
from tests.support.transport import api_of, in_loop
from tests.support.waiting import eventually

EXAMPLE = Path(__file__).parents[2] / "examples" / "extender"


@pytest.fixture
def example_config():
    """The example's configuration, with the example running."""
    server = make_server("127.0.0.1", 0, runpy.run_path(str(EXAMPLE / "app.py"))["app"], threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield (EXAMPLE / "config.yaml").read_text().replace("8888", str(server.port))
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("scheduler", ["default-scheduler", "py-scheduler"])
def test_the_example_works_under_both_schedulers(scheduler, cluster, operator, example_config, tmp_path, request):
    for name, degrees in {"a-hot": "95", "b-warm": "70", "c-cool": "20"}.items():
        cluster.add_node(name, labels={"example.com/degrees": degrees})
    cluster.create(pod("any", schedulerName=scheduler))
    cluster.create(pod("delicate", schedulerName=scheduler, annotations={"example.com/max-degrees": "10"}))
    if scheduler == "py-scheduler":
        (tmp_path / "config.yaml").write_text(example_config)
        operator("--config", tmp_path / "config.yaml")
    else:
        request.addfinalizer(cluster.sandbox.start_kube_scheduler(yaml.safe_load(example_config)).kill)
    why = "3 node(s) were too hot"
    cluster.wait_until(lambda: why in cluster.condition("Pod", "delicate", "PodScheduled").get("message", ""))
    assert cluster.wait_until(cluster.placements) == {"any": "c-cool"}


@asynccontextmanager
async def serving(answers, tls=None):
    """Yields the URL and the requests so far. An answer is JSON, a response, or an event that holds the request up."""
    seen = []

    async def handle(request):
        verb = request.match_info["verb"]
        seen.append((verb, await request.json()))
        answer = answers[verb]
        if isinstance(answer, asyncio.Event):
            await answer.wait()
            answer = {}
        return answer if isinstance(answer, web.Response) else web.json_response(answer)

    app = web.Application()
    app.router.add_post("/{verb}", handle)
    runner = web.AppRunner(app, handler_cancellation=True)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    try:
        yield f"{'https' if tls else 'http'}://127.0.0.1:{runner.addresses[0][1]}/", seen
    finally:
        await runner.cleanup()


def question(cluster, name="p", **fields):
    created = cluster.create(pod(name, **fields))
    return Question(decode_pod(msgspec.json.encode(created)), ["a", "b", "c", "full"], frozenset("abc"))


async def advice(cluster, asked, *extenders):
    async with api_of(cluster.sandbox) as api, ExtenderClient(api, extenders) as client:
        return (await client.consult([asked]))[0]


@in_loop
async def test_filters_chain_and_priorities_see_only_the_feasible_survivors(cluster):
    answers = {
        "first": {"nodenames": ["a", "b", "full"], "failedAndUnresolvableNodes": {"c": "no licence"}},
        "second": {"Nodes": {"items": [{"metadata": {"name": name}} for name in ("a", "b", "full")]}, "Error": ""},
        "rank": [{"host": "a", "score": 2}, {"Host": "b", "Score": 7}],
        "broken": web.Response(status=500),
    }
    for name in ("a", "b", "c", "full"):
        cluster.add_node(name)
    async with serving(answers) as (url, seen):
        given = await advice(
            cluster,
            question(cluster),
            Extender(url_prefix=url, filter_verb="first", prioritize_verb="rank", weight=3, node_cache_capable=True),
            Extender(url_prefix=url, filter_verb="second", prioritize_verb="broken"),
            Extender(url_prefix=url, filter_verb="unasked", managed_resources=frozenset({GPU})),
        )
    assert (given.allowed, given.refused, given.error) == ({"a", "b", "full"}, (("c", "no licence"),), None)
    assert given.scores == (("a", 60), ("b", 210))
    args = dict(seen)
    assert args.keys() == answers.keys()
    assert args["first"] == {"Pod": cluster.get("Pod", "p"), "Nodes": None, "NodeNames": ["a", "b", "c", "full"]}
    assert [node["metadata"]["name"] for node in args["second"]["Nodes"]["items"]] == ["a", "b", "full"]
    assert args["rank"]["NodeNames"] == ["a", "b"]


@in_loop
async def test_a_failure_fails_the_pod_unless_the_extender_is_ignorable(cluster):
    asked = question(cluster)
    failures = {
        "out of licences": lambda: {"Error": "out of licences"},
        "status 503": lambda: web.Response(status=503),
        "can't be read": lambda: web.Response(text="<html>"),
        "Expected `array": lambda: {"NodeNames": "a"},
        "not asked about": lambda: {"NodeNames": ["z"]},
        "no answer within": asyncio.Event,
    }
    for why, answer in failures.items():
        for ignorable in (False, True):
            async with serving({"f": answer()}) as (url, _):
                patience = 0.1 if answer is asyncio.Event else 30
                fields = {"node_cache_capable": True, "ignorable": ignorable, "timeout_seconds": patience}
                given = await advice(cluster, asked, Extender(url_prefix=url, filter_verb="f", **fields))
            if ignorable:
                assert (given.error, given.allowed) == (None, set(asked.possible))
            else:
                assert why in given.error


@in_loop
async def test_a_slow_extender_delays_only_its_own_pods(cluster):
    gpu, plain, release = question(cluster, "gpu", gpus=1), question(cluster), asyncio.Event()
    async with serving({"slow": release, "fast": {"NodeNames": ["a"]}}) as (url, seen), api_of(cluster.sandbox) as api:
        common = {"url_prefix": url, "node_cache_capable": True, "timeout_seconds": 60}
        slow = Extender(filter_verb="slow", managed_resources=frozenset({GPU}), **common)
        async with ExtenderClient(api, [slow, Extender(filter_verb="fast", **common)]) as client:
            held_up = asyncio.create_task(client.consult([gpu] * 3 * CALLS_IN_FLIGHT))
            await eventually(lambda: len(seen) >= CALLS_IN_FLIGHT)
            assert (await client.consult([plain]))[0].allowed == {"a"}
            assert [verb for verb, _ in seen].count("slow") == CALLS_IN_FLIGHT
            release.set()
            assert [each.error for each in await held_up] == [None] * 3 * CALLS_IN_FLIGHT


@in_loop
async def test_tls(cluster):
    asked, certificate = question(cluster), cluster.sandbox.certificate
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_suffix(".key"))
    async with serving({"f": {"NodeNames": ["a"]}}, context) as (url, _):

        async def error(enable_https=False, **tls):
            fields = {"node_cache_capable": True, "enable_https": enable_https, "tls": ExtenderTLS(**tls)}
            return (await advice(cluster, asked, Extender(url_prefix=url, filter_verb="f", **fields))).error

        assert "certificate" in await error()
        assert await error(ca_file=str(certificate)) is None
        assert await error(ca_data=certificate.read_bytes(), server_name="kubernetes.default") is None
        assert "certificate" in await error(ca_file=str(certificate), server_name="other.example.com")
        assert await error(insecure=True) is None
        assert await error(enable_https=True) is None
        with pytest.raises(BadInput, match="tlsConfig"):
            await error(cert_data=b"junk", key_data=b"junk")

        (authority := trustme.CA()).configure_trust(context)
        context.verify_mode = ssl.CERT_REQUIRED
        client = authority.issue_cert("scheduler")
        pair = {"cert_data": client.cert_chain_pems[0].bytes(), "key_data": client.private_key_pem.bytes()}
        assert await error(insecure=True) is not None
        assert await error(insecure=True, **pair) is None
