import pytest

from tests.sql.conftest import save
from tests.support.bridge import Bridge
from tests.support.waiting import eventually


@pytest.mark.parametrize("engine", ["postgres"])
def test_a_write_that_is_running_at_a_forced_stop_has_one_account(tmp_path, database):
    with Bridge(tmp_path) as bridge:
        agent = bridge.agent()
        save(bridge, "db", database.url())
        pending = agent.begin("db_query", connection="db", sql="INSERT INTO t SELECT 4, 4 FROM pg_sleep(40)")
        eventually(lambda: database.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
        bridge.run("stop", "--force")
        reply = agent.reply(pending)
    assert (reply["status"], reply["committed"]) == ("cancelled", False)
    assert reply["reason"] == "The daemon was stopped, and the work was stopped."
    assert database.sql("SELECT count(*) FROM t")[0][0] == 3
