"""Limits on input, each checked before the memory that it guards is allocated."""

MIN_EPSILON = 0.01
MAX_EPSILON = 20.0

MAX_DOMAIN = 2**24
MAX_TALLY_CELLS = 2**25
# The most that one report adds to a cell: on a small domain, Walsh hashing's terms can all meet.
MAX_STEP = 2**16
MAX_VALUE_BYTES = 2**16
MAX_PAYLOAD_BYTES = 2**21
MAX_SPEC_BYTES = 2**30
MAX_TOP = 10_000
MAX_RESULT_ROWS = 2**25

MAX_USERS_PER_RUN = 2_000_000_000
MAX_USERS_PER_TABLE = 10**15
# Where nothing may be refused, a row's count is cut here, so that sums of counts fit in 64 bits.
MAX_UNATTENDED_COUNT = 10**9

MAX_AVRO_HEADER_BYTES = 2**20
MAX_BLOCK_BYTES = 2**26

MIN_DELTA = 1e-12
MAX_DELTA = 0.5
MAX_DEPTH = 128
MAX_NAME_CHARACTERS = 1024
MAX_CONTRIBUTIONS = 1000

MAX_SKETCH_CELLS = 2**21
MAX_SHARES_PER_ROUND = 2**24
MAX_ROUNDS = 1000
MAX_REPLAYED_CELLS = 2**25
MAX_PLAYED_SHARES = 2_000_000
