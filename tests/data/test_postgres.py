"""Against a real server, which listens on a socket in a temporary folder and nowhere else."""

import datetime as dt
import json
import os
import shutil
import subprocess
import tempfile
import traceback
from pathlib import Path

import polars as pl
import pytest

from causaldisc.cli.main import run
from causaldisc.config.objects import Sourced
from causaldisc.data.sources import Source
from causaldisc.runtime.errors import InputError, RunError
from tests.robustness.harness import build, clean, table, world, written

PASSWORD = "hunter2"
TABLES = """
    CREATE TABLE people ("Id" numeric, "Sex" char(3), "Age" smallint, "Site" varchar, "Since" date, "Until" date);
    CREATE TABLE "Events" ("Id" bigint, "Date" date, "Code" text, "Dose" numeric(6, 2));
    CREATE SCHEMA other;
    CREATE TYPE mood AS ENUM ('good');
    CREATE TABLE other."odd""; name" AS SELECT
        'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid AS id, 12345678901234567890123::numeric AS big,
        '2020-06-01 23:30+00'::timestamptz AS at, 'infinity'::date AS until, 'good'::mood AS mood, true AS ill,
        '1 day 2 hours'::interval AS stay, 0.1::real AS dose, 'NaN'::numeric AS nan, '{"a": 1}'::jsonb AS more;
    CREATE SEQUENCE counter;
"""


@pytest.fixture(scope="module")
def socket():
    pytest.importorskip("adbc_driver_postgresql")
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not initdb or os.name != "posix":
        pytest.skip("PostgreSQL is not installed")
    programs, user = Path(initdb).resolve().parent, "nobody" if os.geteuid() == 0 else None  # it refuses root
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # the path of a socket must be short
        if user:
            shutil.chown(folder, user)
        environment = {"PGHOST": folder, "PGUSER": "analyst", "PGPASSWORD": PASSWORD, "PGDATA": f"{folder}/data"}

        def call(program, *arguments, text=None):
            command = [programs / program, *arguments]
            subprocess.run(command, input=text, text=True, check=True, user=user, cwd=folder, env=environment)

        secret = written(Path(folder, "secret"), PASSWORD)
        call("initdb", "-U", "analyst", "-A", "scram-sha-256", "--pwfile", secret, "-E", "UTF8", "--no-sync")
        call("pg_ctl", "start", "-w", "-l", "log", "-o", f"-k {folder} -c listen_addresses= -c timezone=UTC -F")
        try:
            psql = ("psql", "-q", "-v", "ON_ERROR_STOP=1", "-d", "postgres", "-c")
            call(*psql, TABLES)
            for name, frame in (("people", world().people), ('"Events"', world().events)):
                call(*psql, f"COPY {name} FROM STDIN CSV HEADER", text=frame.write_csv())
            yield folder
        finally:
            call("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture
def url(socket, monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PGPASSFILE", str(tmp_path / "pgpass"))
    return f"postgresql://analyst:{PASSWORD}@/postgres?host={socket}"


def read(url, **keys):
    source = Source(Sourced.model_validate({"source": url, **keys}), Path(), "source")
    return source.read(source.schema.names())


def test_tables_named_as_the_objects_and_a_query_give_the_model_of_the_frames(url):
    assert build(url, url).model.to_bytes() == clean().model.to_bytes()
    query = {"query": """SELECT * FROM "Events" WHERE "Code" LIKE '%';"""}
    assert build(url, url.replace("postgresql", "postgresql+psycopg2"), query).model == clean().model
    assert table(url, table="people")[0].equals(table(world().people)[0])


def test_types_and_a_name_that_needs_quotes(url, monkeypatch):
    row = read(url, table='other.odd"; name').row(0, named=True)
    assert row == {
        "id": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
        "big": "12345678901234567890123",
        "at": dt.datetime(2020, 6, 1, 23, 30, tzinfo=dt.UTC),
        "until": None,
        "mood": "good",
        "ill": True,
        "stay": dt.timedelta(hours=26),
        "dose": pytest.approx(0.1),
        "nan": None,
        "more": '{"a": 1}',
    }
    monkeypatch.setenv("PGTZ", "Europe/Berlin")
    assert read(url, table='other.odd"; name').schema["at"] == pl.Datetime("us", "Europe/Berlin")


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"query": "SELECT nextval('counter')"}, "read-only transaction"),
        ({"query": "SELECT nothing FROM people"}, 'column "nothing" does not exist'),
        ({"query": "SELECT 1 AS a, 2 AS a"}, "ambiguous"),
        ({"table": "peeple"}, 'Did you mean "people"'),
        ({}, "several tables"),
    ],
)
def test_what_cannot_be_read_is_named(url, keys, complaint):
    with pytest.raises(InputError, match=complaint):
        read(url, **keys)


def test_the_password_may_stay_out_of_the_config(url, monkeypatch, tmp_path):
    bare = url.replace(f":{PASSWORD}", "")
    with pytest.raises(InputError, match="asks for a password"):
        read(bare, table="people")
    Path(written(tmp_path / "pgpass", f"*:*:*:analyst:{PASSWORD}\n")).chmod(0o600)
    assert len(read(bare, table="people")) == 300
    (tmp_path / "pgpass").unlink()
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert len(read(bare, table="people")) == 300


@pytest.mark.parametrize(
    ("old", "new", "kind", "complaint"),
    [
        (PASSWORD, f"{PASSWORD}x", InputError, "refused the user or password"),
        (PASSWORD, f"{PASSWORD}%zz", InputError, "malformed"),
        ("/postgres?", "/absent?", InputError, "no database"),
        ("host=/tmp", "host=/tmp/absent", RunError, "no connection"),
    ],
)
def test_a_failed_connection_shows_nothing_of_the_url(url, socket, old, new, kind, complaint):
    with pytest.raises(kind, match=complaint) as caught:
        read(url.replace(old, new), table="people")
    shown = "".join(traceback.format_exception(caught.value)) + repr(caught.value.__context__)
    assert not any(word in shown for word in (PASSWORD, "analyst", Path(socket).name))


def test_no_file_or_message_holds_the_url(url, socket, tmp_path, capfd):
    config, out = written(tmp_path / "config.json", json.dumps(world().config(url, url))), tmp_path / "out"
    for command in ("build", "report", "predict"):
        assert run([command, config, "--out", str(out), "--verbose"]) == 0
    assert run(["build", url, "--table", "people", "--target", "Sex=f", "--out", str(out / "flat")]) == 0
    assert run(["init", url]) == 2
    for text in (f'{{"objects": "{url}"}}', f'{{"source": "{url}" oops}}'):
        assert run(["build", written(tmp_path / "bad.json", text)]) == 2
    assert run(["build", f"dbname=postgres password={PASSWORD}"]) == 2
    shown = "".join(capfd.readouterr()) + "".join(p.read_text() for p in out.rglob("*") if p.is_file())
    assert not any(word in shown for word in (PASSWORD, "analyst", Path(socket).name))
