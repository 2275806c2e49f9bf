"""Group commit: requests wait together for one durable write, and only then are answered."""

import asyncio
from collections.abc import Mapping
from itertools import zip_longest
from typing import NamedTuple, Protocol

import numpy as np

from beam_ldp.core.arrays import Rows
from beam_ldp.core.entropy import Entropy
from beam_ldp.core.errors import InputError

from ..console import note
from .intake import Intake

_MOST_WAITING_BYTES = 2**26


class Lane(NamedTuple):
    """The messages of one spec under one key. No block mixes two lanes."""

    start: bytes
    key: str | None


class Sink(Protocol):
    """Both methods raise `InputError` or `OSError` if they fail."""

    gathering_seconds: float

    def store(self, blocks: Mapping[Lane, Rows]) -> None:
        """Returns once all of these messages are durable."""

    def check(self) -> None:
        """Finds out whether storing would work now."""


def shuffled(messages: Rows) -> Rows:
    return messages.take(Entropy().uniform(np.uint64, len(messages)).argsort())


class _Waiting(NamedTuple):
    bodies: list[bytes]
    answers: list[asyncio.Future[int | None]]


class Committer:
    """One commit runs at a time, in a thread, while the next one gathers."""

    def __init__(self, intake: Intake, sink: Sink) -> None:
        self._intake, self._sink = intake, sink
        self._waiting: dict[Lane, _Waiting] = {}
        self._waiting_bytes = 0
        self._task: asyncio.Task[None] | None = None
        self._is_failing = False

    async def submit(self, lane: Lane, body: bytes) -> int | None:
        """How many of the body's messages are now durable, or None if it must be sent again."""
        if self._waiting_bytes > _MOST_WAITING_BYTES:
            return None
        if (waiting := self._waiting.get(lane)) is None:
            waiting = self._waiting[lane] = _Waiting([], [])
        answer: asyncio.Future[int | None] = asyncio.Future()
        waiting.bodies.append(body)
        waiting.answers.append(answer)
        self._waiting_bytes += len(body)
        self._task = self._task or asyncio.create_task(self._run())
        return await answer

    def is_healthy(self) -> bool:
        """A load balancer sends no reports to a failing collector, so this tries the sink."""
        if self._is_failing:
            try:
                self._sink.check()
            except (InputError, OSError):
                return False
        return True

    async def _run(self) -> None:
        while self._waiting:
            await asyncio.sleep(self._sink.gathering_seconds)
            batch, self._waiting, self._waiting_bytes = self._waiting, {}, 0
            answers = [answer for waiting in batch.values() for answer in waiting.answers]
            counts = await asyncio.to_thread(self._commit, batch)
            for answer, count in zip_longest(answers, counts):
                if not answer.cancelled():
                    answer.set_result(count)
        self._task = None

    def _commit(self, batch: Mapping[Lane, _Waiting]) -> list[int]:
        """How many of each body's messages were stored. It is empty after a failure."""
        try:
            blocks, counts = self._sifted(batch)
            if blocks:
                self._sink.store(blocks)
        except Exception as error:  # Whatever went wrong, every request must get its answer.
            if not self._is_failing:
                note(f"reports get 503 until they can be stored. {error}")
            self._is_failing = True
            return []
        if blocks and self._is_failing:
            note("reports are being stored again.")
            self._is_failing = False
        return counts

    def _sifted(self, batch: Mapping[Lane, _Waiting]) -> tuple[dict[Lane, Rows], list[int]]:
        blocks, counts = {}, []
        for lane, (bodies, _) in batch.items():
            messages, is_good = self._intake.sift(lane.start, b"".join(bodies))
            firsts = np.cumsum([0, *map(len, bodies[:-1])]) // messages.itemsize
            counts += np.add.reduceat(is_good, firsts, dtype=np.int64).tolist()
            if len(messages):
                blocks[lane] = messages
        return blocks, counts
