"""Random storage for a cluster, and volumes for its pods."""

from py_scheduler.model.keys import HOSTNAME, ZONE
from tests.support.storage import DRIVER, bound, capacity, claim, csi_driver, csi_node, storage_class, volume

METERED = "metered.example.com"
GCE = "pd.csi.storage.gke.io"
ONE_NODE, MANY_NODES = ["ReadWriteOnce"], ["ReadWriteMany"]


class Storage:
    """`objects` grows as pods are given volumes."""

    def __init__(self, dice, nodes, zones):
        self._dice, self._nodes, self._zones = dice, nodes, zones
        self._shareable = []  # each a namespace, a claim's name, and whether it is bound
        self.ephemeral = {}  # by the name of the pod that must own it
        self.objects = [
            storage_class("local"),
            storage_class("zonal", DRIVER, zones=dice.some(zones)),
            storage_class("metered", METERED),
            storage_class("fresh", DRIVER),
            storage_class("eager", DRIVER, waits=False),
            csi_driver(METERED),
            capacity("nowhere", "metered", 1000, None),
        ]
        for index, labels in enumerate([{ZONE: zone} for zone in zones] + [{HOSTNAME: nodes[0]}]):
            largest = dice.maybe(maximumVolumeSize=(0.3, f"{dice.randint(1, 40)}Gi"))
            self.objects.append(capacity(f"capacity-{index}", "metered", dice.randint(1, 40), labels, **largest))
        for node in nodes:
            limits = dice.maybe(**{DRIVER: (0.8, dice.randint(0, 4)), METERED: (0.5, 1), GCE: (0.5, 1)})
            if dice.chance(0.8):
                self.objects.append(csi_node(node, limits))
                migrated = {"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/gce-pd"}
                self.objects[-1]["metadata"]["annotations"] = migrated
        # Among volumes of one size kube-scheduler picks at random, so all sizes differ.
        for size in dice.sample(range(1, 60), 25):
            self.objects.append(
                volume(
                    f"free-{size}",
                    dice.one("local", "local", "local", "zonal"),
                    size=size,
                    modes=dice.one(ONE_NODE, ONE_NODE + MANY_NODES),
                    labels={"tier": dice.one("fast", "slow")},
                    **dice.maybe(volumeMode=(0.1, "Block")),
                    **self._place(),
                )
            )

    def volumes_for(self, pod, namespace, unbound_claims):
        dice = self._dice
        volumes = []
        for index in range(dice.one(1, 1, 2, 3)):
            name = f"{pod}-v{index}"
            kind = dice.one("disk", "shared", "bound", "bound", *["unbound"] * 3 * unbound_claims)
            shared = [n for ns, n, is_bound in self._shareable if ns == namespace and (is_bound or unbound_claims)]
            used = [each.get("persistentVolumeClaim", {}).get("claimName") for each in volumes]
            if kind == "disk":
                source = self._disk()
            elif kind == "shared" and (shared := [each for each in shared[-4:] if each not in used]):
                source = {"persistentVolumeClaim": {"claimName": dice.choice(shared)}}
            elif kind == "unbound" and dice.chance(0.15):
                made = claim(name, dice.one("local", "zonal"), namespace=namespace, size=dice.randint(1, 30))
                self.objects.append(made)
                if dice.chance(0.85):
                    self.ephemeral.setdefault(pod, []).append(name)
                source = {"ephemeral": {"volumeClaimTemplate": {"spec": made["spec"]}}}
            else:
                self.objects += self._unbound(name, namespace) if kind == "unbound" else self._bound(name, namespace)
                source = {"persistentVolumeClaim": {"claimName": name}}
            volumes.append({"name": f"v{index}", **source})
        return volumes

    def _place(self):
        dice = self._dice
        return dice.one(
            {"on": dice.some(self._nodes)}, {"on": dice.some(self._nodes)}, {"zones": dice.some(self._zones)}, {}
        )

    def _disk(self):
        dice = self._dice
        read_only = {"readOnly": dice.chance(0.5)}
        return dice.one(
            {"gcePersistentDisk": {"pdName": dice.one("a", "b"), **read_only}},
            {"awsElasticBlockStore": {"volumeID": "vol-1", **read_only}},
            {"iscsi": {"targetPortal": "127.0.0.1", "iqn": "iqn.2001-04.com.example:a", "lun": 0, **read_only}},
            {"rbd": {"monitors": dice.some(["m1", "m2", "m3"]), "image": "a", **read_only}},
        )

    def _bound(self, name, namespace):
        dice = self._dice
        key = dice.one(ZONE, "failure-domain.beta.kubernetes.io/zone")
        place = (
            self._place() if dice.chance(0.4) else dice.maybe(labels=(0.6, {key: "__".join(dice.some(self._zones))}))
        )
        modes = dice.one(ONE_NODE, MANY_NODES, MANY_NODES, ["ReadWriteOncePod"])
        self._shareable.append((namespace, name, True))
        both = bound(name, namespace=namespace, modes=modes, **place)
        return both[: dice.one(0, 1)] if dice.chance(0.04) else both

    def _unbound(self, name, namespace):
        dice = self._dice
        of = dice.one(*["local", "zonal", "metered", "fresh"] * 4, "eager", "absent")
        modes = dice.one(ONE_NODE, ONE_NODE, MANY_NODES)
        fields = dice.maybe(
            selector=(0.2, {"matchLabels": {"tier": "fast"}}),
            volumeMode=(0.1, "Block"),
            selected=(0.08, dice.choice(self._nodes)),
        )
        # In the other cases of a shared unbound claim we differ on purpose: see docs/conformance.md.
        if (of, modes) in (("fresh", ONE_NODE), ("local", MANY_NODES)):
            self._shareable.append((namespace, name, False))
        made = [claim(name, of, namespace=namespace, size=dice.randint(1, 30), modes=modes, **fields)]
        if of == "local" and dice.chance(0.2):
            promise = {"namespace": namespace, "name": name}
            made.append(volume(name, size=dice.one(5, 99), modes=modes, claimRef=promise, **self._place()))
        return made
