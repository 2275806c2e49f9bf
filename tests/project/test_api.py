"""The exported names are a promise: add to this list, and never take away."""

import pickle
import subprocess
import sys

import beam_ldp as ldp
from tests.support.specs import make

EXPORTED = """
    BinaryLocalHashing Client DecodeReports DirectEncoding EstimateFrequencies Estimates
    FastLocalHashing HadamardMechanism HadamardResponse InputError Mechanism OptimisedLocalHashing
    OptimisedUnaryEncoding Randomise ReadReports ReadTable
    Reports SubsetSelection SymmetricUnaryEncoding
    Tally TallyFn WalshLocalHashing Windows WriteEstimates WriteReports choose f1 k_mse load_spec
    mse ncr postprocess precision recall
    AppleCMS AppleHCMS BloomFilter CountMin CountSketch FindHeavyHitters PrefixExtending Rappor
    Bulletin EvolvingClient EvolvingSpec TrackStatistic
    HeavyNodes HierarchicalHeavyHitters Hierarchy HierarchyQuery Ledger
    SequenceFragmentPuzzle TreeHistogram
    Aggregator FederatedClient FederatedSpec SumRounds
    compare
    Blend HeadList HeadListQuery PublishHeadList SplitUsers l1 ndcg ndcg_of_ndcgs
    Rejection ToRows
    audit plan load_metrics
    CrossTab Distribution Mean ValueSet
"""


def test_the_exported_names():
    assert sorted(ldp.__all__) == sorted(EXPORTED.split())
    assert all(getattr(ldp, name).__doc__ for name in ldp.__all__)


def test_every_public_object_pickles():
    from apache_beam.internal import pickler

    spec = make("flh", domain=["a", "b"])
    reports = spec.randomise(["a"] * 50)
    tally = spec.aggregate(reports)
    for thing in (spec, ldp.Client(spec), tally):
        assert pickle.loads(pickle.dumps(thing)) == thing
    for thing in (
        reports,
        tally.estimate(),
        ldp.postprocess(tally.estimate(), "norm"),
        ldp.InputError("why"),
    ):
        assert repr(pickle.loads(pickle.dumps(thing))) == repr(thing)
    assert spec.aggregate(pickle.loads(pickle.dumps(reports))) == tally
    for transform in (
        ldp.TallyFn(spec),
        ldp.Randomise(spec),
        ldp.DecodeReports(spec),
        ldp.ReadReports("day/*", spec),
        ldp.EstimateFrequencies(spec),
        ldp.FindHeavyHitters(ldp.PrefixExtending(epsilon=1)),
        ldp.WriteReports("day", spec),
        ldp.WriteEstimates("out"),
    ):
        assert type(pickler.loads(pickler.dumps(transform))) is type(transform)


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "beam_ldp_pipelines", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "simulate" in run.stdout
    assert "numpy" not in run.stderr
