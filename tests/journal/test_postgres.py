"""What only the `postgres` store does, on a real server."""

import secrets
from contextlib import closing

import pytest

from agentd.journal.journal import Journal
from agentd.journal.postgres import PostgresStore, schema_of
from agentd.journal.store import StoreUnavailable, StoreUnusable
from tests.support.durable import chain, wait
from tests.support.postgres import PostgresServer, shared_postgres

pytest_plugins = "tests.support.durable"
STORE = {"kind": "postgres", "postgres": {"url": "{{secret:DATABASE_URL}}"}}


@pytest.fixture
def postgres(request):
    return shared_postgres(request)


@pytest.fixture
def name():
    return f'Odd "name" %s? {secrets.token_hex(4)}'


def keep_on(site, url):
    site.agentd.env["DATABASE_URL"] = url
    site.configure(chain("w", wait("go")), store=STORE, agent={"name": f"test{secrets.token_hex(4)}"})


@pytest.mark.anyio
async def test_a_writer_that_lost_its_connection_goes_on_unless_it_was_replaced(postgres, name):
    with closing(PostgresStore(postgres.url, name)) as older, closing(PostgresStore(postgres.url, name)) as newer:
        journal = await Journal.open(older)
        postgres.cut_connections()
        journal.put("key", "kept")
        with pytest.raises(StoreUnavailable):
            await journal.commit()
        await journal.commit()
        postgres.cut_connections()
        await newer.open()
        journal.put("key", "late")
        with pytest.raises(StoreUnavailable):
            await journal.commit()
        with pytest.raises(StoreUnusable, match="a newer supervisor has taken over"):
            await journal.commit()
        assert await (await Journal.open(newer)).get("key") == "kept"


@pytest.mark.anyio
async def test_a_connection_that_is_stuck_in_a_pipeline_is_replaced(postgres, name):
    def leave_stuck(db):
        db.connection.pgconn.enter_pipeline_mode()
        db.connection.pgconn.send_query_params(b"SELECT 1", None)
        db.connection.execute("SELECT 2")

    with closing(PostgresStore(postgres.url, name)) as store:
        journal = await Journal.open(store)
        with pytest.raises(StoreUnavailable, match="pipeline"):
            await store._main.call(leave_stuck)
        journal.put("key", "kept")
        await journal.commit()
        assert await journal.get("key") == "kept"


@pytest.mark.anyio
async def test_each_write_checks_who_holds_the_store(postgres):
    with closing(PostgresStore(postgres.url, "checked")) as store:
        journal = await Journal.open(store)
        postgres.sql("UPDATE agentd_checked.instance SET value = 'another' WHERE name = 'writer'")
        with pytest.raises(StoreUnusable, match="a newer supervisor has taken over"):
            await journal.commit()
    assert postgres.sql("SELECT * FROM agentd_checked.instance WHERE name = 'generation'") == []


@pytest.mark.anyio
async def test_a_newer_format_is_refused(postgres):
    with closing(PostgresStore(postgres.url, "newer")) as store:
        await store.open()
    postgres.sql("UPDATE agentd_newer.instance SET value = '3' WHERE name = 'format'")
    with closing(PostgresStore(postgres.url, "newer")) as store, pytest.raises(StoreUnusable, match="has format 3"):
        await store.open()


def test_long_names_do_not_share_a_schema():
    one, other = (schema_of("é" * 40 + last) for last in "ab")
    assert one != other and len(one.encode()) <= 63


@pytest.mark.slow
def test_a_second_supervisor_is_refused_and_the_next_resumes_the_runs(site, postgres):
    keep_on(site, postgres.url)
    first = site.daemon()
    site.until("waiting", run := site.start("w"))
    second = site.job()
    assert second.code == 2 and f"pid {first.pid} " in second.events("proc.exit")[0]["error"]
    first.kill()
    assert "only it can change its postgres store" in site.denial("cancel", run)
    site.daemon()
    site.runs("signal", "go")
    site.until("completed", run)


@pytest.mark.slow
def test_a_daemon_waits_out_a_crash_of_the_server(site):
    with PostgresServer() as server:
        keep_on(site, server.url)
        site.configure(chain("w", {"kind": "sleep", "duration": "100ms"}, start={"kind": "loop", "interval": 0}))
        daemon = site.daemon()
        daemon.wait_for("run.end")
        server.crash()
        daemon.wait_for("store.error")
        server.start()
        daemon.wait_for("store.recovered")
        daemon.wait_for("run.end", len(daemon.events("run.end")) + 2)
        assert daemon.stop().code == 0 and server.password not in daemon.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("postgresql://agentd:wrong-password@127.0.0.1:{port}/postgres", "authentication failed"),
        ("postgresql://agentd:wrong-password@127.0.0.1:{port}/postgres?odd", "is not a URL"),
        ("mysql://agentd:wrong-password@127.0.0.1:{port}/postgres", "must be a URL"),
    ],
)
def test_a_bad_url_stops_the_start_and_keeps_its_password(site, postgres, url, words):
    keep_on(site, url.format(port=postgres.port))
    refused = site.job()
    assert refused.code and words in refused.stderr and "wrong-password" not in refused.stderr
