"""Asks the planner which tables a statement would read to their end, however large they were."""

import re

from django.apps import apps
from django.db import connection, transaction

SMALL_TABLES = r"auth_|django_|otp_|core_(client|endpoint|jobrun)|payments_(providerpause|riskrule)|ledger_unrolled"
PARTIAL_INDEXES = {index.name for model in apps.get_models() for index in model._meta.indexes if index.condition}


def read_whole(sql):
    # Tables this small are cheap to sort, so the planner is asked again with sorting ruled out.
    large = [table for table in planned_reads(sql, "seqscan") if not re.match(SMALL_TABLES, table)]
    return [table for table in large if table in planned_reads(sql, "seqscan", "sort")]


def planned_reads(sql, *last_resorts):
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL jit = off;" + "".join(f"SET LOCAL enable_{step} = off;" for step in last_resorts))
        cursor.execute(f"EXPLAIN (FORMAT JSON) {sql}")
        return list(whole_reads(cursor.fetchone()[0][0]["Plan"]))


def whole_reads(node, streamed=False):
    """The tables that a plan reads to their end: with no index condition, and no limit that stops the scan."""
    streamed = node["Node Type"] == "Limit" or (streamed and node["Node Type"] not in ("Sort", "Aggregate", "Hash"))
    is_narrowed = "Index Cond" in node or "Recheck Cond" in node or node.get("Index Name") in PARTIAL_INDEXES
    if (
        "Scan" in node["Node Type"]
        and "Relation Name" in node
        and (node["Node Type"] == "Seq Scan" or not (is_narrowed or streamed))
    ):
        yield node["Relation Name"]
    for child in node.get("Plans", []):
        yield from whole_reads(child, streamed)
