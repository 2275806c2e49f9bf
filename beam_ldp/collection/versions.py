"""One result for a metric, from the tallies of its versions, scaled to all devices."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..core.domain import NO_VALUE
from ..counting.estimates import Debiased, Estimates, normal_interval
from ..counting.tally import Tally
from ..numbers.measures import Measures

# A drawn share's variance allows for this many more devices with the value and without it, as
# Agresti and Coull (1998) do. Otherwise a value that no drawn device holds would look certain.
_PHANTOMS = 2


class Stratum(NamedTuple):
    """The reports under one version of a metric, and how many devices they stand for."""

    tally: Tally
    devices: float


def combined(
    strata: Sequence[Stratum], confidence: float, top: int, candidates: list[str] | None
) -> Any:
    """The last stratum is that of the version in use, which gives the result its form."""
    newest = strata[-1].tally
    strata = [it for it in strata if it.tally.n or it.tally is newest]
    if newest.spec.finds_strings:  # type: ignore[attr-defined]
        results = _searched([it.tally for it in strata], confidence, top)
    else:
        results = [it.tally.estimate(confidence, candidates=candidates) for it in strata]
    tally = newest
    if len(strata) > 1:  # The versions' cells cannot be added, so this only counts their reports.
        tally = Tally(newest.spec)
        tally.counts["accepted"], tally.simulated = sum(it.n for it in results), newest.simulated
    devices = [it.devices for it in strata]
    if isinstance(results[-1], Measures):
        whole: Estimates = results[-1].across(results, devices)
    else:
        biases = dict.fromkeys(result.bias for result in results if result.n and result.bias)
        whole = replace(_scaled_counts(results, devices), bias=" ".join(biases) or None)
    return replace(whole, tally=tally, devices=round(sum(devices)))


def _searched(tallies: list[Tally], confidence: float, top: int) -> list[Any]:
    """A string that was found under one version is counted under all of them."""
    found = [tally.discover(top, confidence=confidence) for tally in tallies]
    if len(found) == 1:
        return found
    strings = [text for result in found for text in result.value]
    return [
        replace(tally.estimate(confidence, candidates=strings), searched=True, bias=result.bias)
        for tally, result in zip(tallies, found, strict=True)
    ]


def _scaled_counts(results: list[Estimates], devices: list[float]) -> Estimates:
    """Adds the versions' counts by value. The variance also counts which devices were drawn.

    Of N devices, n were drawn, and a share s of those hold a value. That adds
    N**2 (1 - n/N) s (1 - s) / n. With several versions each one's N is an estimate too, which
    matters as far as its share is from that of all devices.
    """
    value, places = _all_values(results)
    shares, noise = np.zeros((2, len(results), len(value)))
    is_listed, is_cut = np.zeros((2, len(results), len(value)), bool)
    reports = np.array([[max(result.n, 1)] for result in results])
    for row, (result, own) in enumerate(zip(results, places, strict=True)):
        shares[row, own], noise[row, own] = np.array([result.raw, result.std_error]) / reports[row]
        is_listed[row, own] = True
        is_cut[row, own] = False if result.truncated is None else result.truncated
    sizes = np.array(devices)[:, None]
    estimate = (sizes * shares).sum(axis=0)
    likely = (shares.clip(0, 1) * reports + _PHANTOMS) / (reports + 2 * _PHANTOMS)
    spread = is_listed * likely * (1 - likely) + (shares - estimate / max(sizes.sum(), 1)) ** 2
    drawing = sizes * (sizes / reports - 1).clip(0) * spread
    variance = ((sizes * noise) ** 2 + drawing).sum(axis=0)
    newest, std_error = results[-1], np.sqrt(variance)
    low, high = normal_interval(estimate, std_error, newest.confidence)
    return replace(
        newest,
        value=value,
        estimate=estimate,
        std_error=std_error,
        low=low,
        high=high,
        debiased=Debiased(estimate, variance, 0.0),
        truncated=None if newest.truncated is None else np.asarray(is_cut.any(axis=0)),
        partial=np.asarray(~is_listed[sizes[:, 0] > 0].all(axis=0)),
    )


def _all_values(results: list[Estimates]) -> tuple[Any, list[Any]]:
    """The newest version's values and then any others, and where each version's own stand."""
    if len(results) == 1:
        return results[0].value, [slice(None)]
    texts = [list(map(str, result.value.tolist())) for result in results]
    listed = dict.fromkeys(text for own in reversed(texts) for text in own if text != NO_VALUE)
    place = {text: number for number, text in enumerate([*listed, NO_VALUE])}
    return np.array(list(place), object), [[place[text] for text in own] for own in texts]
