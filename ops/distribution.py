"""Spreads the database over a Citus cluster, by subledger."""

from typing import Any

from django.apps import apps
from django.db import connection, transaction

from core.db import citus

SHARDS = 32
# The tables of the apps below are sharded, unless they are named here.
OUR_APPS = ("console", "core", "ledger", "payments", "reconciliation", "schedules", "wallets")
# Sharded tables join these, so each node holds a copy.
COPIED = ("core_endpoint", "payments_merchant", "payments_riskrule", "reconciliation_match")
ON_COORDINATOR = (
    # Settings and totals, which do not grow with the money.
    *("core_apikey", "core_client", "core_eventfeed", "core_jobrun", "core_failedjobitem", "payments_providerpause"),
    *("ledger_accountcode", "ledger_journalbatch", "ledger_period", "ledger_rollup"),
    *("console_accessloss", "console_staffaction", "schedules_monthend", "wallets_itemprice", "wallets_pack"),
    # A provider's reports are one subledger, and are matched in temporary tables, which no worker can see.
    *("reconciliation_bankpayout", "reconciliation_break", "reconciliation_feed"),
    *("reconciliation_report", "reconciliation_row", "reconciliation_uploadpart"),
)
SETTINGS = {
    "citus.enable_unsafe_triggers": "on",  # Ours look at one subledger at a time, so a shard is enough for them.
    "citus.enable_deadlock_prevention": "off",  # Its locks on whole shards would cut across our lock order.
    "citus.multi_shard_modify_mode": "sequential",  # One connection to each worker, and so one snapshot of it.
    "citus.copy_switchover_threshold": "1GB",  # A statement's entries must reach their shard in one piece,
    "citus.local_copy_flush_threshold": "1GB",  # or the zero-sum trigger would see half a posting.
}


class CannotDistribute(Exception):
    pass


def sharded() -> list[str]:
    """The tables, with the subledgers themselves first."""
    models = [model for app in OUR_APPS for model in apps.get_app_config(app).get_models(include_auto_created=True)]
    tables = {model._meta.db_table for model in models if model._meta.managed and not model._meta.proxy}
    return ["core_subledger", *sorted(tables - {"core_subledger", *COPIED, *ON_COORDINATOR})]


def obstacles() -> list[str]:
    """What in the schema Citus could not distribute. It needs no Citus to tell."""
    tables = sharded()
    keyed = _column("SELECT attrelid::regclass::text FROM pg_attribute WHERE attname = 'subledger' AND attnotnull")
    unkeyed = [table for table in tables[1:] if table not in keyed]
    unique_keys = _column(
        """SELECT indexrelid::regclass::text FROM pg_index JOIN pg_attribute ON attrelid = indrelid
           WHERE indrelid = ANY (%s::regclass[]) AND attname = 'subledger' AND attnum <> ALL (indkey[:indnkeyatts - 1])
             AND (indisunique OR indisexclusion)
             AND NOT (indisprimary AND pg_get_indexdef(indexrelid) LIKE '%%(id)')""",
        tables,
    )
    foreign_keys = _column(
        """SELECT conname FROM pg_constraint WHERE contype = 'f' AND CASE WHEN conrelid = ANY (%s::regclass[])
               THEN confrelid <> ALL (%s::regclass[]) ELSE confrelid = ANY (%s::regclass[]) END""",
        tables,
        [*tables, *COPIED],
        tables,
    )
    return [
        *(f"The table {table} has no subledger." for table in unkeyed),
        *(f"The unique key {name} leaves out the subledger." for name in unique_keys),
        *(f"The foreign key {name} joins the shards to a table that is not on them." for name in foreign_keys),
    ]


def keep_distributed(**_: object) -> None:
    """Runs after `migrate`, which may have brought new tables and functions."""
    if citus.is_distributed():
        distribute()


@transaction.atomic
def distribute(shards: int = SHARDS) -> list[str]:
    """Returns the tables that were not yet spread. Tables that come later take the first ones' number of shards."""
    if not citus.is_installed():
        raise CannotDistribute("This database has no Citus extension. docs/scaling.md tells how to set up a cluster.")
    if not _column("SELECT nodename FROM citus_get_active_worker_nodes() AS worker (nodename, port)"):
        raise CannotDistribute("The cluster has no worker. Add one with citus_add_node.")
    if found := obstacles():
        raise CannotDistribute(" ".join(found))
    database = connection.ops.quote_name(connection.settings_dict["NAME"])
    for name, value in SETTINGS.items():
        _column(f"SET LOCAL {name} = '{value}'; ALTER DATABASE {database} SET {name} = '{value}'")
    # Citus finds a statement's shards in its parameters, which a generic plan does not know.
    _column("ALTER FUNCTION ledger_post RESET ALL; ALTER FUNCTION wallet_spend RESET ALL")
    _column("SELECT create_distributed_function('_pgtrigger_should_ignore(name)')")  # Every trigger calls it.
    [owner] = _column("SELECT relowner::regrole::text FROM pg_class WHERE relname = 'core_subledger'")
    _column(f"GRANT UPDATE ON pg_dist_transaction TO {owner}")  # Citus asks this of the audit, which locks it.

    spread = _column("SELECT logicalrelid::text FROM pg_dist_partition WHERE partmethod = 'h' OR repmodel = 't'")
    new = [table for table in (*COPIED, *sharded()) if table not in spread]
    keys = _keys(new)
    for table, name, _ in reversed(keys):
        _column(f"ALTER TABLE {table} DROP CONSTRAINT {name}")
    for table in new:
        _column(f"ALTER TABLE {table} DISABLE TRIGGER USER")  # They would refuse to let the rows move.
        _spread(table, shards)
        _column("SELECT truncate_local_data_after_distributing_table(%s)", table)
        _column(f"ALTER TABLE {table} ENABLE TRIGGER USER")
    for table, name, key in keys:
        _column(f"ALTER TABLE {table} ADD CONSTRAINT {name} {key}")
    return new


def _keys(tables: list[str]) -> list[tuple[str, str, str]]:
    """The primary and then the foreign keys, with the subledger added to each that points at a sharded row."""
    with connection.cursor() as cursor:
        cursor.execute(
            """SELECT conrelid::regclass::text, quote_ident(conname), CASE
                   WHEN CASE contype WHEN 'p' THEN conrelid ELSE confrelid END = ANY (%(sharded)s::regclass[])
                   THEN replace(pg_get_constraintdef(oid), ')', ', subledger)') ELSE pg_get_constraintdef(oid) END
               FROM pg_constraint WHERE conrelid = ANY (%(tables)s::regclass[]) AND contype IN ('p', 'f')
               ORDER BY contype DESC""",
            {"tables": tables, "sharded": sharded()[1:]},
        )
        return cursor.fetchall()


def _spread(table: str, shards: int) -> None:
    if table in COPIED:
        _column("SELECT create_reference_table(%s)", table)
    elif table == "core_subledger":
        _column("SELECT create_distributed_table(%s, 'id', shard_count => %s)", table, shards)
    else:
        _column("SELECT create_distributed_table(%s, 'subledger', colocate_with => 'core_subledger')", table)


def _column(sql: str, *parameters: Any) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters or None)
        return [row[0] for row in cursor.fetchall()] if cursor.description else []
