"""The files of an S3 bucket. They are listed by the rule for local ones, as paths that start with the bucket."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from causaldisc.data.listing import DELTA_LOG, Listing, delta_table, fits, glob_root, refuse_logged_tables, sorted_out
from causaldisc.runtime.errors import InputError, RunError

SCHEME = re.compile(r"s3a?://", re.IGNORECASE)
DENIED = "access is denied (403). Check the credentials, and that they may list the bucket and read its objects."


def _is_denied(error: Any) -> bool:
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode") in (401, 403)


class Bucket:
    """The bucket of one URL, reached with the credentials and the endpoint that Polars takes too."""

    def __init__(self, url: str) -> None:
        import boto3
        import botocore.config

        self._url = url
        self._name, _, self._pattern = SCHEME.sub("", url, count=1).partition("/")
        self._objects: dict[PurePath, tuple[str, int]] = {}  # the key and size of each file that was seen
        if "@" in url.partition("?")[0] and not re.fullmatch(r"[\w.-]+", self._name):
            raise InputError(f"{url}: holds credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead.")
        is_public = os.environ.get("AWS_SKIP_SIGNATURE", "").lower() in ("true", "1")
        with self._asking():
            self._client = boto3.Session().client(
                "s3",
                endpoint_url=os.environ.get("AWS_ENDPOINT"),
                region_name=os.environ.get("AWS_REGION"),
                config=botocore.config.Config(signature_version=botocore.UNSIGNED) if is_public else None,
            )

    @contextmanager
    def _asking(self) -> Iterator[None]:
        from botocore import exceptions

        try:
            yield
        except exceptions.ClientError as error:
            code = error.response.get("Error", {}).get("Code")
            if _is_denied(error):
                raise InputError(f"{self._url}: {DENIED}") from None
            if code == "NoSuchBucket":
                raise InputError(
                    f'{self._url}: there is no bucket "{self._name}". Check it and the endpoint.'
                ) from None
            raise RunError(f"{self._url}: cannot be fetched ({code}).") from None
        except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError, exceptions.ProfileNotFound):
            raise InputError(
                f"{self._url}: no credentials were found. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, or for a public bucket AWS_SKIP_SIGNATURE=true."
            ) from None
        except exceptions.ParamValidationError:
            raise InputError(f'{self._url}: "{self._name}" is not the name of a bucket. Check the URL.') from None
        except exceptions.BotoCoreError as error:
            raise RunError(f"{self._url}: cannot be fetched ({error}).") from None

    def _note(self, key: str, size: int) -> PurePath:
        path = PurePosixPath(f"{self._name}/{key}")
        self._objects[path] = key, size
        return path

    def _starting(self, prefix: str) -> Iterator[PurePath]:
        """The files whose keys start so. A key that ends in a slash stands for a folder."""
        for page in self._client.get_paginator("list_objects_v2").paginate(Bucket=self._name, Prefix=prefix):
            yield from (self._note(o["Key"], o["Size"]) for o in page.get("Contents", ()) if o["Key"][-1] != "/")

    def _file(self, key: str) -> PurePath | None:
        """The file with just this key, which needs no right to list the bucket."""
        if not key or key.endswith("/"):
            return None
        try:
            size = self._client.head_object(Bucket=self._name, Key=key)["ContentLength"]
        except self._client.exceptions.ClientError:  # the listing that follows tells why
            return None
        return self._note(key, size) if size else None  # some tools mark a folder with an empty object

    def _check(self, folders: set[PurePath], root: PurePath, found: list[PurePath]) -> None:
        """Looks for logs among the files `found` below the root, and asks about the folders from there up."""
        logs = [path for path in found if {DELTA_LOG, ".hoodie", "metadata"}.intersection(path.parts)]

        def holds(folder: PurePath, log: str) -> bool:
            globs, paths = [*log.split("/"), "**"], iter(logs)
            if folder.parts and root.is_relative_to(folder):
                paths = self._starting("/".join([*folder.parts[1:], globs[0], ""]))
            try:
                return any(p.is_relative_to(folder) and fits(p.relative_to(folder).parts, globs) for p in paths)
            except self._client.exceptions.ClientError as error:
                if _is_denied(error):  # rights often end at a prefix
                    return False
                raise

        refuse_logged_tables(folders - {PurePosixPath()}, holds, "s3://")

    def listing(self) -> Listing:
        """The files that the URL names: one file, a prefix with or without its slash, or a glob."""
        pattern = self._pattern
        with self._asking():
            if file := self._file(pattern):
                return Listing(file.parent, [file], [])
            root: PurePath = PurePosixPath(f"{self._name}/{pattern}")
            matches = {root}
            if found := list(self._starting(f"{pattern.rstrip('/')}/".lstrip("/"))):
                if table := delta_table(root, (path.name for path in found if path.parent == root / DELTA_LOG)):
                    return table
            elif re.search(r"[*?\[]", pattern):
                globs, root = root.parts, PurePosixPath(f"{self._name}/{glob_root(pattern)}")
                listed = self._starting(re.split(r"[*?\[]", pattern)[0])
                found = [path for path in listed if fits(path.parts, [*globs, "**"])]
                matches = {path for path in found if fits(path.parts, globs)}
            if not found:
                raise InputError(
                    f'{self._url}: the bucket holds nothing under "{pattern}". Check the path and its case.'
                )
            seen = list(self._objects)
            return sorted_out(root, matches, found, lambda folders: self._check(folders, root, seen))

    def url(self, path: PurePath) -> str:
        return f"s3://{self._name}/{self._objects[path][0]}" if path in self._objects else f"s3://{path}"

    def is_empty(self, path: PurePath) -> bool:
        return path in self._objects and not self._objects[path][1]

    @contextmanager
    def fetched(self, path: PurePath) -> Iterator[Path]:
        """A temporary copy of a file, for a library that reads only from disk."""
        with TemporaryDirectory() as folder:
            copy = Path(folder, "table" + "".join(path.suffixes[-2:]).lower())
            with self._asking():
                self._client.download_file(self._name, self._objects[path][0], str(copy))
            yield copy
