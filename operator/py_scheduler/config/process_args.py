"""The arguments of Gang and CompactScaleIn, which hold for the whole process."""

import re

from py_scheduler.config import values
from py_scheduler.config.notes import Notes
from py_scheduler.files.fields import Field
from py_scheduler.model import keys
from py_scheduler.model.settings import GangSettings, ScaleInSettings

NAMES = ("Gang", "CompactScaleIn")

_RESOURCE = re.compile(rf"({values.DNS_NAME})/(v\d[a-z0-9]*)/({values.DNS_LABEL})")


def gang(args: Field, notes: Notes) -> GangSettings:
    args.only("rollbackAfterSeconds", "reserveAfterSeconds", "maxReservations", "preemptForeignPods")
    default = GangSettings()
    return GangSettings(
        rollback_after_seconds=args["rollbackAfterSeconds"].number(default.rollback_after_seconds),
        reserve_after_seconds=args["reserveAfterSeconds"].number(default.reserve_after_seconds),
        max_reservations=args["maxReservations"].integer(default.max_reservations),
        preempt_foreign_pods=args["preemptForeignPods"].flag(default.preempt_foreign_pods),
    )


def scale_in(args: Field, notes: Notes) -> ScaleInSettings:
    key, qps, types = (
        args[f"workload_balancer_{name}"] for name in ("score_annotation_key", "scoring_qps", "third_party_types")
    )
    args.only(
        "enable_scale_in_score",
        "scale_in_priority",
        "dies_per_card",
        "node_tiers",
        *(str(setting.path[-1]) for setting in (key, qps, types)),
    )
    default = ScaleInSettings()
    if type(qps.value) in (int, float) and qps.value <= 0:
        raise qps.mistake(f"must be greater than 0, not {qps.value}")
    settings = ScaleInSettings(
        enabled=args["enable_scale_in_score"].flag(default.enabled),
        priority=args["scale_in_priority"].choice(("binpack", "die", "wl"), default.priority),
        dies_per_card=args["dies_per_card"].integer(default.dies_per_card, least=1),
        node_tiers=tuple(map(values.selector, args["node_tiers"].items())),
        annotation_key=_annotation_key(key),
        qps=qps.number(default.qps),
        third_party_types=_third_party_types(types),
    )
    if settings.enabled and settings.annotation_key != keys.DELETION_COST:
        notes.warn(key, f"scores go to {settings.annotation_key}, but ReplicaSets read only {keys.DELETION_COST}")
    if settings.priority == "wl" and not settings.node_tiers:
        notes.warn(args["scale_in_priority"], "wl has no node_tiers, so it orders pods as binpack does")
    for name, priority in (("dies_per_card", "die"), ("node_tiers", "wl")):
        if settings.priority != priority:
            notes.ignore(args[name], f"scale_in_priority is not {priority}")
    return settings


def _annotation_key(field: Field) -> str:
    if not field.given:
        return keys.DELETION_COST
    if field.value in (keys.SCALE_IN, keys.SCALE_IN_SCORE):
        raise field.mistake(f"{field.value} has another use; choose a different key")
    return values.qualified_name(field) if field.text("") else keys.BALANCER_SCORE


def _third_party_types(field: Field) -> tuple[tuple[str, str, str], ...]:
    types = []
    for entry in filter(None, map(str.strip, field.text("").split(","))):
        match = _RESOURCE.fullmatch(entry)
        if match is None:
            raise field.mistake(f"{entry!r} is not group/version/plural, like apps.kruise.io/v1alpha1/clonesets")
        types.append((match[1], match[2], match[3]))
    return tuple(dict.fromkeys(types))
