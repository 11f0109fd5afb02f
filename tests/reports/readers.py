"""Reads saved reports."""

import json
import re
from base64 import b64decode
from html import unescape
from zipfile import ZipFile

from pypdf import PdfReader

FORMATS = ("html", "pdf", "xlsx", "json")


def read_pdf_pages(path):
    return [page.extract_text().replace("\u200b", "") for page in PdfReader(path).pages]


def extract_text(path):
    """Return all text in the file, visible or not, except the bundled chart library."""
    if path.suffix == ".pdf":
        return " ".join([*" ".join(read_pdf_pages(path)).split(), *map(str, PdfReader(path).metadata.values())])
    if path.suffix == ".xlsx":
        with ZipFile(path) as workbook:
            return unescape(" ".join(workbook.read(name).decode() for name in workbook.namelist() if ".xml" in name))
    text = path.read_text(encoding="utf-8").partition('<script type="module">')[0]
    return unescape(re.sub(r"svg\+xml;base64,([^\"]+)", lambda match: b64decode(match[1]).decode(), text))


def export_texts(report, directory):
    """Save `report` in every format, and return each file's text by suffix."""
    return {suffix: extract_text(report.save(directory / f"report.{suffix}")) for suffix in FORMATS}


def export_json(report, directory):
    return json.loads(report.save(directory / "report.json").read_text(encoding="utf-8"))


def export_blocks(report, directory):
    """Return the JSON blocks by title. A text block has its section's title."""
    sections = export_json(report, directory)["report"]["sections"]
    return {block.get("title", section["title"]): block for section in sections for block in section["blocks"]}


def export_summary_text(report, directory):
    return " ".join(export_blocks(report, directory)["Summary"]["paragraphs"])
