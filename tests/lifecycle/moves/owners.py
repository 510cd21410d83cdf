"""What a user does to a Job, a StatefulSet or a Deployment."""

from tests.lifecycle.workloads import FITS_NOWHERE, LARGEST, Workload
from tests.lifecycle.world import one_of

MOST_WORKLOADS = 3


def create(world, rng):
    if sum(not world.is_over(each) for each in world.workloads.values()) >= MOST_WORKLOADS:
        return None
    options = world.options
    workload = Workload.random(rng, world.new_name("w"), options.kinds, options.exit_codes, options.devices)
    world.workloads[workload.name] = workload
    manifests = [workload.owner(), *([workload.group()] if workload.by_hand else [])]
    for manifest in rng.sample(manifests, len(manifests)):
        world.cluster.create(manifest)
    return str(workload)


def delete(world, rng):
    over = [each for each in world.workloads.values() if world.is_over(each)]
    if workload := one_of(rng, over) or world.pick(rng):
        del world.workloads[workload.name]
        world.cluster.delete(workload.kind, workload.name)
        if workload.by_hand:
            world.cluster.delete("PodGroup", workload.name)
    return workload and workload.name


def recreate(world, rng):
    """The old owner's pods are still there when the new one appears. A hand-written group stays."""
    if workload := one_of(rng, list(world.workloads.values())):
        world.cluster.delete(workload.kind, workload.name)
        world.cluster.create(workload.owner())
    return workload and workload.name


def scale_up(world, rng):
    workload = world.pick(rng, lambda each: 0 < each.size < LARGEST)
    return workload and _scale(world, workload, min(LARGEST, workload.size + rng.randint(1, 3)))


def scale_down(world, rng):
    workload = world.pick(rng, lambda each: each.size > 2)
    return workload and _scale(world, workload, rng.randint(2, workload.size - 1))


def scale_to_zero(world, rng):
    workload = world.pick(rng, lambda each: each.size)
    return workload and _scale(world, workload, 0)


def scale_from_zero(world, rng):
    workload = world.pick(rng, lambda each: not each.size)
    return workload and _scale(world, workload, rng.randint(workload.number or 2, 5))


def suspend(world, rng):
    workload = world.pick(rng, lambda each: each.kind == "Job" and not each.suspended)
    return workload and _set_suspended(world, workload, True)


def resume(world, rng):
    workload = world.pick(rng, lambda each: each.suspended)
    return workload and _set_suspended(world, workload, False)


def roll(world, rng):
    workload = world.pick(rng, lambda each: each.kind != "Job" and each.cpu != FITS_NOWHERE)
    return workload and _roll(world, rng, workload, rng.choice((workload.cpu, 1, 2)))


def roll_to_unfit(world, rng):
    workload = world.pick(rng, lambda each: each.kind != "Job" and each.cpu != FITS_NOWHERE)
    return workload and _roll(world, rng, workload, FITS_NOWHERE)


def roll_from_unfit(world, rng):
    workload = world.pick(rng, lambda each: each.cpu == FITS_NOWHERE)
    return workload and _roll(world, rng, workload, 1)


def _scale(world, workload, size):
    """A hand-written minimum is raised before the owner grows, and lowered after it shrinks."""
    before, workload.size = workload.size, size
    patches = [(workload.kind, {workload.size_field: size})]
    if workload.by_hand and size:
        patches.insert(0 if size > before else 1, ("PodGroup", workload.group()["spec"]))
    for kind, spec in patches:
        world.cluster.patch(kind, workload.name, {"spec": spec})
    return f"{workload.name} from {before} to {size}"


def _set_suspended(world, workload, suspended):
    workload.suspended = suspended
    world.cluster.patch("Job", workload.name, {"spec": {"suspend": suspended}})
    return workload.name


def _roll(world, rng, workload, cpu):
    """There are only three images, so some rolls go back to an earlier revision."""
    workload.cpu, workload.image = cpu, (workload.image + rng.randint(1, 2)) % 3
    world.cluster.patch(workload.kind, workload.name, {"spec": {"template": workload.owner()["spec"]["template"]}})
    return f"{workload.name} to image {workload.image} and {cpu} CPU"
