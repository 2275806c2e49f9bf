"""RAPPOR specs for tests."""

import beam_ldp as ldp

GOOGLE = ldp.Rappor(bits=16, hashes=2, cohorts=4, f=0.5, p=0.5, q=0.75, hashing="md5")
