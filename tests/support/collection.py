"""Small collections, and messages from many devices under them."""

import numpy as np

import beam_ldp as ldp
from beam_ldp.core.entropy import Entropy
from beam_ldp.counting import wire

DAY = 86_400
BUDGET = 'epsilon = 4\nperiod = "1d"\n'
BROWSER = '[metrics.browser]\ndomain = ["Chrome", "Firefox"]\n'
LATENCY = '[metrics.latency]\nmechanism = "mean"\nlow = 0\nhigh = 1000\nweight = 3\n'


def make(folder, text=BUDGET + BROWSER + LATENCY, previous=None):
    (folder / "metrics.toml").write_text(text, "utf-8")
    return ldp.load_metrics(folder / "metrics.toml", previous=previous)


def messages(collection, columns, seed):
    """One from each device. Device i holds columns[metric][i]."""
    entropy, sent = Entropy(seed), []
    drawn = collection.draw_members(len(next(iter(columns.values()))), entropy)
    for number in np.unique(drawn):
        spec = collection.members[number]
        values = [columns[spec.metric][device] for device in np.flatnonzero(drawn == number)]
        reports = spec.report_items(spec.to_items(values), entropy)
        sent += wire.as_messages(spec, wire.encode_records(spec, reports, entropy))
    return sent
