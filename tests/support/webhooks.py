"""Admission webhooks that the sandbox's API server reaches on loopback."""

import base64

import trustme

from py_scheduler.kube.api import ApiError
from py_scheduler.sandbox.processes import free_port
from tests.support.waiting import wait_until


class Endpoint:
    """A free loopback port, and a certificate for it in `directory` as tls.crt and tls.key."""

    host = "127.0.0.1"

    def __init__(self, directory):
        self.port = free_port()
        self.directory = directory
        self._authority = trustme.CA()
        certificate = self._authority.issue_cert(self.host)
        directory.mkdir()
        certificate.cert_chain_pems[0].write_to_path(directory / "tls.crt")
        certificate.private_key_pem.write_to_path(directory / "tls.key")

    def client_config(self, path):
        """The `clientConfig` of a webhook that is served here."""
        bundle = base64.b64encode(self._authority.cert_pem.bytes()).decode()
        return {"url": f"https://{self.host}:{self.port}{path}", "caBundle": bundle}


def wait_for_webhook(client, manifest, changed, *, details=None):
    """Waits until a dry run of creating `manifest` returns an object for which `changed` holds."""
    path = client.resource(manifest["kind"], manifest["apiVersion"]).path(client.namespace)

    def answers():
        try:
            return changed(client.run(client.api.create(path, manifest, dry_run=True)))
        except ApiError as error:
            raise AssertionError(error) from error

    wait_until(answers, f"the webhook for a {manifest['kind']}", timeout=60, details=details)
