"""What `report()` returns."""

from html import escape
from typing import Any

Data = dict[str, Any]


def compared_scores(report: Data) -> list[Data]:
    """Texts are only counted."""
    return [score for score in report["scores"] if score["scale"] != "text"]


class Report(Data):
    """The data that `scorewire report --json` prints. A notebook shows it as the page."""

    def to_html(self) -> str:
        """One whole page, which needs no network and runs no script."""
        from scorewire_report.page import render  # Matplotlib is slow to import

        return render(self)

    def _repr_html_(self) -> str:
        # In a frame, the page's styles stay out of the notebook. The base keeps its links inside.
        page = self.to_html().replace("<head>", '<head><base href="about:srcdoc">', 1)
        return (
            f'<iframe title="Scorewire report" srcdoc="{escape(page)}" '
            'style="width: 100%; height: 720px; border: 0"></iframe>'
        )
