"""Finding the cluster as kubectl does. Nothing is sent."""

import json
import logging
import os
import socket
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import certifi
import pytest
import trustme
import yaml
from kubernetes.config import incluster_config

from py_scheduler.kube.connection import connect
from py_scheduler.model.errors import BadInput, Failure


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith("KUBE") or name.lower().endswith("_proxy") or name == "POD_NAMESPACE":
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))


def config(name, *, user=None, **cluster):
    return {
        "clusters": [{"name": name, "cluster": {"server": f"https://{name}.example", **cluster}}],
        "users": [{"name": name, "user": user or {"token": name}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": f"{name}-space"}}],
        "current-context": name,
    }


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(content if isinstance(content, str) else yaml.safe_dump(content))
    return str(path)


def test_the_flag_beats_the_environment_which_beats_the_home_directory(tmp_path, monkeypatch):
    write(tmp_path / ".kube/config", config("home"))
    assert connect().server == "https://home.example"
    files = [tmp_path / "absent", write(tmp_path / "empty", ""), *(write(tmp_path / n, config(n)) for n in "ab")]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    assert connect().server == "https://a.example"
    chosen = connect(context="b")
    assert (chosen.server, chosen.namespace, chosen.credentials.authorization) == (
        "https://b.example",
        "b-space",
        "Bearer b",
    )
    assert connect(write(tmp_path / "flag", config("flag"))).server == "https://flag.example"


def test_in_a_pod_it_uses_the_service_account_and_follows_its_token(tmp_path, monkeypatch):
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", write(tmp_path / "token", "first"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", certifi.where())
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "fd00::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "443")
    write(tmp_path / "namespace", "mine")
    connection = connect()
    assert (connection.server, connection.namespace) == ("https://[fd00::1]:443", "mine")
    write(tmp_path / "token", "second")
    connection.refresh(rejected=True)
    assert connection.credentials.authorization == "bearer second"


def test_with_no_cluster_it_says_what_to_do():
    with pytest.raises(Failure, match=r"^no cluster found: .*py-scheduler sandbox"):
        connect()


BAD = {
    "empty": ("", "is empty"),
    "not YAML": ("a: [", "expected"),
    "a list": ("- a", "expected lists of named clusters"),
    "no current context": (config("a") | {"current-context": ""}, "no current context"),
    "an unknown context": (config("a") | {"current-context": "b"}, "no context 'b'; it has: a"),
    "no cluster": (config("a") | {"clusters": []}, "Expected object with name a"),
    "no URL": (config("a", server="a.example"), "must be a URL"),
    "a bad port": (config("a", server="https://a.example:port"), "Port"),
    "a missing authority": (config("a", **{"certificate-authority": "absent.crt"}), "absent.crt"),
    "a broken authority": (config("a", **{"certificate-authority-data": "YQ=="}), "(?i)certificate"),
    "a SOCKS proxy": (config("a", **{"proxy-url": "socks5://localhost:1"}), "socks5 proxy is not supported"),
    "a wrapped token": (config("a", user={"token": "a\nb"}), "line break"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_kubeconfig_is_one_line(tmp_path, case):
    content, message = BAD[case]
    with pytest.raises(BadInput, match=message) as failure:
        connect(write(tmp_path / "config", content))
    assert "\n" not in str(failure.value)


def test_a_failing_exec_plugin_is_an_error_and_not_a_log_line(tmp_path, caplog):
    plugin = {"apiVersion": "v1", "command": sys.executable, "args": ["-c", "exit('please log in')"]}
    with caplog.at_level(logging.DEBUG), pytest.raises(Failure, match=r"credential plugin failed: .*please log in"):
        connect(write(tmp_path / "config", config("a", user={"exec": plugin})))
    assert not caplog.records


def test_credentials_for_another_server_are_never_taken_up(tmp_path):
    connection = connect(write(tmp_path / "config", config("a")))
    write(tmp_path / "config", config("a", server="https://b.example", user={"token": "for-b"}))
    with pytest.raises(Failure, match="no longer points at"):
        connection.refresh(rejected=True)
    assert connection.credentials.authorization == "Bearer a"


@pytest.mark.parametrize(
    ("host", "proxied"),
    [
        *(("a.example", True), ("192.0.2.1", True), ("starred.example", True), ("a.starred.example", False)),
        *(("a.inside.example", False), ("10.1.2.3", False), ("127.0.0.1", False)),
    ],
)
def test_proxy_variables_are_read_as_kubectl_reads_them(tmp_path, monkeypatch, host, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.example:3128")
    monkeypatch.setenv("NO_PROXY", ".inside.example, *.starred.example, 10.0.0.0/8")
    connection = connect(write(tmp_path / "config", config("a", server=f"https://{host}:6443")))
    assert connection.proxy == ("http://proxy.example:3128" if proxied else None)


@pytest.mark.parametrize(("seconds_left", "presented"), [(3600, "first"), (30, "second")])
def test_a_plugins_certificate_is_renewed_before_it_expires(tmp_path, seconds_left, presented):
    authority, answer = trustme.CA(), tmp_path / "answer"

    def issue(name):
        issued, expiry = authority.issue_cert(name), datetime.now(UTC) + timedelta(seconds=seconds_left)
        status = {
            "clientCertificateData": issued.cert_chain_pems[0].bytes().decode(),
            "clientKeyData": issued.private_key_pem.bytes().decode(),
            "expirationTimestamp": expiry.strftime("%Y-%m-%dT%H:%M:%SZ"),
        }
        answer.write_text(json.dumps({"apiVersion": "v1", "kind": "ExecCredential", "status": status}))

    issue("first")
    user = {"exec": {"apiVersion": "v1", "command": "cat", "args": [str(answer)]}}
    connection = connect(write(tmp_path / "config", config("a", user=user, **{"insecure-skip-tls-verify": True})))
    lent = connection.credentials.tls
    issue("second")
    connection.refresh()

    server = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    server.verify_mode = ssl.CERT_REQUIRED
    authority.configure_trust(server)
    authority.issue_cert("server").configure_cert(server)
    for context in (lent, connection.credentials.tls):
        near, far = socket.socketpair()
        with ThreadPoolExecutor(1) as thread:
            accepted = thread.submit(server.wrap_socket, far, server_side=True)
            with context.wrap_socket(near), accepted.result() as seen:
                assert seen.getpeercert()["subjectAltName"] == (("DNS", presented),)
