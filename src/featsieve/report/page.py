"""A summary as one offline HTML page."""

from html import escape

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from featsieve.report.plots import svg
from featsieve.report.summary import Summary, shown


def page(summary: Summary) -> str:
    templates = Environment(
        loader=PackageLoader("featsieve.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # matplotlib escapes the text that it writes into a drawing.
    templates.filters.update(shown=shown, svg=lambda chart: Markup(svg(chart)))
    return templates.get_template("report.html").render(summary=summary)


def framed(summary: Summary) -> str:
    """The page for a notebook, where a frame keeps its styles and ids to itself."""
    return (
        f'<iframe sandbox="allow-scripts" title="featsieve report" srcdoc="{escape(page(summary))}"'
        ' style="width: 100%; height: 44rem; border: 0"></iframe>'
    )
