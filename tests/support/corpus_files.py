"""The bytes of small corpus files."""

import io
import json
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content


def lines(*texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts)


def parquet(*texts):
    pq.write_table(pa.table({"text": texts}), file := io.BytesIO())
    return file.getvalue()


def tar(files):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(as_bytes(content))
            archive.addfile(member, io.BytesIO(as_bytes(content)))
    return file.getvalue()


def zipped(files):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()
