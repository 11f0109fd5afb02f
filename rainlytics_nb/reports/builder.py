"""Builds a report from a site. All queries run here; showing or saving the report runs none."""

import os
from collections.abc import Iterator, Sequence

from rainlytics_nb.analysis.context import Compare
from rainlytics_nb.errors import QuestionError, suggest_name
from rainlytics_nb.panels import REPORT_SECTIONS, SectionSpec
from rainlytics_nb.reports.about import build_about_section, build_health_facts
from rainlytics_nb.reports.blocks import Block, ReportContents, ReportSection, TableBlock, load_logo
from rainlytics_nb.reports.context import ReportContext
from rainlytics_nb.reports.json_document import build_rollup_sections
from rainlytics_nb.reports.report import Report
from rainlytics_nb.reports.summary import build_summary_text
from rainlytics_nb.results.metadata import require_metadata
from rainlytics_nb.site import Site

#: By section name, the builder of the block that follows the section's panels.
_EXTRA_BLOCK_BUILDERS = {"summary": build_summary_text, "health": build_health_facts}


def build_report(
    site: Site,
    title: str | None,
    logo: str | os.PathLike[str] | None,
    sections: str | Sequence[str] | None,
    compare: Compare,
) -> Report:
    # Validate the arguments before any query is billed.
    specs = _select_sections(sections)
    logo_image = None if logo is None else load_logo(logo)
    if title is not None and not isinstance(title, str):
        raise QuestionError(f'title must be a string, such as "September", not {type(title).__name__}.')

    context = ReportContext(site, compare)
    results = [(spec, list(filter(None, _build_blocks(spec, context)))) for spec in specs]
    tables = [block for _, blocks in results for block in blocks if isinstance(block, TableBlock)]
    built = [ReportSection(spec.name, spec.title, tuple(filter(_has_data, blocks))) for spec, blocks in results]
    filters = tuple(map(context.redactor.redact_text, site.scope.descriptions))
    site_name = context.site_name or "Not recorded"
    contents = ReportContents(
        title=title or context.site_name or "Site traffic",
        site_name=site_name,
        period=context.site.period,
        compared_with=require_metadata(context.overview).compared_with if context.compare else None,
        filters=filters,
        coverage=context.coverage,
        created_at_ms=context.site.settings.get_current_time(),
        rollups=tuple(build_rollup_sections(context, tables)),
        logo=logo_image,
        sections=tuple(section for section in built if section.blocks),
        about=build_about_section(context, site_name, filters, filter(_has_data, tables)),
    )
    return Report(contents, context.left_out)


def _select_sections(sections: str | Sequence[str] | None) -> list[SectionSpec]:
    specs = {spec.name: spec for spec in REPORT_SECTIONS}
    names = list(specs) if sections is None else list(sections) if isinstance(sections, list | tuple) else [sections]
    for name in names:
        if not isinstance(name, str):
            raise QuestionError(
                f"sections must contain names, not {type(name).__name__}. "
                'To add a custom section, use report.add("Title", text_or_table_or_chart).'
            )
        if name not in specs:
            raise QuestionError(f"sections contains the unknown name {name!r}. {suggest_name(name, specs)}")
    return [specs[name] for name in dict.fromkeys(map(str, names))]


def _build_blocks(spec: SectionSpec, context: ReportContext) -> Iterator[Block | None]:
    yield from map(context.get_table, spec.list_panels(context.site, context.primary_measure))
    if spec.name in _EXTRA_BLOCK_BUILDERS:
        yield _EXTRA_BLOCK_BUILDERS[spec.name](context)


def _has_data(block: Block) -> bool:
    return not isinstance(block, TableBlock) or block.row_count > 0
