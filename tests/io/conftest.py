import pytest

from loglinear.io import Source, examples, infer_schema


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a file, and return it as a source."""

    def write(name, content, **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Source(path, **options)

    return write


@pytest.fixture
def read(write):
    """The examples of a file, under the given schema or its own."""

    def read(name, content, schema=None, labelled=True, **options):
        source = write(name, content)
        schema = schema or infer_schema(source, **options)
        return list(examples([source], schema, labelled=labelled))

    return read


@pytest.fixture(params=[7, 2**18], ids=["tiny blocks", "one block"])
def any_block_size(request, monkeypatch):
    monkeypatch.setattr("loglinear.io.source.BLOCK", request.param)
