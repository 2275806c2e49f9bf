"""The output folder of `federate` and of `secure-sum collect`."""

import os
from itertools import product, starmap
from typing import Any

import numpy as np

from beam_ldp.beam.io.file_systems import Draft
from beam_ldp.core.arrays import Ints
from beam_ldp.federated.result import FederatedEstimates
from beam_ldp.federated.round_sum import dump_sums
from beam_ldp.results.folder import write_folder
from beam_ldp.results.result import Section
from beam_ldp.storage.files import RELEASE_FILE
from beam_ldp.tables.files import local_files

from ...report.page import render
from ..inputs import listing
from ..inputs.rounds import Rounds
from ..inputs.source import table_files
from ..local.spec import read_candidates

_OWN_CANDIDATES = (
    "The candidates were read from the private table, so the list of values is not protected, "
    "only their counts. Use a public list for a real release."
)


def read_public_list(
    pattern: str, column: str | None, encoding: str, private: str | None = None
) -> tuple[list[str], list[str]]:
    """The candidates, and any warning about where they came from."""
    listed = read_candidates(listing(pattern, column, encoding, borrowed=private is not None)) or []
    return listed, [_OWN_CANDIDATES] if private and share_a_file(pattern, private) else []


def share_a_file(one: str, other: str) -> bool:
    if "://" in one + other:
        return not {it.path for it in table_files(one)}.isdisjoint(
            it.path for it in table_files(other)
        )
    return any(starmap(os.path.samefile, product(local_files(one), local_files(other))))


def publish_replay(draft: Draft, result: FederatedEstimates, clients: Rounds, **facts: Any) -> str:
    draft.write(
        {RELEASE_FILE: dump_sums(result.sums), "federated-spec.json": result.spec.to_json()}
    )
    truth = _truth(clients, result) if result.simulated else None
    return publish_result(draft, result, truth, round_labels=clients.labels, **facts)


def publish_result(
    draft: Draft, result: FederatedEstimates, truth: Ints | None = None, **more: Any
) -> str:
    known = {} if truth is None else {"truth": truth}
    summary = write_folder(
        draft.create,
        [Section(result, truth=truth)],
        summary=_scores(result, truth) | more,
        page=render,
    )
    return f"{result.format_table(10, **known)}\n{_verdict(summary)}\n\n{result.privacy_statement}"


def _truth(clients: Rounds, result: FederatedEstimates) -> Ints:
    totals = np.zeros(len(clients.values), np.int64)
    np.add.at(totals, clients.codes, clients.held)
    by_value = dict(zip(clients.values, totals.tolist(), strict=True))
    return np.array([by_value.get(value, 0) for value in result.value], np.int64)


def _scores(result: FederatedEstimates, truth: Ints | None) -> dict[str, float]:
    if truth is None:
        return {}
    errors = np.abs(result.estimate - truth)
    return {
        "rmse": float(np.sqrt(np.mean(errors**2))),
        "max_error": float(errors.max()),
        "zero_guess_rmse": float(np.sqrt(np.mean(truth.astype(float) ** 2))),
        "coverage": float(np.mean((result.low <= truth) & (truth <= result.high))),
    }


def _verdict(summary: dict[str, Any]) -> str:
    upload = f"A client's shares take {summary['bytes_per_client']:,} bytes a round."
    if "rmse" not in summary:
        return f"Root mean squared error {summary['std_error']:,.1f}, measured on decoys. {upload}"
    return (
        f"Root mean squared error {summary['rmse']:,.1f} (always guessing zero: "
        f"{summary['zero_guess_rmse']:,.1f}); largest {summary['max_error']:,.0f}. "
        f"{summary['coverage']:.1%} of intervals hold the truth. {upload}"
    )
