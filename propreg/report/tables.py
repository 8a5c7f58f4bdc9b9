"""statsmodels' `Summary` and `SimpleTable`, with cells that stay text in every format.

The originals put a cell into HTML and CSV as it is, and escape only some signs of some cells for LaTeX.
"""

import csv
import html
import io
import textwrap
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any

from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable

from propreg.report.escaping import csv_safe, latex_safe, one_line

_LEAST_WIDTH = 78
# Without these classes a notebook would typeset what lies between two dollar signs.
_NO_MATHS = "tex2jax_ignore mathjax_ignore"


class Table(SimpleTable):
    """Rows of text. Columns whose number is in `labels` hold labels, and so does the first row if `headed`."""

    def __init__(self, rows: Sequence[Sequence[str]], title: str, labels: tuple[int, ...], headed: bool) -> None:
        super().__init__([[one_line(cell) for cell in row] for row in rows], title=one_line(title))
        self.labels, self.headed = labels, headed

    @property
    def widths(self) -> list[int]:
        """What each column needs, with the gap before it."""
        return [max(map(len, column)) + 2 * (j > 0) for j, column in enumerate(zip(*self.data, strict=True))]

    def lines(self, widths: Sequence[int], total: int) -> list[str]:
        """The title and the rows, with the columns of values widened to fill `total`."""
        widths, values = list(widths), [j for j in range(len(widths)) if j not in self.labels]
        for spare in range(total - sum(widths)):
            widths[values[spare % len(values)]] += 1

        def padded(j: int, cell: str) -> str:
            return ("  " * (j > 0) + cell).ljust(widths[j]) if j in self.labels else cell.rjust(widths[j])

        title = textwrap.wrap(self.title, total, break_on_hyphens=False)
        rows = ["".join(padded(j, cell) for j, cell in enumerate(row)).rstrip() for row in self.data]
        if self.headed:
            return [*title, rows[0], "-" * total, *rows[1:], "=" * total]
        return [*(line.center(total).rstrip() for line in title), "=" * total, *rows, "=" * total]

    def as_text(self, **_: Any) -> str:
        return "\n".join(self.lines(self.widths, max(_LEAST_WIDTH, sum(self.widths))))

    def as_csv(self, **_: Any) -> str:
        return _csv([[self.title], *self.data])

    def as_html(self, **_: Any) -> str:
        def tagged(i: int, j: int, cell: str) -> str:
            tag = "th" if j in self.labels or (self.headed and i == 0) else "td"
            return f"<{tag}>{html.escape(cell)}</{tag}>"

        rows = [f"<tr>{''.join(tagged(i, *each) for each in enumerate(row))}</tr>" for i, row in enumerate(self.data)]
        caption = f"<caption>{html.escape(self.title)}</caption>"
        return "\n".join([f'<table class="simpletable {_NO_MATHS}">', caption, *rows, "</table>"])

    def as_latex_tabular(self, center: bool = True, **_: Any) -> str:
        aligns = "".join("l" if j in self.labels else "r" for j in range(len(self[0])))
        rows = [" & ".join(map(latex_safe, row)) + r" \\" for row in self.data]
        rows[1:1] = [r"\midrule"] * self.headed
        lines = [latex_safe(self.title), "", rf"\begin{{tabular}}{{{aligns}}}", r"\toprule", *rows, r"\bottomrule"]
        return "\n".join([r"\begin{center}"] * center + [*lines, r"\end{tabular}"] + [r"\end{center}"] * center)


class Report(Summary):
    """A header, blocks that share their columns, and lines of text."""

    def __init__(self, tables: Sequence[Table], lines: Iterable[str]) -> None:
        super().__init__()
        self.tables = list(tables)
        self.add_extra_txt([one_line(line) for line in lines])

    @property
    def _lines(self) -> list[str]:
        return (self.extra_txt or "").splitlines()

    def __repr__(self) -> str:
        return self.as_text()

    def as_text(self) -> str:
        own = [table for table in self.tables if isinstance(table, Table)]
        shared = [max(column) for column in zip_longest(*(each.widths for each in own if each.headed), fillvalue=0)]
        total = max(_LEAST_WIDTH, sum(shared), *(sum(table.widths) for table in own))
        lines = []
        for table in self.tables:
            if isinstance(table, Table):
                lines += table.lines(shared[: len(table.widths)] if table.headed else table.widths, total)
            else:
                lines.append(table.as_text())
        for line in self._lines:
            lines += textwrap.wrap(line, total, subsequent_indent="    ", break_on_hyphens=False) or [""]
        return "\n".join(lines)

    def as_csv(self) -> str:
        return "\n".join([*(table.as_csv() for table in self.tables), _csv([line.strip()] for line in self._lines)])

    def as_html(self) -> str:
        text = "<br/>\n".join(map(html.escape, self._lines))
        return "\n".join([*(table.as_html() for table in self.tables), f'<p class="{_NO_MATHS}">{text}</p>'])

    def as_latex(self) -> str:
        text = (rf"\noindent {latex_safe(line.strip())}" for line in self._lines)
        return "\n\n".join([*(table.as_latex_tabular() for table in self.tables), *text])


def _csv(rows: Iterable[Sequence[str]]) -> str:
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows([csv_safe(cell) for cell in row] for row in rows)
    return out.getvalue()
