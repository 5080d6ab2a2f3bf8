"""Pages that the server renders. Everything put into them is escaped."""

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

TEMPLATES = Environment(loader=PackageLoader("nextslice.server"), autoescape=True, undefined=StrictUndefined)
POLICY = "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'"


def page(template: str, code: int = 200, **values: object) -> HTMLResponse:
    return HTMLResponse(TEMPLATES.get_template(template).render(values), code, {"content-security-policy": POLICY})
