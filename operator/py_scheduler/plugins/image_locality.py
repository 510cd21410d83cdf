"""Favours nodes that have a pod's images. An image counts less the fewer nodes have it, or all pods would go there."""

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Ints
from py_scheduler.engine.nodes.plugin import MAX_SCORE, Score, Scoring, ShapePlugin
from py_scheduler.engine.nodes.streak import Streak
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.pods import Pod

MEBIBYTE = 2**20
LEAST_SCORED_BYTES = 23 * MEBIBYTE
MOST_SCORED_BYTES_PER_IMAGE = 1000 * MEBIBYTE


class ImageLocality(ShapePlugin, Score):
    def generic(self, pod: Pod) -> bool:
        return True

    def score(self, pod: Pod, nodes: Nodes) -> Ints | None:
        images, layout = pod.shape.images, nodes.layout
        work.spend(len(images))
        pulled = list(filter(None, map(nodes.cluster.images.of, map(_tagged, images))))
        if not pulled:
            return None

        def build() -> Ints | None:
            present = np.zeros(len(layout), np.int64)
            for copies in pulled:
                work.spend(3 * nodes.pass_ticks)
                sizes = copies.sizes.column(layout)
                present += (sizes * (len(copies.sizes.by_node) / len(layout))).astype(np.int64)
            if not present.any():
                return None
            most = MOST_SCORED_BYTES_PER_IMAGE * len(images)
            scores: Ints = (
                MAX_SCORE
                * (np.clip(present, LEAST_SCORED_BYTES, most) - LEAST_SCORED_BYTES)
                // (most - LEAST_SCORED_BYTES)
            )
            return scores

        scores = layout.memo(("images", len(images), *[copies.version for copies in pulled]), build)
        return None if scores is None else nodes.pick(scores)

    def follow_score(self, sample: Pod, streak: Streak) -> Scoring | None:
        scores = self.score(sample, streak.nodes)
        return None if scores is None else lambda _, nodes: nodes.pick(scores)


def _tagged(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"
