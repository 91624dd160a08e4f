"""Tell from the first rows of a table which column is the label, and whether it is a corpus."""

import numpy as np

from loglinear.columns import Header, folded
from loglinear.escaping import listed, quoted
from loglinear.features.frames import OTHERS, Frame
from loglinear.features.tabular import columns, values
from loglinear.features.tabular.survey import Survey
from loglinear.features.tabular.template import Tabular
from loglinear.io.names import LABEL_NAMES, TEXT_NAMES
from loglinear.io.source import Source
from loglinear.io.tables import reading
from loglinear.io.tables.chunks import CHUNK, TableFile
from loglinear.io.tables.delimited import Delimited
from loglinear.io.tables.jsonl import JsonLines
from loglinear.io.tables.options import Options
from loglinear.io.tables.screening import spelt
from loglinear.io.tables.tags import holds_lists
from loglinear.warning import warn

_HEAD = 1000  # rows that show which column is the label, and whether the file is a corpus
SINGLE = ("label", "group", "candidate")  # roles that one column has
UNUSED = ("label", "group", "ignore", "ignored")  # roles and kinds that give no feature
_FEW_CLASSES = 20


def given_roles(file: TableFile, options: Options) -> dict[str, str]:
    """The option that names each column."""
    roles: dict[str, str] = {}
    for role, names in options.roles().items():
        for wanted in names:
            name = file.header.find(wanted)
            if name is None and isinstance(file, JsonLines) and role not in SINGLE:
                name = wanted if _comes_later(file.source, wanted) else None
            name = name or reading.column(file, [wanted], f"check --{role}")
            if roles.setdefault(name, role) != role:
                cause = f"{quoted(name)} is in both --{roles[name]} and --{role}"
                raise file.source.error(None, cause)
    return roles


def _comes_later(source: Source, key: str) -> bool:
    return any(f'"{key}"' in text for _, text in source.preview().blocks())


def read_head(file: TableFile, names: list[str]) -> Frame:
    """The first rows, as they are written."""
    if (chunk := next(file.chunks(dict.fromkeys(names, "categories"), CHUNK // 16), None)) is None:
        raise file.source.error(file.line, "there are no rows below the header")
    return chunk.frame[:_HEAD]


def head_kinds(head: Frame, options: Options) -> dict[str, str]:
    """What each column seems to be so far."""
    survey = Survey(Tabular(missing=list(options.missing)))
    survey.add(head, np.ones(len(head)), None)
    return {str(column.name): column.kind for column in survey.decided().columns or ()}


def guess_label(
    file: TableFile, head: Frame, kinds: dict[str, str], roles: dict[str, str], labelled: bool
) -> str | None:
    """The first column with a usual name that can hold classes, or else the only one that can."""
    free = [name for name in head.series if name not in roles]
    for usual in LABEL_NAMES:
        name = Header(free).find(usual)
        if name and not _is_continuous(head, name, whole=usual in ("y", "target")):
            return name
    if (name := Header(free).find("tags")) and holds_lists(head.series[name]):
        return name
    if not labelled:
        return None

    def is_plausible(name: str) -> bool:
        found = _numbers(head, name)
        few = found is not None and len(found) <= _FEW_CLASSES and (found == found.round()).all()
        return kinds[name] == "categories" or (kinds[name] == "numbers" and bool(few))

    plausible = list(filter(is_plausible, free))
    if len(plausible) != 1:
        cause = f"cannot tell which of {listed(file.header.names)} is the label"
        raise file.source.error(file.line, f"{cause}; name it with --label")
    if isinstance(file, Delimited) and plausible[0] in spelt(head.series[plausible[0]]).values:
        raise file.source.error(file.line, "this is a row of data; add a header above it")
    return plausible[0]


def _numbers(head: Frame, name: str) -> np.ndarray | None:
    """The different values of a column, if nearly all are numbers."""
    series = head.series[name]
    found = columns.read(series, values.number, getattr(series, "decimal", None) or ".")
    numeric = np.isinf(found).sum() <= np.isfinite(found).sum() // 10
    return np.unique(found[np.isfinite(found)]) if numeric else None


def _is_continuous(head: Frame, name: str, whole: bool) -> bool:
    """Whether a column has too many numbers to be classes. `whole` numbers may count too."""
    if (found := _numbers(head, name)) is None:
        return False
    if (found == found.round()).all():
        return whole and len(found) > max(_FEW_CLASSES, len(head) // 10)
    return len(found) > min(_FEW_CLASSES, max(len(head) // 2, 2))


def refuse_continuous(file: TableFile, label: str, head: Frame) -> None:
    """Refuse a label of fractions, and warn of one that has very many whole numbers."""
    cause = f"the label {quoted(label)} looks like a measurement, but labels are classes"
    fix = "group its values, or name another column with --label"
    if _is_continuous(head, label, whole=False):
        raise file.source.error(file.line, f"{cause}; {fix}")
    if _is_continuous(head, label, whole=True) and folded(label) not in ("label", "class"):
        warn(str(file.source.error(file.line, f"{cause}; if so, {fix}")))


def corpus_roles(
    file: TableFile, head: Frame, kinds: dict[str, str], roles: dict[str, str]
) -> dict[str, str]:
    """Beside the text of a corpus, other columns are notes on it, and are left out.

    A file is a corpus if --text says so, or if its text has a usual name and no numbers beside it.
    """
    free = [name for name in file.header.names if name not in roles]
    if "text" in roles.values():
        return dict.fromkeys([*free, OTHERS], "ignore")
    text = Header(name for name in free if kinds.get(name) == "text").find(*TEXT_NAMES)
    numbers = (_numbers(head, name) for name in free if kinds.get(name) == "numbers")
    if text is None or any(found is not None and len(found) > 1 for found in numbers):
        return {}
    return dict.fromkeys([*free, OTHERS], "ignore") | {text: "text"}


def check_bare(file: Delimited) -> None:
    """Refuse a file without a known header, unless it is clearly label<TAB>text."""
    file.name_columns(["label", "text"])
    head = read_head(file, ["label", "text"])
    labels, texts = (series.tolist() for series in head.series.values())
    first_is_data = labels[0] in labels[1:] or len(texts[0].split()) >= 4
    numeric = _numbers(head, "text") is not None
    if not first_is_data or len(set(labels)) > len(set(texts)) or numeric:
        raise file.source.error(
            file.line,
            "this is neither a known header nor clearly label<TAB>text; if it is a header, name "
            "the column of labels with --label, and if not, add one",
        )
