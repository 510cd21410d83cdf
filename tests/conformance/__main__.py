"""Compares our plugins with the real kube-scheduler's on seeded random clusters."""

import argparse
import sys

from tests.conformance import compare_claims
from tests.conformance.compare import FILTERS, Tally, compare, control_plane
from tests.conformance.generate import SCORES, STRATEGIES


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the first cluster")
    parser.add_argument("--clusters", type=int, default=40)
    parser.add_argument("--pods", type=int, default=80, help="for each cluster")
    parser.add_argument("--claim-clusters", type=int, default=20, help="of 40 pods, with the gates and again without")
    parser.add_argument("--only-claims", action="store_true")
    options = parser.parse_args()
    failures = [] if options.only_claims else plugins(options)
    failures += claims(options, gates=False) + claims(options, gates=True)
    for failure in failures:
        print(f"FAILED {failure}")
    return bool(failures)


def claims(options, gates):
    tally = compare_claims.ClaimTally()
    with compare_claims.control_plane(gates) as sandbox:
        for seed in range(options.seed, options.seed + options.claim_clusters):
            compare_claims.compare(sandbox, seed, 40, gates, tally)
        verdicts = compare_claims.wrong_verdicts(sandbox)
    print(f"\nClaims, with{'' if gates else 'out'} the gates. The cases in which some nodes fit and some don't:")
    for feature, count in sorted(tally.told_apart.items()):
        print(f"{feature:34}{count:8}")
    print(
        f"The same feasible nodes in {tally.cases - len(tally.wrong)} of {tally.cases} cases; {tally.placed} had any."
    )
    return tally.wrong + verdicts


def plugins(options):
    tally = Tally()
    with control_plane() as sandbox:
        for seed in range(options.seed, options.seed + options.clusters):
            compare(sandbox, seed, options.pods, tally)
            wrong = len(tally.wrong_sets) + len(tally.wrong_scores)
            print(f"seed {seed}: {tally.cases} cases so far, {wrong} disagreements", file=sys.stderr)
    print(f"{'filter':34}{'refused':>8}{'alone':>8}")
    for name in FILTERS:
        print(f"{name:34}{tally.refused[name]:8}{tally.alone[name]:8}")
    print(f"\n{'score':34}{'varied':>8}{'decided':>8}")
    for name in (*SCORES, *STRATEGIES):
        print(f"{name:34}{tally.scored[name]:8}{tally.decided[name]:8}")
    print(f"\nThe same feasible nodes in {tally.cases - len(tally.wrong_sets)} of {tally.cases} cases.")
    print(f"kube-scheduler's node is among our best in {tally.among_best} of the {tally.placed} that have one.")
    print(f"A single best node in {tally.single_best}, of which {tally.one_feasible} had no other feasible node.")
    print(f"{len(tally.wrong_scores)} differences in a plugin's scores.")
    return tally.failures()


if __name__ == "__main__":
    sys.exit(main())
