"""Finds the cluster as kubectl does, and keeps its credentials.

The order is: the given kubeconfig, the files in KUBECONFIG, ~/.kube/config, the pod's ServiceAccount. The `kubernetes`
client reads the credentials. That may run an exec plugin, so everything here blocks: call it in a thread.
"""

import ipaddress
import logging
import math
import os
import ssl
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, incluster_config, kube_config

from py_scheduler.model.errors import BadInput, Failure

RENEW_SECONDS = 60  # before an exec plugin's certificate expires


@dataclass(frozen=True)
class Credentials:
    authorization: str | None = field(repr=False)  # the value of the header
    tls: ssl.SSLContext


class Connection:
    """One API server, and the way to prove who we are to it."""

    def __init__(
        self, load: Callable[[], Any], *, namespace: str, impersonation: Sequence[tuple[str, str]] = ()
    ) -> None:
        self._load = load
        self._refreshing = threading.Lock()  # clients on several threads share a connection
        self._configuration = load()
        self.namespace = namespace
        self.impersonation = list(impersonation)  # headers
        self.server: str = self._configuration.host
        self.tls_server_name: str | None = self._configuration.tls_server_name or None
        self.proxy: str | None = self._configuration.proxy or None
        self.credentials = Credentials(self._authorization(), _tls_context(self._configuration))

    def refresh(self, *, rejected: bool = False) -> None:
        """Renew what is about to expire or, after the server `rejected` them, read all credentials anew."""
        with self._refreshing:
            expires = getattr(self._configuration, "certificate_expires", math.inf)
            if rejected or time.time() + RENEW_SECONDS >= expires:
                configuration = self._load()
                if configuration.host != self.server:
                    raise Failure(f"the kubeconfig no longer points at {self.server}")
                self._configuration = configuration
                if not rejected and configuration.cert_file:  # for the sessions that were lent out with this context
                    self.credentials.tls.load_cert_chain(configuration.cert_file, configuration.key_file)
                tls = _tls_context(configuration) if rejected else self.credentials.tls
                self.credentials = Credentials(self._authorization(), tls)
            elif (authorization := self._authorization()) != self.credentials.authorization:
                self.credentials = replace(self.credentials, authorization=authorization)

    def _authorization(self) -> str | None:
        with _plugin_failures():
            value = self._configuration.get_api_key_with_prefix("BearerToken")
        if value and not value.strip().isprintable():
            raise BadInput("the token for the API server has a line break or another control character in it")
        return value.strip() if value else None


def connect(kubeconfig: str | os.PathLike[str] | None = None, context: str | None = None) -> Connection:
    """The cluster that kubectl would talk to. Nothing is sent to it yet."""
    if kubeconfig:
        paths = [Path(kubeconfig).expanduser()]
        if not paths[0].is_file():
            raise BadInput(f"kubeconfig {kubeconfig}: no such file")
        return _from_files(paths, context)
    listed = os.environ.get("KUBECONFIG") or "~/.kube/config"
    paths = [Path(part).expanduser() for part in listed.split(os.pathsep) if part]
    if found := [path for path in paths if os.path.isfile(path) and path.stat().st_size]:
        return _from_files(found, context)
    if os.environ.get(incluster_config.SERVICE_HOST_ENV_NAME) and not context:
        return _in_cluster()
    raise Failure(
        f"no cluster found: there is no kubeconfig at {listed}. "
        "Give --kubeconfig, or start a local cluster with `py-scheduler sandbox`"
    )


def _from_files(paths: list[Path], context: str | None) -> Connection:
    source = os.pathsep.join(map(str, paths))
    with _unusable(source):
        files = kube_config.KubeConfigMerger(source)
        # kubectl takes the first file's current context, and the client would take the last one's.
        context = context or next(filter(None, (f.get("current-context") for f in files.config_files.values())), None)
        if not context:
            raise BadInput(f"kubeconfig {source}: no current context is set; choose one with --context")
        contexts = {entry["name"]: entry.value["context"] for entry in files.config.value["contexts"]}
        if context not in contexts:
            raise BadInput(f"kubeconfig {source}: no context {context!r}; it has: {', '.join(contexts) or 'none'}")
        namespace = contexts[context].get("namespace") or "default"
        users = {entry["name"]: entry.value.get("user") for entry in files.config.value["users"]}
        impersonation = _impersonation(users.get(contexts[context].get("user")) or {})

    def load() -> Any:
        with _unusable(source), _plugin_failures():
            merged = kube_config.KubeConfigMerger(source).config
            loader = kube_config.KubeConfigLoader(merged, active_context=context, config_base_path=None)
            configuration = Configuration()
            loader.load_and_set(configuration)
            url = urlsplit(getattr(loader, "host", ""))
            if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
                raise ValueError("the cluster's server must be a URL that starts with https://")
            proxy = getattr(loader, "proxy", None) or _proxy_from_environment(configuration.host)
            if proxy and urlsplit(proxy).scheme not in ("http", "https"):
                raise ValueError(f"a {urlsplit(proxy).scheme} proxy is not supported; use an http or https one")
            configuration.proxy = proxy
            # A front that checks certificates in the handshake never answers 401, so an expiry has to be foreseen.
            if configuration.cert_file and (expiry := getattr(loader, "expiry", None)):
                configuration.certificate_expires = expiry.timestamp()
            return configuration

    with _unusable(source):
        return Connection(load, namespace=str(namespace), impersonation=impersonation)


def _impersonation(user: dict[str, Any]) -> list[tuple[str, str]]:
    """The client ignores these fields, and would act with other rights than kubectl does."""
    headers = [("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
    headers += [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
    for key, values in (user.get("as-user-extra") or {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, '')}", value) for value in values]
    if not all(str(value).isprintable() for _, value in headers):
        raise ValueError("a name to impersonate has a line break or another control character in it")
    return [(name, str(value)) for name, value in headers if value]


def _in_cluster() -> Connection:
    def load() -> Any:
        configuration = Configuration()
        incluster_config.load_incluster_config(configuration)
        configuration.proxy = _proxy_from_environment(configuration.host)
        return configuration

    try:
        mounted = Path(incluster_config.SERVICE_TOKEN_FILENAME).with_name("namespace")
        namespace = os.environ.get("POD_NAMESPACE") or (mounted.read_text().strip() if mounted.exists() else "default")
        return Connection(load, namespace=namespace)
    except (ConfigException, OSError) as error:
        raise Failure(f"cannot use the pod's ServiceAccount: {error}") from error


def _proxy_from_environment(server: str) -> str | None:
    url = urlsplit(server)
    host = url.hostname or ""
    if host == "localhost" or urllib.request.proxy_bypass(url.netloc):
        return None
    proxies = urllib.request.getproxies()
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        # Like kubectl, and unlike urllib, take `*.example.com` in NO_PROXY.
        patterns = (entry.strip().lower() for entry in proxies.get("no", "").split(","))
        names = (host, f"{host}:{url.port or (443 if url.scheme == 'https' else 80)}")
        if any(name.endswith(each[1:]) for each in patterns if each.startswith("*.") for name in names):
            return None
    else:
        # Like kubectl, and unlike urllib, take address ranges in NO_PROXY.
        if address.is_loopback or any(_within(address, entry) for entry in proxies.get("no", "").split(",")):
            return None
    proxy = proxies.get(url.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _within(address: ipaddress.IPv4Address | ipaddress.IPv6Address, network: str) -> bool:
    try:
        return address in ipaddress.ip_network(network.strip(), strict=False)
    except ValueError:
        return False


def _tls_context(configuration: Any) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
    # Accept what kubectl accepts: an intermediate as the authority, and certificates without key identifiers.
    context.verify_flags = (context.verify_flags | ssl.VERIFY_X509_PARTIAL_CHAIN) & ~ssl.VERIFY_X509_STRICT
    if configuration.cert_file:
        context.load_cert_chain(configuration.cert_file, configuration.key_file)
    if not configuration.verify_ssl:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


@contextmanager
def _unusable(source: str) -> Iterator[None]:
    """Turn whatever a malformed kubeconfig makes the client raise into one line."""
    try:
        yield
    except (ConfigException, yaml.YAMLError, OSError, ValueError) as error:
        raise BadInput(f"kubeconfig {source}: {' '.join(str(error).split())}") from error
    except (TypeError, KeyError, AttributeError, IndexError) as error:
        raise BadInput(f"kubeconfig {source}: expected lists of named clusters, users and contexts") from error


@contextmanager
def _plugin_failures() -> Iterator[None]:
    """Raise the failure of an exec plugin, which the client only logs before it goes on without credentials."""
    messages: list[str] = []

    def divert(record: logging.LogRecord) -> bool:
        if record.module == "kube_config":
            messages.append(record.getMessage())
        return record.module != "kube_config"

    root, placeholder = logging.getLogger(), logging.NullHandler()  # a root with no handler would configure itself
    root.addHandler(placeholder)
    root.addFilter(divert)
    try:
        yield
    finally:
        root.removeFilter(divert)
        root.removeHandler(placeholder)
    if messages:
        raise Failure(f"the kubeconfig's credential plugin failed: {' '.join(messages[0].split())}")
