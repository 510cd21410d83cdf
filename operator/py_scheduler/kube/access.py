"""Asks the API server what we may do, so that a missing permission is one line at start and not a fault later."""

import asyncio
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import msgspec

from py_scheduler.kube.api import Api, Resource
from py_scheduler.kube.pacing import retrying
from py_scheduler.model.errors import Failure

REVIEWS = Resource("authorization.k8s.io", "v1", "selfsubjectaccessreviews", "SelfSubjectAccessReview", False)


class Need(NamedTuple):
    verb: str
    resource: Resource
    subresource: str = ""
    namespace: str = ""  # empty for all namespaces
    name: str = ""

    @property
    def target(self) -> str:
        target = str(self.resource) + (f"/{self.subresource}" if self.subresource else "")
        return (
            target + (f" named {self.name}" if self.name else "") + (f" in {self.namespace}" if self.namespace else "")
        )


async def denied(api: Api, needs: Iterable[Need | tuple[str, Resource]]) -> list[Need]:
    wanted = [Need(*need) for need in needs]
    at_once = asyncio.Semaphore(8)

    async def allowed(need: Need) -> bool:
        attributes = {**need._asdict(), "resource": need.resource.plural, "group": need.resource.group}
        review = {"spec": {"resourceAttributes": attributes}}
        async with at_once:
            answer = await retrying(partial(api.send, "POST", REVIEWS.path(), review, guarded=False))
        return bool(msgspec.json.decode(answer)["status"]["allowed"])

    await retrying(partial(api.get, REVIEWS.root))  # An absent or foreign server fails here, once.
    answers = await asyncio.gather(*map(allowed, wanted))
    return [need for need, answer in zip(wanted, answers, strict=True) if not answer]


async def require(api: Api, needs: Iterable[Need | tuple[str, Resource]]) -> None:
    """Fail with one line that names every permission we lack."""
    if lacking := await denied(api, needs):
        raise Failure(f"missing permission to {listed(lacking)}. The roles in manifests/rbac.yaml grant what is needed")


def listed(needs: Iterable[Need]) -> str:
    """Such as `list, watch nodes; create pods/binding`."""
    verbs: dict[str, list[str]] = {}
    for need in needs:
        verbs.setdefault(need.target, []).append(need.verb)
    return "; ".join(f"{', '.join(missing)} {target}" for target, missing in verbs.items())
