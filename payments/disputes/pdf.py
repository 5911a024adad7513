"""Sets plain text as a PDF, in fonts that every reader has.

Those fonts have only Western letters. Any other is shown transliterated, in brackets, and the original is kept as the
text that a reader copies or searches.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from io import BytesIO
from typing import NamedTuple

from anyascii import anyascii
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject

A4 = 595, 842
LEFT, TOP, FOOT, LEADING = 50, 790, 36, 12  # In points.
COLUMNS, LINES_A_PAGE = 91, 60
FONTS = {"/Text": "/Courier", "/Heading": "/Helvetica-Bold"}
LONGEST_RUN = 40
TRANSLITERATED = "Text in [brackets] was written in another script. Copy it from this file to see the original."


@dataclass
class Section:
    title: str
    facts: dict[str, object] = field(default_factory=dict)  # An empty one is left out.
    text: str = ""
    header: Sequence[str] = ()  # Free text belongs in the last column, which wraps.
    rows: Sequence[Sequence[object]] = ()
    row_count: int = 0  # How many there are in all, where `rows` are only some.


class Run(NamedTuple):
    shown: str
    original: str = ""


class Line(NamedTuple):
    runs: list[Run]
    is_heading: bool = False


def lay_out(sections: Sequence[Section], most_rows: int) -> list[list[Line]]:
    """The lines of each page."""
    lines = [line for section in sections for line in _section(section, most_rows)]
    if any(run.original for line in lines for run in line.runs):
        lines += _wrap(TRANSLITERATED)
    pages: list[list[Line]] = [[]]
    for line in lines:
        if len(pages[-1]) >= LINES_A_PAGE - 2 * line.is_heading:
            pages.append([])
        if line.runs or pages[-1]:
            pages[-1].append(line)
    return [page for page in pages if page]


def _section(section: Section, most_rows: int) -> Iterator[Line]:
    yield Line([Run(section.title)], is_heading=True)
    for name, value in section.facts.items():
        if value not in (None, ""):
            yield from _wrap(f"{name:<25} {value}", indent=26)
    for paragraph in section.text.splitlines():
        yield from _wrap(paragraph)
    if rows := [[str(cell) for cell in row] for row in section.rows[:most_rows]]:
        table = [section.header, *rows]
        widths = [max(len(row[column]) for row in table) + 2 for column in range(len(section.header) - 1)]
        for row in table:
            yield from _wrap("".join(map(str.ljust, row, widths)) + row[-1], indent=min(sum(widths), 50))
    if (left_out := max(section.row_count, len(section.rows)) - len(rows)) > 0:
        yield from _wrap(f"{left_out:,} more are on record, and are left out for lack of space.")
    yield Line([])


def _wrap(text: str, indent: int = 0) -> list[Line]:
    lines, width = [Line([])], 0
    for word in re.findall(r"\s+|\S+", unicodedata.normalize("NFC", text)):
        for run in [Run(" " * len(word))] if word.isspace() else _runs(word):
            if width + len(run.shown) > COLUMNS:
                lines.append(Line([Run(" " * indent)]))
                width = indent
                if word.isspace():
                    continue
            lines[-1].runs.append(run)
            width += len(run.shown)
    return lines


def _runs(word: str) -> Iterator[Run]:
    """A word in pieces that fit on a line."""
    shown = original = ""
    for character in word:
        if len(shown) >= LONGEST_RUN:
            yield _run(shown, original)
            shown = original = ""
        is_western = character.isprintable() and character.encode("cp1252", "ignore")
        stand_in = anyascii(character) if character.isprintable() else ""
        shown += character if is_western else stand_in[:20] or f"<U+{ord(character):04X}>"
        original += character
    yield _run(shown, original)


def _run(shown: str, original: str) -> Run:
    return Run(shown) if shown == original else Run(f"[{shown}]", original)


def write(pages: list[list[Line]], footer: str) -> bytes:
    writer = PdfWriter()
    fonts = {name: _names(Type="/Font", Subtype="/Type1", BaseFont=font) for name, font in FONTS.items()}
    resources = {NameObject("/Font"): DictionaryObject({NameObject(name): font for name, font in fonts.items()})}
    for number, lines in enumerate(pages, 1):
        placed = [(TOP - place * LEADING, line) for place, line in enumerate(lines)]
        placed.append((FOOT, Line([Run(f"{footer}, page {number} of {len(pages)}")])))
        contents = StreamObject()
        contents.set_data("\n".join(_drawn(line, height) for height, line in placed).encode())
        page = writer.add_blank_page(*A4)
        page[NameObject("/Resources")] = DictionaryObject(resources)
        page.replace_contents(contents.flate_encode())
    writer.write(file := BytesIO())
    return file.getvalue()


def _names(**entries: str) -> DictionaryObject:
    entries["Encoding"] = "/WinAnsiEncoding"
    return DictionaryObject({NameObject(f"/{key}"): NameObject(value) for key, value in entries.items()})


def _drawn(line: Line, height: int) -> str:
    """All text is in hexadecimal, so none of it can be taken for an operator."""
    parts = [f"BT {'/Heading 11' if line.is_heading else '/Text 9'} Tf {LEFT} {height} Td"]
    for shown, original in line.runs:
        drawn = f"<{shown.encode('cp1252', 'replace').hex()}> Tj"
        actual = original.encode("utf-16-be", "replace").hex()
        parts.append(f"/Span <</ActualText <feff{actual}>>> BDC {drawn} EMC" if original else drawn)
    return " ".join([*parts, "ET"])
