"""How large a root's rules may be. Each limit is far above real use, and bounds the work of one attempt."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from py_scheduler.model.pods import Pod
from py_scheduler.model.selectors import Requirement
from py_scheduler.model.shapes import Shape

MOST_TERMS = 64  # of one pod: affinity and anti-affinity terms, required or preferred, and spread constraints
MOST_REQUIREMENTS = 1024  # in all the selectors of one pod, for nodes too
MOST_VALUES = 100_000  # in all of those
MOST_TOLERATIONS = 1024
MOST_RESOURCES = 64  # the kinds that one pod requests
MOST_VOLUMES = 256  # of the kinds that bear on scheduling
MOST_PORTS = 1024  # host ports
MOST_SHAPES = 4096  # among the pending pods of one root
MOST_ROOT_TERMS = 16_384  # of all those shapes together

_excesses: WeakKeyDictionary[Shape, str] = WeakKeyDictionary()


def excess(name: str, pods: Sequence[Pod]) -> str | None:
    """Says which limit a root is past, if any."""
    samples = {pod.shape: pod for pod in pods}
    if len(samples) > MOST_SHAPES:
        return (
            f"The pods of {name} have {len(samples)} different specs; a gang may have at most {MOST_SHAPES}. "
            "Split it into smaller gangs."
        )
    for shape, pod in samples.items():
        if (found := _excesses.get(shape)) is None:
            found = _excesses[shape] = _excess_of(shape)
        if found:
            return f"Pod {pod.name} has {found}."
    if len(samples) > 1 and (terms := sum(map(_terms, samples))) > MOST_ROOT_TERMS:
        return (
            f"The different specs of {name} have {terms} affinity and spread terms in all; "
            f"a gang may have at most {MOST_ROOT_TERMS}."
        )
    return None


def _excess_of(shape: Shape) -> str:
    requirements = _requirements(shape)
    for count, most, what in (
        (_terms(shape), MOST_TERMS, "affinity and spread terms"),
        (len(requirements), MOST_REQUIREMENTS, "requirements in its selectors"),
        (sum(len(each.values) for each in requirements), MOST_VALUES, "values in its selectors"),
        (len(shape.tolerations), MOST_TOLERATIONS, "tolerations"),
        (len(shape.requests), MOST_RESOURCES, "kinds of resources in its requests"),
        (len(shape.volumes), MOST_VOLUMES, "persistent volumes"),
        (len(shape.ports), MOST_PORTS, "host ports"),
    ):
        if count > most:
            return f"{count} {what}; a pod may have at most {most}"
    return ""


def _terms(shape: Shape) -> int:
    return len(shape.affinity) + len(shape.anti_affinity) + len(shape.preferred_terms) + len(shape.spread)


def _requirements(shape: Shape) -> list[Requirement]:
    found = list(shape.node_selector.requirements)
    required, preferred = shape.node_affinity.required, shape.node_affinity.preferred
    for term in (*(required.node_selector_terms if required else ()), *(each.preference for each in preferred)):
        found += term.match_expressions + term.match_fields
    terms = shape.affinity + shape.anti_affinity + shape.preferred_terms
    for match in (*(term.pods for term in terms), *(spread.pods for spread in shape.spread)):
        found += match.selector.requirements + (
            match.namespace_selector.requirements if match.namespace_selector else ()
        )
    return found
