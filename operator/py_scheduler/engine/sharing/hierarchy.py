"""The tree of queues, and which of them a namespace's work goes in.

Work goes only in leaves. So a parent that selects namespaces gets an implicit leaf, for those that none below it does.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from py_scheduler.engine import work
from py_scheduler.engine.nodes.store import Store
from py_scheduler.engine.sharing.account import Account
from py_scheduler.engine.verdicts.facts import Reason
from py_scheduler.model import keys
from py_scheduler.model.context import Namespace
from py_scheduler.model.fair_queues import DEFAULT, KIND, FairQueue
from py_scheduler.model.meta import Ref
from py_scheduler.model.selectors import NOTHING

MOST_LEVELS = 8
IMPLICIT = FairQueue(uid="", ref=Ref(KIND, "", DEFAULT))


class Choice(NamedTuple):
    account: Account  # in which the work is charged if it runs
    problem: tuple[Reason, str] | None = None  # why it may not start


def outline(queue: FairQueue) -> object:
    """All of a queue that decides where work is charged, and for what."""
    return queue.uid, queue.parent, queue.namespaces, queue.deleted, queue.problem, queue.quotas.keys()


class Hierarchy:
    def __init__(self, queues: Iterable[FairQueue], objects: Store) -> None:
        specs = {DEFAULT: IMPLICIT} | {queue.ref.name: queue for queue in queues}
        work.count(10 * len(specs))
        self.accounts = {name: Account(name, specs[name]) for name in sorted(specs)}
        self.others = Account("", IMPLICIT, broken=("", ""))  # has the pods of other schedulers
        self.others.path = (self.others,)
        self._objects = objects
        self._open: dict[str, list[Account]] = {}  # the leaves that select each namespace
        self._usual: dict[str, Choice] = {}  # for a namespace's work that names no queue
        for account in self.accounts.values():
            self._link(account)
        self._own_leaf = {
            each: self._add_own_leaf(each)
            for each in list(self.accounts.values())
            if each.children and (each.spec.namespaces != NOTHING or each.name == DEFAULT)
        }
        self.tops = [each for each in self.accounts.values() if each.parent is None and not each.broken]
        self.deleting = any(spec.deleted is not None for spec in specs.values())
        # Each leaf is filed under the labels that one of its requirements accepts, or else under None.
        self._leaves: defaultdict[tuple[str, str] | None, list[Account]] = defaultdict(list)
        for account in self.accounts.values():
            first = next((each for each in account.spec.namespaces.requirements if each.operator == "In"), None)
            labels = [(first.key, value) for value in set(first.values)] if first else [None]
            for label in () if account.children else labels:
                self._leaves[label].append(account)

    def choose(self, namespace: str, name: str | None, created: float) -> Choice:
        """A queue that is being deleted keeps the work that was created before that, and takes no more."""
        if name is None and not self.deleting:
            if namespace not in self._usual:
                self._usual[namespace] = self._choose(namespace, None, created)
            return self._usual[namespace]
        return self._choose(namespace, name, created)

    def namespace_changed(self, namespace: str) -> bool:
        """Returns whether other queues select it now."""
        self._usual.pop(namespace, None)
        return namespace in self._open and self._open.pop(namespace) != self._selecting(namespace)

    def _choose(self, namespace: str, name: str | None, created: float) -> Choice:
        usable = [each for each in self._selecting(namespace) if _takes(each, created)]
        usable = usable or [self._own_leaf.get(default := self.accounts[DEFAULT], default)]
        if name is None:
            usable = [each for each in usable if not each.implicit] or usable
            usable = [each for each in usable if each.spec.deleted is not None] or usable
            usable = [each for each in usable if each.name == DEFAULT] or usable
        named = self.accounts.get(name or usable[0].name)
        if named in self._own_leaf and self._own_leaf[named] in usable:
            named = self._own_leaf[named]
        account = named if named is not None and named in usable else usable[0]
        if named is None:
            problem = Reason.MISSING_OBJECT, f"FairQueue {name} doesn't exist."
        elif named.children:
            problem = Reason.INVALID, f"FairQueue {named.name} has queues below it, and work goes only in those."
        elif named is not account:
            why = f"is closed to the namespace {namespace}" if _takes(named, created) else "is being deleted"
            problem = Reason.INVALID, f"FairQueue {name} {why}."
        elif name is None and len(usable) > 1:
            names = ", ".join(each.name for each in usable[:5])
            problem = Reason.INVALID, f"Several FairQueues take this namespace: {names}. Name one in {keys.QUEUE}."
        elif account.broken:
            problem = Reason.INVALID, f"FairQueue {account.name} is invalid: {account.broken[1]}"
        else:
            return Choice(account)
        return Choice(account, problem)

    def _selecting(self, name: str) -> list[Account]:
        if name not in self._open:
            namespace = self._objects.get(Ref("Namespace", "", name), Namespace)
            labels = namespace.labels if namespace else {"kubernetes.io/metadata.name": name}
            leaves = [each for label in (None, *labels.items()) for each in self._leaves.get(label, ())]
            work.count(5 + 2 * len(leaves))
            selecting = [each for each in leaves if each.spec.namespaces.matches(labels)]
            # An implicit leaf gives way to any other that is below its parent.
            taken = {above for each in selecting for above in each.path[1 + each.implicit :]}
            selecting = [each for each in selecting if not (each.implicit and each.parent in taken)]
            self._open[name] = sorted(selecting, key=lambda each: each.name)
        return self._open[name]

    def _add_own_leaf(self, parent: Account) -> Account:
        name, spec = f"{parent.name}/{DEFAULT}", parent.spec
        implied = FairQueue(
            uid="", ref=Ref(KIND, "", name), parent=parent.name, namespaces=spec.namespaces, deleted=spec.deleted
        )
        leaf = self.accounts[name] = Account(name, implied, parent)
        leaf.path = (leaf, *parent.path)
        parent.children.append(leaf)
        return leaf

    def _link(self, account: Account) -> None:
        path = [account]
        while account.broken is None:
            last = path[-1]
            whose = "It" if last is account else f"Its ancestor {last.name}"
            if last.spec.problem:
                account.broken = "Unreadable", f"{whose} can't be read: {last.spec.problem}."
            elif last.spec.parent is None:
                break
            elif (parent := self.accounts.get(last.spec.parent)) is None or parent.spec is IMPLICIT:
                account.broken = "MissingParent", f"{whose} has the parent {last.spec.parent}, which doesn't exist."
            elif parent in path:
                account.broken = "Cycle", f"Its parents form a cycle: {', '.join(each.name for each in path)}."
            elif len(path) == MOST_LEVELS:
                account.broken = "TooDeep", f"It is more than {MOST_LEVELS} levels down."
            else:
                path.append(parent)
        account.path = (account,) if account.broken else tuple(path)
        if len(account.path) > 1:
            account.parent = path[1]
            path[1].children.append(account)


def _takes(account: Account, created: float) -> bool:
    return account.spec.deleted is None or created <= account.spec.deleted
