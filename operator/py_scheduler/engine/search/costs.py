"""What each kind of work costs in steps, the unit of a `StepBudget`.

One step is about the work of filtering a small cluster for one pod. The rates below are estimates, which need only
keep the time of a step roughly the same wherever it is spent. Changing one changes where a search gives up, and so can
change decisions. A small number that stands in a call to `spend` is a fixed cost, or a count of passes over the data.
"""

from py_scheduler.engine.nodes.view import Nodes

TICKS_PER_STEP = 40  # see `engine/work.py`

# Filtering: the nodes that one step covers, and how many nodes of the whole cluster cost as much as one in view.
FILTERED_NODES_PER_STEP = 2000
CLUSTER_NODES_PER_FILTERED_NODE = 4

# Work that costs a multiple or a part of one filtering.
FILTERINGS_PER_PLACEMENT = 4  # filtering, scoring and placing one pod
TRAITS_PER_FILTERING = 2  # sets of peers whose `traits` are read
CHILD_BOUNDS_PER_FILTERING = 4  # children whose capacity bounds are added up
SUPPLY_BOUNDS_PER_FILTERING = 16  # sets of peers that an allocator bounds
SURPLUS_PODS_PER_FILTERING = 50  # pending pods that are sorted into peers again, in each round of surplus

# Array entries that NumPy gets through in one step.
ENTRIES_PER_STEP = 6000
TRADE_ENTRIES_PER_STEP = 2 * ENTRIES_PER_STEP  # in the 32-bit arrays that weigh trades between bins
SUMMED_ENTRIES_PER_STEP = 4 * ENTRIES_PER_STEP  # in a product of a vector and a matrix
PRODUCT_ENTRIES_PER_STEP = 50 * ENTRIES_PER_STEP  # in a product of two matrices

# Items that a loop in Python gets through in one step.
POD_SETS_PER_STEP = 4  # set up for a packing
HELPER_CHECKS_PER_STEP = 8  # pairs of peers, asked whether one helps the other
LEAVES_PER_STEP = 8  # tested for lying within a scope
CHILDREN_PER_STEP = 16  # sorted, or turned into tasks
SELECTED_PODS_PER_STEP = 16  # weighed for a selection
SCANNED_PODS_PER_STEP = 50  # gone through to list the other pods of a problem
BALANCED_PODS_PER_STEP = 64  # listed for a balance
MOVES_PER_STEP = 100  # sorted, to recognise a state that was seen before
DOMAINS_PER_STEP = 200  # nodes or groups whose domain is looked up
CONFLICT_CHECKS_PER_STEP = 200  # pairs of pod sets, asked whether they may share a domain
FINGERPRINT_ENTRIES_PER_STEP = 1000  # entries of the columns by which domains are compared

# A row of the nodes that a group or a pod set may use costs a few parts of a step, and one more for each so many nodes.
ROW_PARTS_PER_STEP = 16
NODES_PER_ROW_PART = 500


def filter_steps(nodes: Nodes) -> int:
    """What it costs to filter these nodes for one pod."""
    return 1 + (len(nodes) + len(nodes.layout) // CLUSTER_NODES_PER_FILTERED_NODE) // FILTERED_NODES_PER_STEP
