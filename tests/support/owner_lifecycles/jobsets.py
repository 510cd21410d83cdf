"""The life of a JobSet."""

from py_scheduler.model.pods import JOBSET
from py_scheduler.sandbox.kubelet import EXIT_CODE_ON_DELETE
from tests.support import owners
from tests.support.owner_lifecycles.bench import Scenarios, name_of
from tests.support.owners import JOBSETS


def training(exit_code=1, *, prep=1, workers=(1, 2), **spec):
    """The JobSet `js`: a Job of `prep` pods, and `workers` as (Jobs, pods of each). One failed pod fails its Job."""
    pods = {"annotations": {EXIT_CODE_ON_DELETE: str(exit_code)}}
    parts = [owners.replicated("prep", 1, prep, pods=pods), owners.replicated("work", *workers, pods=pods)]
    for part in parts:
        part["template"]["spec"]["backoffLimit"] = 0
    return owners.jobset("js", *parts, **spec)


def start(cluster, jobset):
    """Runs it on just enough nodes."""
    size = sum(part["replicas"] * part["template"]["spec"]["parallelism"] for part in jobset["spec"]["replicatedJobs"])
    cluster.add_nodes(size, cpu=1)
    cluster.create(jobset)
    return cluster.starts(size)


def suspend(cluster):
    cluster.patch(JOBSETS, "js", {"spec": {"suspend": True}})
    cluster.wait_until(lambda: not cluster.pods("js-work"), "the suspended Jobs' pods to go")


def resume(cluster):
    cluster.patch(JOBSETS, "js", {"spec": {"suspend": False}})


def status(cluster, part):
    """The JobSet's status for one replicated job."""
    found = cluster.get(JOBSETS, "js").get("status", {}).get("replicatedJobsStatus", ())
    return next((each for each in found if each["name"] == part), {})


def finish_prep(cluster):
    """Its pods succeed and are deleted, as when their idle nodes are scaled away. Returns those nodes."""
    names, nodes = [name_of(each) for each in cluster.pods("js-prep")], cluster.nodes_of("js-prep")
    for name in names:
        cluster.finish(name)
    cluster.wait_until(lambda: status(cluster, "prep").get("succeeded") == 1)
    for name in names:
        cluster.delete("Pod", name)
    cluster.wait_until(lambda: not cluster.pods("js-prep"))
    return nodes


def labels(pods, key):
    return {each["metadata"]["labels"][JOBSET + key] for each in pods}


class JobSetScenarios(Scenarios):
    def test_first_start(self, cluster, short):
        nodes = cluster.add_nodes(5, cpu=1)
        if short:
            cluster.cordon(nodes[0])
        jobset = cluster.create(training(workers=(2, 2)))
        pods = cluster.starts(5)

        cluster.wait_until(lambda: status(cluster, "work").get("ready") == 2)
        counts = {"ready": 2, "active": 2, "succeeded": 0, "failed": 0, "suspended": 0}
        assert counts.items() <= status(cluster, "work").items()
        # Other tests make pods with `jobset_pods`, so what it gives them must be true.
        for real, made in zip(pods, owners.jobset_pods(jobset), strict=True):
            [owner] = real["metadata"]["ownerReferences"]
            job = cluster.get("Job", owner["name"])
            assert [each["uid"] for each in job["metadata"]["ownerReferences"]] == [jobset["metadata"]["uid"]]
            for field in ("labels", "annotations"):
                assert made["metadata"][field].items() <= real["metadata"][field].items()
                marks = {key: value for key, value in made["metadata"][field].items() if key.startswith(JOBSET)}
                assert marks.items() <= job["metadata"][field].items()

    def test_restart_after_a_pod_fails(self, cluster, short, exit_code):
        start(cluster, training(exit_code, failurePolicy={"maxRestarts": 1}))
        if short:
            cluster.cordon(*cluster.nodes_of("js-prep"))
        cluster.finish(name_of(cluster.pods("js-work")[0]), succeeded=False)
        assert labels(cluster.starts(3), "restart-attempt") == {"1"}
        assert cluster.get(JOBSETS, "js")["status"]["restarts"] == 1

    def test_suspend_and_resume(self, cluster, short, exit_code):
        start(cluster, training(exit_code))
        if short:
            cluster.cordon(cluster.nodes_of("js-work")[0])
        suspend(cluster)
        cluster.wait_until(lambda: not cluster.pods())
        resume(cluster)
        assert labels(cluster.starts(3), "restart-attempt") == {"0"}

    def test_update_to_another_pool_while_suspended(self, cluster, short, exit_code):
        """A JobSet doesn't roll. All it allows is to change where its pods go, and their metadata, while suspended."""
        start(cluster, training(exit_code))
        pool = cluster.add_nodes(3, cpu=1, prefix="new", labels={"pool": "new"})
        if short:
            cluster.cordon(pool[0])
        suspend(cluster)
        cluster.wait_until(lambda: not cluster.pods())
        parts = cluster.get(JOBSETS, "js")["spec"]["replicatedJobs"]
        for part in parts:
            part["template"]["spec"]["template"]["spec"]["nodeSelector"] = {"pool": "new"}
        cluster.patch(JOBSETS, "js", {"spec": {"replicatedJobs": parts}})
        resume(cluster)
        cluster.starts(3)
        assert sorted(cluster.nodes_of("js")) == pool

    def test_a_recreated_jobset_starts_from_nothing(self, cluster, short, exit_code):
        start(cluster, training(exit_code))
        idle = finish_prep(cluster)
        if short:
            cluster.cordon(*idle)
        cluster.delete(JOBSETS, "js")
        again = cluster.create(training(exit_code))
        assert labels(cluster.starts(3), "jobset-uid") == {again["metadata"]["uid"]}

    def test_a_recreated_job_binds_whole_and_its_finished_sibling_still_counts(self, cluster, short, exit_code):
        start(cluster, training(exit_code))
        idle = finish_prep(cluster)
        if short:
            cluster.cordon(*idle, cluster.nodes_of("js-work")[0])
        cluster.delete("Job", "js-work-0")
        assert labels(cluster.starts(2), "restart-attempt") == {"0"}

    def test_a_finished_job_that_is_recreated_starts_from_nothing(self, cluster, short):
        start(cluster, training(prep=2))
        idle = finish_prep(cluster)
        if short:
            cluster.cordon(idle[0])
        cluster.delete("Job", "js-prep-0")
        assert labels(cluster.starts(2), "replicatedjob-name") == {"prep"}

    def test_a_finished_job_counts_after_its_groups_and_the_operator_are_gone(self, bench, cluster, short, exit_code):
        start(cluster, training(exit_code))
        idle = finish_prep(cluster)
        if short:
            cluster.cordon(*idle, cluster.nodes_of("js-work")[0])
        suspend(cluster)
        with bench.outage(killed=True):
            for kind, name in cluster.groups():
                cluster.delete(kind, name)
        resume(cluster)
        assert labels(cluster.starts(2), "replicatedjob-name") == {"work"}


class SlowJobSetScenarios(Scenarios):
    def test_a_finished_job_counts_after_a_suspension_that_outlasts_its_groups(self, cluster):
        start(cluster, training())
        finish_prep(cluster)
        suspend(cluster)
        cluster.wait_until(lambda: not cluster.groups(), "the unused groups to be deleted", timeout=150)
        resume(cluster)
        assert labels(cluster.starts(2), "replicatedjob-name") == {"work"}
