"""Fill the templates. Everything put into them is escaped."""

from base64 import b64encode
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from lightning_ctx.report import wording
from lightning_ctx.report.exports import relative_url
from lightning_ctx.report.tables import Number


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "points": wording.points,
        "data_uri": _data_uri,
        "relative_url": relative_url,
        "commas": "{:,}".format,
    }
    environment.globals |= {"wording": wording, "zip": zip, "Number": Number}
    return environment.get_template(template).render(values)


def _data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"
