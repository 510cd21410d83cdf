"""`make bench-page`: how soon after listing a real cluster `py-scheduler ui` has a view drawn in a browser.

The cluster has gangs that fill its GPUs, small pods, 20 teams with a FairQueue each, and a tenth of the pods waiting.

For each view a new `ui` is started, and the view is opened at once, while the listing is under way. So every view is
the first, and nothing has been worked out for it. The clock starts when the API server's audit log says that it sent
the last page of the last list. It stops when the browser, with no reload, has painted the view. The what-if is left
out, since its form is drawn without any data. The benchmark fails if any view takes more than 2 s in any run.
"""

import argparse
import sys
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from py_scheduler.model import keys
from py_scheduler.sandbox.nodes import GPU, fleet
from tests.support.audit import audited_sandbox
from tests.support.page import chromium, served
from tests.support.teams import fair_queue

TEAMS, GANG, GATE_SECONDS = 20, 8, 2.0
# Each view, with an element that it has only once it shows the data.
VIEWS = {
    "/": ".zone",
    "/waiting": "td.why",
    "/groups": "td.work",
    "/queues": "td.use",
    "/work/team-0/PodGroup/train-0": ".zone",  # a gang that runs
    "/work/team-2/PodGroup/train-18": ".tree",  # a gang that waits
}
# Gives the wall-clock time just after the first frame that has the element.
PAINTED = """(selector) => new Promise((done) => {
    const look = () =>
        document.querySelector(selector) ? setTimeout(() => done(Date.now() / 1000)) : setTimeout(again, 20);
    const again = () => requestAnimationFrame(look);
    setTimeout(() => done(null), 300_000);
    again();
})"""


def work(nodes, pods):
    for number in range(pods):
        block, place = divmod(number, GANG)
        meta = {"namespace": f"team-{block // 7 % TEAMS}"}
        name, trains, waits = f"train-{block}", block % 2 == 0, block % 20 >= 18
        if trains and place == 0:
            spec = {"schedulingPolicy": {"gang": {"minCount": GANG}}}
            yield {"apiVersion": keys.API_VERSION, "kind": "PodGroup", "metadata": meta | {"name": name}, "spec": spec}
        resources = {"limits": {"cpu": "2", **({GPU: "1"} if trains else {})}}
        spec = {
            "schedulerName": keys.SCHEDULER_NAME,
            "containers": [{"name": "main", "image": "example/trainer", "resources": resources}],
        }
        spec |= {} if waits else {"nodeName": f"node-{(block // 2 * 3 // 2 + place // 5) % nodes}"}
        meta |= {"name": f"{name}-{place}", "labels": {keys.POD_GROUP: name} if trains else {}}
        yield {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec}


@contextmanager
def filled(nodes, pods):
    """Gives the `Audit` of a control plane that holds the cluster."""
    with audited_sandbox("list") as (sandbox, audit):
        for team in (f"team-{index}" for index in range(TEAMS)):
            sandbox.client.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": team}})
            sandbox.client.create(fair_queue(team, "4%"))
        sandbox.client.create_all(fleet(nodes, zones=4, rack_size=16, cpu=64, memory="512Gi"))
        sandbox.client.create_all(work(nodes, pods))
        yield audit


def measure(audit, page, view):
    """The seconds that the listing took, and those from its end until the view was drawn."""
    audit.take()
    with served(f"--kubeconfig={audit.kubeconfig}") as url:
        began = time.time()
        assert page.goto(url + view).ok
        drawn = page.evaluate(PAINTED, VIEWS[view])
        assert drawn, f"{view} was never drawn"
    pages = [each for each in audit.take() if each.code == 200 and each.ended < drawn]
    # A second list of a kind would start the clock late. The process that seeks remedies for a waiting gang makes one.
    lists, own = Counter(), []
    for each in pages:
        path = each.uri.partition("?")[0]
        lists[path] += "continue=" not in each.uri
        if lists[path] > 1:
            break
        own.append(each)
    assert {"pods", "nodes"} <= {each.resource for each in own}
    listed = max(each.ended for each in own)
    return listed - began, drawn - listed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=50_000, help="at least 160")
    parser.add_argument("--runs", type=int, default=3, help="for each view")
    parser.add_argument("--screenshots", type=Path, help="a directory for a picture of each view")
    arguments, slowest = parser.parse_args(), 0.0
    with filled(arguments.nodes, arguments.pods) as audit, chromium() as browser:
        print(f"{'View':32} {'Listing':>9} {'Median':>8} {'Worst':>8}")
        for index, view in enumerate(VIEWS):
            with browser.new_page() as page:
                listings, waits = zip(*(measure(audit, page, view) for _ in range(arguments.runs)), strict=True)
                if arguments.screenshots:
                    page.screenshot(path=arguments.screenshots / f"{arguments.nodes}-{index}.png")
            slowest = max(slowest, *waits)
            print(f"{view:32} {median(listings):7.1f} s {median(waits):6.2f} s {max(waits):6.2f} s", flush=True)
    if slowest > GATE_SECONDS:
        sys.exit(f"A view took more than {GATE_SECONDS:g} s.")


if __name__ == "__main__":
    main()
