from django.db.backends.utils import CursorWrapper

from tests.query_plans import read_whole

SMALL = ("payments_merchant", "wallets_pack", "core_eventfeed", "ledger_period")


def test_no_look_up_of_a_request_or_a_job_reads_a_whole_table(world, on_one_server, monkeypatch):
    statements, execute = set(), CursorWrapper._execute

    def note(cursor, sql, parameters, *context):
        statements.add(cursor.cursor.mogrify(sql, parameters))
        return execute(cursor, sql, parameters, *context)

    with monkeypatch.context() as patch:
        patch.setattr(CursorWrapper, "_execute", note)
        payment, purchase = world.hold(), world.buy()
        world.on(payment, "captures", 600), world.work(), world.on(payment, "refunds", 100)
        world.post(f"wallets/p1/spends/{world.spend(10)['id']}/delivery", {"result": "failed"})
        world.post(f"wallets/p1/purchases/{purchase['id']}/refund", {"reason": "Asked"})
        world.book(), world.post("plans/b1/changes", {"total": 50_000})
        world.plan(), world.wallet(), world.get("wallets/p1/history"), world.funds(), world.events()
        world.get("payments?reference=p1")
        world.sim("tick")
        world.set_clock(world.now.replace(month=2))
        for job in ("review_plans", "settle_payments", "expire_holds", "scan_charges", "sweep_operations"):
            world.run_job(job)

    # A join's plan depends on the statistics that earlier tests left, so the scan's claim has a test of its own.
    reads = [sql for sql in statements if sql.startswith("SELECT") and " JOIN " not in sql and ";" not in sql]
    assert len(reads) > 100
    unindexed = [f"{table}: {sql[-200:]}" for sql in reads for table in read_whole(sql) if table not in SMALL]
    assert not unindexed, "\n".join(unindexed)
