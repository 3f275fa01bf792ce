"""Finding Vivado's reports by their content, and joining them into one ``Report``."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from intesn.errors import InputError
from intesn.platforms.reports.report import Power, Report, Stage, Timing
from intesn.platforms.reports.resources import Resources
from intesn.platforms.reports.vivado import timing, usage
from intesn.platforms.reports.vivado.document import Document

MAX_BYTES = 1 << 28
# The kinds of report that a file is expected to hold, by a pattern in its name.
_KINDS_BY_FILE_NAME = {
    r"(?<!clock_)(?<!ram_)util": {"utilisation", "hierarchy"},
    r"timing": {"timing", "paths"},
    r"power(?!_opt)": {"power"},
}
_DOCUMENT_START = re.compile(r"^(?=Copyright 1986)", re.MULTILINE)


def read_file(file: Path) -> Report:
    documents = _read_documents(file)
    if not any(document.kind for document in documents):
        raise _make_format_error(file)
    return _merge_documents(documents)


def read_directory(directory: Path) -> Report:
    """Skip Vivado's other reports, but reject a file whose content contradicts its name."""
    files = [file for file in sorted(directory.iterdir()) if _is_candidate(file)]
    contents = {file: _read_documents(file) for file in files}
    documents = [document for file_documents in contents.values() for document in file_documents]
    kinds = {document.kind for document in documents}
    for file, file_documents in contents.items():
        expected_kinds = _get_expected_kinds(file)
        is_report = any(document.kind or _is_other_report(document) for document in file_documents)
        if not file_documents or (expected_kinds and not (is_report and expected_kinds & kinds)):
            raise _make_format_error(file)
    if not any(kinds):
        raise InputError(
            f"{directory} holds no report.json and no Vivado utilisation, timing or power report; "
            "name a build directory, or a run directory such as PROJECT.runs/impl_1"
        )
    return _merge_documents(documents)


def _get_expected_kinds(file: Path) -> set[str]:
    name, rules = file.stem.lower(), _KINDS_BY_FILE_NAME.items()
    return {kind for pattern, kinds in rules if re.search(pattern, name) for kind in kinds}


def _is_candidate(file: Path) -> bool:
    suffix = file.suffix.lower()
    has_report_name = suffix == ".rpt" or (suffix == ".txt" and bool(_get_expected_kinds(file)))
    return has_report_name and not file.name.startswith(".") and not file.is_dir()


def _is_other_report(document: Document) -> bool:
    command = document.header.get("Command", "")
    is_supported = re.match(r"report_(utilization|timing|timing_summary|power)\b", command)
    return "Device" in document.header and not is_supported


def _read_documents(file: Path) -> list[Document]:
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{file} is over the limit of {MAX_BYTES:,} bytes for a report")
    text = file.read_text(encoding="utf-8-sig", errors="replace").replace("\N{NO-BREAK SPACE}", " ")
    return [Document(file, part) for part in _DOCUMENT_START.split(text) if part.strip()]


def _make_format_error(file: Path) -> InputError:
    if not file.stat().st_size:
        return InputError(f"{file} is empty; write the report again in Vivado, or remove it")
    return InputError(
        f"{file} is truncated, or is not a Vivado utilisation, timing or power report; "
        "write it again in Vivado, or remove it"
    )


def _get_stage_index(document: Document) -> int:
    return get_args(Stage).index(document.stage) if document.stage else 0


def _rank_document(document: Document) -> tuple[object, ...]:
    is_whole_design = not re.search(r" -(cells|pblocks)\b", document.header.get("Command", ""))
    return is_whole_design, _get_stage_index(document), document.timestamp


def _merge_documents(documents: Sequence[Document]) -> Report:
    """Merge one report of each kind: the one from the latest stage, and then the newest."""
    known = sorted((document for document in documents if document.kind), key=_rank_document)
    designs = {doc.header["Design"]: doc.path for doc in known if "Design" in doc.header}
    if len(designs) > 1:
        listing = ", ".join(f"{design} in {path}" for design, path in designs.items())
        raise InputError(f"the reports are of different designs ({listing}); separate them")
    by_kind = {document.kind or "": document for document in known}
    if "timing" in by_kind:
        by_kind.pop("paths", None)
    latest = max(by_kind.values(), key=_get_stage_index)
    version = re.search(r"v\.?(\d[\w.]*)", latest.header.get("Tool Version", ""))
    power = usage.read_power(by_kind["power"]) if "power" in by_kind else Power()
    processor = power.ps_w is not None if "power" in by_kind else None
    if processor is None and "utilisation" in by_kind:
        processor = usage.has_processor(by_kind["utilisation"])
    return Report(
        design=next(iter(designs), None),
        part=_find_part(by_kind),
        toolchain="vivado",
        stage=latest.stage,
        processor=processor,
        tools={"vivado": version[1]} if version else {},
        files=tuple(sorted({document.path.name for document in by_kind.values()})),
        resources=_merge_resources(by_kind),
        timing=_read_timing(by_kind),
        power=power,
    )


def _find_part(by_kind: dict[str, Document]) -> str | None:
    """Prefer the power report's part name. Other reports may drop the "xc" or the package."""
    for kind in "power", "utilisation", "hierarchy", "timing", "paths":
        if kind in by_kind and (device := by_kind[kind].header.get("Device")):
            return f"xc{device}" if device[0].isdigit() else device
    return None


def _merge_resources(by_kind: dict[str, Document]) -> Resources:
    readers = {
        "utilisation": usage.read_flat,
        "hierarchy": usage.read_hierarchy,
        "power": usage.read_resources,
    }
    results = {kind: reader(by_kind[kind]) for kind, reader in readers.items() if kind in by_kind}
    if not results:
        return Resources()
    best_kind = max(results, key=lambda kind: (kind != "power", _get_stage_index(by_kind[kind])))
    device = results.get("utilisation") or results.get("power") or Resources()
    modules = results.get("hierarchy", Resources()).modules
    return replace(results[best_kind], available=device.available, modules=modules)


def _read_timing(by_kind: dict[str, Document]) -> Timing:
    if "timing" in by_kind:
        return timing.read_summary(by_kind["timing"])
    if "paths" in by_kind:
        return timing.read_paths(by_kind["paths"])
    return Timing(clock_mhz=usage.read_clock_mhz(by_kind["power"]) if "power" in by_kind else None)
