"""An answer sums exactly the shares that it names, once each, or draws nothing."""

import shutil
import tempfile
from collections import Counter
from pathlib import Path

import apache_beam as beam
import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import beam_ldp as ldp
from beam_ldp.federated import id_lists
from beam_ldp.federated.round_sum import load_sum
from tests.support.federation import Deployment, plain_sum, run_receive, without_noise
from tests.support.files import read_rows

VALUES = list("abcdefghijklmn")


def built(site, role="leader"):
    pipeline = beam.Pipeline("FnApiRunner", argv=[])
    _ = pipeline | site.parties[role].answer(site.lists, seed=3)
    return pipeline


def test_repeats_that_are_received_after_an_answer_is_built_do_not_count(tmp_path):
    site = Deployment(tmp_path)
    leader, helper = site.messages(VALUES)
    site.receive(leader, helper)
    waiting = [built(site, role) for role in site.parties]
    site.receive(leader + leader[:1] * 2000, helper + helper[:1] * 2000)
    for pipeline in waiting:
        pipeline.run().wait_until_finish()
    answers = [load_sum(party.home.answer_path(1)) for party in site.parties.values()]
    assert np.array_equal(without_noise(site.spec, answers, 3), plain_sum(site.spec, VALUES, 1))
    assert [answer.clients for answer in answers] == [len(VALUES)] * 2


# Whether a device has yet to arrive, and which come again. Few choices, so that id lists recur.
ARRIVALS = {
    "missing": st.sampled_from([0, 0, 0, 1]),
    "repeated": st.sampled_from([(0,), (), (1, 1), (0, 2)]),
}


class Leader(RuleBasedStateMachine):
    """Receives, builds answers and runs them, in any order, while share files are replaced."""

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.site = Deployment(self.folder)
        self.party, self.home = self.site.parties["leader"], self.site.parties["leader"].home
        self.messages, to_helper = self.site.messages(VALUES)
        helper = self.site.parties["helper"]
        helper.store(to_helper[:-1], self.folder / "helper.avro")
        run_receive(helper.home, self.folder / "helper.avro", 1, self.site.lists[1])
        self.waiting, self.stored, self.files, self.replaced = [], None, [], set()

    def teardown(self):
        try:
            while self.waiting:  # Building is slow, so no pipeline goes untried.
                self.run(0)
                self.the_first_run_that_succeeds_decides()
        finally:
            shutil.rmtree(self.folder)

    @initialize(**ARRIVALS)
    def start(self, missing, repeated):
        self.receive(missing, repeated)
        self.build()

    @rule(**ARRIVALS)
    def receive(self, missing, repeated):
        arrived = self.messages[missing:]
        self.files.append(self.folder / f"{len(self.files)}.avro")
        self.party.store(arrived + [arrived[device] for device in repeated], self.files[-1])
        run_receive(self.home, self.files[-1], 1, self.site.lists[0])
        self.batch = arrived[:-1]

    @precondition(lambda self: self.files[-1] not in self.replaced)
    @rule()
    def replace_the_last_file(self):
        self.party.store(self.messages[3:4] * 20, self.files[-1])
        self.replaced.add(self.files[-1])

    @precondition(lambda self: len(self.waiting) < 2)
    @rule()
    def build(self):
        self.waiting.append((built(self.site), self.batch, self.files[-1]))

    @precondition(lambda self: self.waiting)
    @rule(turn=st.integers(0, 1))
    def run(self, turn):
        pipeline, batch, file = self.waiting.pop(turn % len(self.waiting))
        try:
            pipeline.run().wait_until_finish()
        except ldp.InputError:
            assert file in self.replaced
            return
        if self.stored is None:
            self.stored = self.home.answer_path(1).read_bytes()
            self.check(load_sum(self.home.answer_path(1)), batch)

    def check(self, answer, batch):
        opener = self.home._opener(1)
        assert all(opener.add(memoryview(message)[10:]) for message in batch)
        ids = np.sort(np.array([message[18:34] for message in batch], "S16"))
        assert (answer.clients, answer.batch) == (len(batch), id_lists.digest(ids))
        assert np.array_equal(without_noise(self.site.spec, [answer], 3), opener.total().view("i4"))

    @invariant()
    def the_first_run_that_succeeds_decides(self):
        path = self.home.answer_path(1)
        assert (path.read_bytes() if path.exists() else None) == self.stored
        if self.stored:
            listed = read_rows(self.home.rejected_path(1))
            assert Counter(row["reason"] for row in listed) == load_sum(path).left_out


def test_any_order_of_receiving_building_and_running_sums_the_named_shares():
    limits = settings(max_examples=10, stateful_step_count=5, derandomize=True, deadline=None)
    run_state_machine_as_test(Leader, settings=limits)
