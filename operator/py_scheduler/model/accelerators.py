"""Accelerators are the extended resources whose names match the configured patterns."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from py_scheduler.model.memos import memo


@memo
def is_accelerator(resource: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(resource, pattern) for pattern in patterns)


def accelerators(resources: Iterable[str], patterns: tuple[str, ...]) -> list[str]:
    return [resource for resource in resources if is_accelerator(resource, patterns)]


def accelerator_count(amounts: Mapping[str, int], patterns: tuple[str, ...]) -> int:
    return sum(amounts[resource] for resource in accelerators(amounts, patterns))
