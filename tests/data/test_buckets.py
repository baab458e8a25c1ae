"""Against a mock of S3 on this machine, with credentials that are good for nothing else."""

import gzip
import os
import socket
from pathlib import Path

import polars as pl
import pytest

from causaldisc.config.objects import Sourced
from causaldisc.data.sources import Source
from causaldisc.runtime.errors import InputError, RunError
from tests.data.writers import WRITERS, delta
from tests.robustness.harness import build, clean, world, written

ROWS = "Id,Note\n1,{}\n"


@pytest.fixture(scope="module")
def client():
    import boto3

    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {
        "ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "ACCESS_KEY_ID": "test",
        "SECRET_ACCESS_KEY": "test",
        "REGION": "us-east-1",
        "DEFAULT_REGION": "us-east-1",
        "ALLOW_HTTP": "true",
        "EC2_METADATA_DISABLED": "true",
        "CONFIG_FILE": os.devnull,
        "SHARED_CREDENTIALS_FILE": os.devnull,
    }
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in settings.items():
            patch.setenv(f"AWS_{name}", value)
        made = boto3.Session().client("s3")
        made.create_bucket(Bucket="clinic")
        yield made
    server.stop()


@pytest.fixture
def upload(client, tmp_path):
    """Copies the temporary folder to a prefix of its own, and gives that URL."""

    def copy():
        client.put_object(Bucket="clinic", Key=f"{tmp_path.name}/")
        for path in filter(Path.is_file, tmp_path.rglob("*")):
            client.upload_file(str(path), "clinic", path.relative_to(tmp_path.parent).as_posix())
        return f"s3://clinic/{tmp_path.name}"

    return copy


def source(pattern, **keys):
    return Source(Sourced.model_validate({"source": pattern, **keys}), Path(), "source")


@pytest.mark.parametrize(
    "pattern", ["/t", "/t/", "/t/*", "/t/**/*.csv", "/t/*/*.csv", "/t/[ab].csv*", "/t/a.csv", "/*"]
)
def test_a_bucket_is_listed_as_a_disk_is(tmp_path, upload, pattern):
    for name in ("a.csv", "deep/er/c [1].csv", "deep/d+e.csv", "f.orc", "_temporary/0/g.csv", "_SUCCESS", ".a.csv.crc"):
        written(tmp_path / "t" / name, ROWS.format(name))
    written(tmp_path / "t/b.csv.gz", gzip.compress(ROWS.format("b").encode()))
    written(tmp_path / "t/empty.csv", "")
    written(tmp_path / "t2/other.csv", ROWS.format("other"))
    local, remote = source(f"{tmp_path}{pattern}"), source(upload() + pattern)
    assert remote.read(["Note"]).equals(local.read(["Note"]))
    assert remote.warnings == local.warnings


def test_hive_folders_and_parts_with_other_columns(tmp_path, upload):
    events = world().events.with_columns(pl.col("Code").replace("N00", "N00 a/b"))
    for k, ((code,), rows) in enumerate(events.partition_by("Code", as_dict=True, include_key=False).items()):
        (folder := tmp_path / f"Code={code.replace('/', '%2F')}").mkdir()
        rows.with_columns(*[pl.lit(1).alias("__index_level_0__")] * (k % 2)).write_parquet(folder / "part.parquet")
    written(tmp_path / "_SUCCESS", "")
    assert build(events=upload()).model == build(events=events.select("Id", "Date", "Dose", "Code")).model


def test_every_format_and_another_encoding(tmp_path, upload):
    frame = pl.DataFrame({"Id": [1, 2], "Note": ["ä", "b"]})
    for ending, write in WRITERS.items():
        write(frame, tmp_path / f"a.{ending}")
    written(tmp_path / "a.csv", frame.write_csv().encode("cp1252"))
    url = upload()
    assert all(source(f"{url}/a.{ending}").read(frame.columns).equals(frame) for ending in WRITERS)
    assert source(f"{url}/a.csv", encoding="cp1252").read(["Note"]).equals(frame[["Note"]])


def test_delta_is_read_at_its_last_commit_and_iceberg_is_refused(tmp_path, upload):
    delta(world().events[:100], tmp_path / "events")
    delta(world().events, tmp_path / "events", mode="overwrite")
    written(tmp_path / "ice/metadata/v1.metadata.json", "{}")
    written(tmp_path / "ice/data/a.csv", ROWS)
    url = upload()
    assert build(events=f"{url}/events").model == clean().model
    for pattern, kind in (
        ("events/**/*.parquet", "Delta"),
        ("", "Delta"),
        ("ice", "Iceberg"),
        ("ice/data/", "Iceberg"),
    ):
        with pytest.raises(InputError, match=f"in {kind} format"):
            source(f"{url}/{pattern}")


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("s3://absent/a.parquet", 'no bucket "absent"'),
        ("s3://clinic/absent", 'nothing under "absent"'),
        ("s3://clinic/absent/*.csv", "nothing under"),
        ("s3://me:hunter2@clinic/a.csv", "^s3://clinic/a.csv: holds credentials"),
        ("mysql://me:hunter2@127.0.0.1/db", 'starts with "mysql" cannot be read'),
    ],
)
def test_each_fault_has_its_message(client, url, complaint):
    with pytest.raises(InputError, match=complaint):
        source(url)


def test_an_endpoint_that_does_not_answer_fails_the_run(client, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
        with pytest.raises(RunError, match="cannot be fetched"):
            source("s3://clinic/a")


def test_unknown_credentials_are_denied(tmp_path, upload, monkeypatch):
    written(tmp_path / "a.csv", ROWS)
    url = upload()
    monkeypatch.setattr("moto.settings.INITIAL_NO_AUTH_ACTION_COUNT", 0)
    for pattern in (url, f"{url}/a.csv"):
        with pytest.raises(InputError, match=r"access is denied \(403\)"):
            source(pattern)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.jsonl"])
def test_an_object_that_may_be_listed_but_not_read(client, name):
    bucket = name.replace(".", "-")
    client.create_bucket(Bucket=bucket)
    client.put_object(Bucket=bucket, Key=f"t/{name}", Body=ROWS)
    rule = f'{{"Effect": "Deny", "Principal": "*", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::{bucket}/*"}}'
    client.put_bucket_policy(Bucket=bucket, Policy=f'{{"Version": "2012-10-17", "Statement": [{rule}]}}')
    with pytest.raises(InputError, match=r"access is denied \(403\)"):
        source(f"s3://{bucket}/t")
