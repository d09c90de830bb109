"""Self-contained HTML pages, in which whatever comes from a file stays text."""

import re
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from grader.errors import GraderError
from grader.files import refuse_overwrite, replacing
from grader.records import Kind, check_replaceable
from grader.text import number_text

_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def check_page_name(page: Path, inputs: list[Path]) -> None:
    """Refuse to write over anything but an earlier page of ours."""
    refuse_overwrite(page, inputs)
    if page.suffix.lower() not in (".html", ".htm"):
        raise GraderError(f"The report is a web page, and {page} is not named as one. End the name in .html.")
    check_replaceable(page, Kind.PAGE)


def _mark_controls(value: object) -> object:
    """A browser drops some control characters, and lets others make a text read differently."""
    return _CONTROLS.sub("\N{REPLACEMENT CHARACTER}", value) if type(value) is str else value


def write_page(page: Path, template: str, **values: Any) -> None:
    environment = Environment(
        loader=PackageLoader("grader.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_mark_controls,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"level": number_text, "count": "{:,}".format, "share": "{:.0%}".format}
    with replacing(page) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        file.writelines(environment.get_template(template).generate(values))
