"""Questions that take a plan to answer. Each runs in a process of its own, so that the page stays quick."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from subprocess import PIPE
from typing import Generic, TypeVar

import msgspec

T = TypeVar("T")

LONGEST_SECONDS = 180
MOST_KEPT = 32
MOST_OPEN = 4
# An answer is renewed after a change of the cluster, but only once it is this old and this many times its cost.
LEAST_AGE_SECONDS, REST_FACTOR = 5.0, 10


@dataclass
class Question(Generic[T]):
    text: str = ""  # what was pasted
    answer: T | None = None
    error: str = ""
    task: asyncio.Task[None] | None = None  # while it is being worked on
    revision: int = -1  # of the cluster when it was asked
    renew_at: float = 0.0


class Questions(Generic[T]):
    """It works on one at a time."""

    def __init__(self, command: Sequence[str], answer: type[T]) -> None:
        self._command = command
        self._answer = answer
        self._turn = asyncio.Lock()
        self.kept: OrderedDict[Hashable, Question[T]] = OrderedDict()

    @property
    def full(self) -> bool:
        return sum(each.task is not None for each in self.kept.values()) >= MOST_OPEN

    def ask(self, key: Hashable, arguments: Sequence[str], revision: int, text: str = "") -> Question[T]:
        """Returns at once, with the former answer if there is one."""
        question = self.kept.setdefault(key, Question(text))
        self.kept.move_to_end(key)
        if not (question.task or self.full) and question.revision != revision and time.monotonic() >= question.renew_at:
            question.revision, question.task = revision, asyncio.create_task(self._work(question, arguments))
        if len(self.kept) > MOST_KEPT and (task := self.kept.popitem(last=False)[1].task):
            task.cancel()
        return question

    async def close(self) -> None:
        tasks = [each.task for each in self.kept.values() if each.task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _work(self, question: Question[T], arguments: Sequence[str]) -> None:
        async with self._turn:
            began = time.monotonic()
            try:
                async with asyncio.timeout(LONGEST_SECONDS):
                    question.answer, question.error = await self._run(arguments, question.text)
            except TimeoutError:
                question.answer, question.error = None, f"It was stopped after {LONGEST_SECONDS} s."
            finally:
                ended, question.task = time.monotonic(), None
                question.renew_at = ended + max(LEAST_AGE_SECONDS, REST_FACTOR * (ended - began))

    async def _run(self, arguments: Sequence[str], text: str) -> tuple[T | None, str]:
        process = await asyncio.create_subprocess_exec(*self._command, *arguments, stdin=PIPE, stdout=PIPE, stderr=PIPE)
        try:
            output, errors = await process.communicate(text.encode(errors="replace"))
        finally:
            with suppress(ProcessLookupError):
                process.kill()
        if process.returncode == 0:
            return msgspec.json.decode(output, type=self._answer), ""
        last = (errors.decode(errors="replace").strip() or "It ended without an answer.").splitlines()[-1]
        return None, last.removeprefix("error: ").replace("<stdin>:", "Line ")
