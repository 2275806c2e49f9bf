"""Gathers the rows of a table into one set of values for each user."""

import pyarrow as pa
import pyarrow.compute as pc


def sets_by_user(rows: pa.Table) -> pa.Table:
    """From rows of "time", "user" and "value", one row for each time and user, in that order.

    Its "value" lists the user's distinct values. An empty cell adds none, so a set may be empty.
    """
    values = pc.if_else(pc.equal(rows["value"], ""), None, rows["value"])
    present = pa.table({"time": rows["time"], "user": rows["user"], "value": values})
    sets = present.group_by(["time", "user"]).aggregate([("value", "distinct")])
    sets = sets.rename_columns({"value_distinct": "value"})
    return sets.sort_by([("time", "ascending"), ("user", "ascending")])
