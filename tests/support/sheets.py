"""Writes small xlsx workbooks, and reads data files back as plain labels."""

import zipfile
from collections import defaultdict
from xml.sax.saxutils import escape

from stream_psi.events.columns import as_dictionary, label
from stream_psi.readers.files import read_chunks, read_whole
from stream_psi.readers.options import FileOptions

_MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
_LINKS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def labels(column):
    coded = as_dictionary(column)
    return [label(coded.distinct[code]) for code in coded.codes]


def whole(path, **options):
    return {
        name: labels(column)
        for name, column in read_whole(path, {}, FileOptions(**options), others=True).items()
    }


def chunked(path, wanted, **options):
    columns = defaultdict(list)
    for chunk in read_chunks(path, wanted, FileOptions(**options)):
        for name, column in chunk.items():
            columns[name] += labels(column)
    return dict(columns)


def write_workbook(path, **sheets):
    numbered = list(enumerate(sheets, 1))
    listing = "".join(f'<sheet name="{name}" sheetId="{n}" r:id="r{n}"/>' for n, name in numbered)
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("[Content_Types].xml", "<Types/>")
        book.writestr("_rels/.rels", _links([(0, "officeDocument", "xl/workbook.xml")]))
        book.writestr(
            "xl/workbook.xml", f'<workbook {_MAIN} xmlns:r="{_LINKS}"><sheets>{listing}</sheets></workbook>'
        )
        book.writestr(
            "xl/_rels/workbook.xml.rels", _links((n, "worksheet", f"worksheets/{n}.xml") for n, _ in numbered)
        )
        for n, name in numbered:
            rows = "".join(
                f'<row r="{r}">{"".join(_cell(f"{chr(65 + c)}{r}", value) for c, value in enumerate(row))}</row>'
                for r, row in enumerate(sheets[name], 1)
            )
            book.writestr(
                f"xl/worksheets/{n}.xml", f"<worksheet {_MAIN}><sheetData>{rows}</sheetData></worksheet>"
            )
    return path


def _links(links):
    items = "".join(
        f'<Relationship Id="r{n}" Type="{_LINKS}/{kind}" Target="{to}"/>' for n, kind, to in links
    )
    return f'<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">{items}</Relationships>'


def _cell(place, value):
    if value is None:
        return ""
    if isinstance(value, str):
        return f'<c r="{place}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
    return f'<c r="{place}"><v>{value}</v></c>'
