"""Requests, credentials and the low lane, on the real server."""

import asyncio
import json
import sys

import kopf
import pytest
import yaml

from py_scheduler.kube import access
from py_scheduler.kube.api import Api, ApiError, Resource, Unreachable
from py_scheduler.kube.connection import connect
from py_scheduler.kube.events import Recorder, Subject
from py_scheduler.kube.login import login_handler
from py_scheduler.kube.resources import NODES, POD_GROUPS, PODS
from py_scheduler.kube.writer import Writer
from py_scheduler.model.errors import BadInput, Failure
from py_scheduler.sandbox.processes import free_port
from tests.support.cluster import pod
from tests.support.proxy import Fault
from tests.support.transport import CONFIG_MAPS, api_of, config_map, in_loop, running
from tests.support.waiting import eventually

WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


@in_loop
async def test_an_object_is_created_changed_and_deleted_only_by_its_uid(cluster):
    path = CONFIG_MAPS.path(cluster.namespace, "a")
    async with api_of(cluster.sandbox) as api:
        await api.create(CONFIG_MAPS.path(cluster.namespace), config_map("a"), dry_run=True)
        created = await api.create(CONFIG_MAPS.path(cluster.namespace), json.dumps(config_map("a", x="1")).encode())
        await api.replace(path, {**created, "data": {"x": "2"}})
        await api.patch(path, {"data": {"y": "3"}})
        assert (await api.patch(path, {"data": {"z": "4"}}, strategic=True))["data"] == {"x": "2", "y": "3", "z": "4"}
        with pytest.raises(ApiError) as refused:
            await api.delete(path, uid="another")
        assert (refused.value.status, refused.value.reason) == (409, "Conflict")
        await api.delete(path, uid=created["metadata"]["uid"])
        with pytest.raises(ApiError, match='"a" not found'):
            await api.get(path)


@in_loop
async def test_retry_after_is_obeyed_and_the_guard_is_asked_again(cluster, proxy):
    proxy.inject(Fault.TOO_MANY)
    asked = []
    async with api_of(proxy) as api:
        api.guard = lambda: asked.append(len(proxy.requests))
        await api.create(CONFIG_MAPS.path(cluster.namespace), config_map("a"))
    first, second = proxy.requests
    assert second.at - first.at > 0.99
    assert asked == [0, 1]


@in_loop
async def test_the_guard_stops_writes_but_not_reads_or_reviews(cluster, proxy):
    def guard():
        raise Failure("no")

    async with api_of(proxy) as api:
        api.guard = guard
        for method in ("POST", "PUT", "PATCH", "DELETE"):
            with pytest.raises(Failure, match=r"^no$"):
                await api.send(method, CONFIG_MAPS.path(cluster.namespace), config_map("a"))
        await api.get(NODES.path())
        await access.require(api, [("list", NODES)])
    assert [request.status for request in proxy.requests] == [200, 200, 201]
    assert not proxy.writes


@in_loop
async def test_a_write_whose_reply_is_lost_is_unknown_and_not_sent_again(cluster, proxy):
    async with api_of(proxy) as api:
        await api.create(CONFIG_MAPS.path(cluster.namespace), config_map("opens-the-connection"))
        proxy.inject(Fault.LOST_REPLY)
        with pytest.raises(Unreachable) as unknown:
            await api.create(CONFIG_MAPS.path(cluster.namespace), config_map("a"))
    assert unknown.value.sent
    assert len(proxy.writes) == 2
    assert cluster.find("ConfigMap", "a")


def altered(sandbox, tmp_path, **fields):
    config = yaml.safe_load(sandbox.kubeconfig.read_text())
    config["clusters"][0]["cluster"] |= {name.replace("_", "-"): value for name, value in fields.items()}
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    return Api(connect(tmp_path / "config"))


@in_loop
async def test_no_server_is_one_line_and_nothing_was_sent(sandbox, tmp_path):
    server = f"https://127.0.0.1:{free_port()}"
    async with altered(sandbox, tmp_path, server=server) as api:
        with pytest.raises(Unreachable) as failure:
            await api.create(NODES.path(), {})
    assert str(failure.value) == f"no answer from the API server at {server}: connection refused"
    assert not failure.value.sent


@in_loop
async def test_the_certificate_is_checked_against_tls_server_name(sandbox, tmp_path):
    async with altered(sandbox, tmp_path, tls_server_name="kubernetes.default") as api:
        assert await api.serves(NODES)
        assert await api.create(WHO_AM_I, {})
    async with altered(sandbox, tmp_path, tls_server_name="other.example") as api:
        for request in (api.serves(NODES), api.create(WHO_AM_I, {})):
            with pytest.raises(Unreachable, match=r"not valid for 'other\.example'") as failure:
                await request
            assert not failure.value.sent


@pytest.mark.parametrize("method", ["GET", "POST"])
@in_loop
async def test_proxy_url_is_used(sandbox, tmp_path, method):
    tunnels = []

    async def copy(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        tunnels.append((await reader.readuntil(b"\r\n\r\n")).split()[:2])
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", sandbox.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer), return_exceptions=True)

    server = await asyncio.start_server(tunnel, "127.0.0.1", 0)
    async with altered(sandbox, tmp_path, proxy_url=f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}") as api:
        assert await (api.serves(NODES) if method == "GET" else api.create(WHO_AM_I, {}))
    server.close()
    assert tunnels == [[b"CONNECT", f"127.0.0.1:{sandbox.port}".encode()]]


@pytest.mark.parametrize("source", ["tokenFile", "exec"])
@in_loop
async def test_a_rejected_token_is_read_anew(sandbox, tmp_path, source):
    file = tmp_path / "token"
    plugin = (
        "import json, sys; print(json.dumps({'apiVersion': 'client.authentication.k8s.io/v1', "
        "'kind': 'ExecCredential', 'status': {'token': open(sys.argv[1]).read().strip()}}))"
    )
    run = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": ["-c", plugin, str(file)],
    }
    file.write_text("expired\n")
    kubeconfig = sandbox.write_kubeconfig(source, {source: run if source == "exec" else str(file)})
    async with Api(connect(kubeconfig)) as api:
        file.write_text(sandbox.token + "\n")
        assert all(await asyncio.gather(*(api.serves(NODES) for _ in range(5))))


@in_loop
async def test_credentials_that_stay_wrong_are_one_line(sandbox):
    async with Api(connect(sandbox.write_kubeconfig("wrong", {"token": "wrong"}))) as api:
        with pytest.raises(Failure, match="did not accept our credentials"):
            await access.require(api, [("list", NODES)])


@in_loop
async def test_missing_permissions_are_named_in_one_line(cluster):
    async with Api(connect(cluster.sandbox.service_account_kubeconfig(cluster.namespace, "nobody"))) as api:
        assert api.connection.namespace == cluster.namespace
        assert await api.serves(POD_GROUPS)
        assert not await api.serves(Resource("example.com", "v1", "widgets", "Widget"))
        assert not await api.serves(Resource("", "v1", "widgets", "Widget"))
        with pytest.raises(Failure, match=r"^missing permission to list, watch nodes; create pods/binding\. "):
            await access.require(api, [("list", NODES), ("watch", NODES), access.Need("create", PODS, "binding")])


@in_loop
async def test_kopf_logs_in_through_our_connection_and_survives_a_401(cluster, proxy):
    seen, registry, settings, stop = [], kopf.OperatorRegistry(), kopf.OperatorSettings(), asyncio.Event()
    settings.scanning.disabled = True
    settings.posting.enabled = False

    @kopf.on.event(POD_GROUPS.group, POD_GROUPS.version, POD_GROUPS.plural, registry=registry)
    async def note(name, **_):
        seen.append(name)

    cluster.create(
        {
            "apiVersion": POD_GROUPS.api_version,
            "kind": "PodGroup",
            "metadata": {"name": "for-kopf"},
            "spec": {"schedulingPolicy": {"basic": {}}},
        }
    )
    proxy.inject(Fault.UNAUTHORIZED, lambda request: request.path.endswith("/podgroups"))
    async with api_of(proxy) as api:
        kopf.on.login(registry=registry)(login_handler(api))
        operator = kopf.operator(
            standalone=True, clusterwide=True, registry=registry, settings=settings, stop_flag=stop
        )
        async with running(operator):
            await eventually(lambda: "for-kopf" in seen)
    assert proxy.faults == {Fault.UNAUTHORIZED: 1}


@in_loop
async def test_the_low_lane_retries_faults_and_drops_what_is_moot(cluster, proxy):
    cluster.create(pod("a"))
    cluster.create(pod("replaced"))
    for fault in (Fault.ERROR, Fault.DROPPED, Fault.LOST_REPLY):
        proxy.inject(fault, lambda request: request.path.endswith("/a/status"))
    async with api_of(proxy) as api:

        def write(name, **metadata):
            body = {"metadata": metadata, "status": {"message": "written"}}
            return lambda: api.patch(PODS.path(cluster.namespace, name, "status"), body)

        writer = Writer()
        writer.submit("a", write("a"))
        writer.submit("gone", write("gone"))
        writer.submit("replaced", write("replaced", uid="another"))
        async with running(writer.run()):
            await writer.drain()
    assert cluster.get("Pod", "a")["status"]["message"] == "written"
    assert "message" not in cluster.get("Pod", "replaced")["status"]
    assert sorted(request.path.split("/")[-2] for request in proxy.writes) == ["a"] * 4 + ["gone", "replaced"]
    assert writer.dropped == 0


@in_loop
async def test_an_event_of_any_name_and_note_is_accepted_once(cluster, proxy):
    name = "a" * 229 + "." + "b" * 23
    proxy.inject(Fault.LOST_REPLY)
    async with api_of(proxy) as api:
        writer = Writer()
        subject = Subject(PODS, cluster.namespace, name, "some-uid")
        Recorder(api, writer).record(subject, reason="FailedScheduling", note="é" * 2000, warning=True)
        async with running(writer.run()):
            await writer.drain()
    (event,) = cluster.list("Event")
    assert (event["regarding"]["name"], event["type"], event["note"]) == (name, "Warning", "é" * 510 + " ...")
    assert [request.status for request in proxy.writes] == [201, 409]


@in_loop
async def test_a_kubeconfig_that_impersonates_has_that_users_rights(sandbox):
    user = {"token": sandbox.token, "as": "someone", "as-groups": ["one", "two"]}
    async with Api(connect(sandbox.write_kubeconfig("impersonating", user))) as api:
        review = await api.create(WHO_AM_I, {})
    assert review["status"]["userInfo"] == {"username": "someone", "groups": ["one", "two", "system:authenticated"]}


def test_a_name_to_impersonate_cannot_add_a_header(sandbox):
    with pytest.raises(BadInput, match="a name to impersonate has a line break"):
        connect(sandbox.write_kubeconfig("two-lines", {"token": sandbox.token, "as": "someone\r\nOther: header"}))
