"""The experiments of Cormode, Maddock and Maple (2021) on Zipf 1.1, and a verdict on each claim.

Set-ups follow the authors' script, `paper_experiments.py` in pure-LDP. docs/reproduction.md says
where they depart from it.
"""
