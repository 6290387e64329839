"""What `report()` and `compare()` return."""

from html import escape

from scorewire_report.data import Data


class _Result(Data):
    def to_html(self) -> str:
        """One whole page, which needs no network and runs no script."""
        raise NotImplementedError

    def _repr_html_(self) -> str:
        # In a frame, the page's styles stay out of the notebook. The base keeps its links inside.
        page = self.to_html().replace("<head>", '<head><base href="about:srcdoc">', 1)
        return (
            f'<iframe title="Scorewire report" srcdoc="{escape(page)}" '
            'style="width: 100%; height: 720px; border: 0"></iframe>'
        )


class Report(_Result):
    """The data that `scorewire report --json` prints. A notebook shows it as the page."""

    def to_html(self) -> str:
        from scorewire_report.page import report_page  # Jinja and Matplotlib are slow to import

        return report_page(self)


class Comparison(_Result):
    """The data that `scorewire compare --json` prints. A notebook shows it as the page."""

    def to_html(self) -> str:
        from scorewire_report.page import comparison_page

        return comparison_page(self)
