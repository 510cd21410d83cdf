"""A run as text."""

from tests.lifecycle.observer.objects import annotation, cpus, has_condition, is_deleted, name, node_of, version

SHOWN_MOVES = 25


def violations(seed, result):
    """Each violation, under the last moves before it that have not been shown yet."""
    shown = 0
    for invariant, text, steps in sorted(result.violations, key=lambda violation: len(violation.steps)):
        for number in range(max(shown, len(steps) - SHOWN_MOVES), len(steps)):
            yield f"  {number:4} {steps[number].move} {steps[number].text}"
        shown = len(steps)
        yield f'seed {seed} breaks "{invariant}": {text}'


def history(result):
    """Every move, and every change to an object, in order."""
    start = result.history[0].event.time
    lines = [(step.after + 0.5, f"MOVE {n} {step.move} {step.text}") for n, step in enumerate(result.steps)]
    for (change, each, time), _ in result.history:
        what = f"{change} {each['kind']} {name(each)} {_summary(each)}"
        lines.append((version(each), f"{version(each)} {time - start:.2f}s {what}"))
    return [line for _, line in sorted(lines, key=lambda line: line[0])]


def _summary(each):
    spec, status = each.get("spec", {}), each.get("status", {})
    if each["kind"] == "Pod":
        words = [status["phase"], f"cpu={cpus(each)}", node_of(each), is_deleted(each) and "terminating"]
        words += [has_condition(each, "DisruptionTarget") and "disrupted", annotation(each, "py-scheduler.io/plan")]
        words += [(node := status.get("nominatedNodeName")) and f"nominated={node}"]
        return " ".join(filter(None, words))
    shown = ("replicas", "parallelism", "suspend", "schedulingPolicy", "taints", "unschedulable")
    messages = [c.get("message") for c in status.get("conditions", ()) if c["type"] == "Scheduled"]
    counts = {key: value for key, value in status.items() if key not in ("conditions", "capacity", "nodeInfo")}
    return f"{ {key: spec[key] for key in shown if key in spec} } {counts} {' '.join(messages)}"
