"""A finished study: its records, their averages, and its files."""

import json
import os
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from propreg.errors import PropregError
from propreg.importing import first_use
from propreg.io.paths import checked_path
from propreg.robustness import figures
from propreg.robustness.settings import Settings

_CELL = ["scenario", "delta", "family"]
_NOT_MEASURES = ["converged", "error", "warnings", "rhat", "ess", "divergences", "seconds", "fit_seconds"]


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """What `study` gives. docs/robustness.md defines the measures.

    Attributes
    ----------
    fits
        A row for each fit: `replicate`, `family`, `scenario` and `delta`; its measures; and `converged`, `rhat`,
        `ess`, `divergences`, `error`, `warnings`, and its CPU time with (`seconds`) and without the measures.
    elapsed
        Seconds by the clock, over all the runs that it took.
    """

    settings: Settings
    fits: pd.DataFrame
    elapsed: float

    @property
    def variance_reference(self) -> str:
        """The family whose variance the others' are divided by: the paper's choice if it was fitted, or the first."""
        return "fb" if "fb" in self.settings.families else self.settings.families[0]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each `scenario`, `delta`, `family` and `measure`.

        It has the `mean` over `count` replicates, its Monte Carlo error `se`, the `median`, and the mean of the
        converged fits alone. `diff` is the mean difference from the first family on the same data, with `diff_se`.
        """
        fits = self.fits.set_index([*_CELL, "replicate"])
        measures = fits.drop(columns=_NOT_MEASURES, errors="ignore")
        variances = measures.filter(like="variance_x")
        ratios = variances / _of_family(variances, self.variance_reference)
        measures = measures.drop(columns=variances.columns).assign(
            **{name.replace("variance", "variance_ratio"): ratios[name] for name in ratios},
            variance_ratio_min=ratios.min(axis=1),
            variance_ratio_max=ratios.max(axis=1),
            unconverged=1.0 - fits["converged"],
        )
        cells = measures.groupby(_CELL)
        differences = (measures - _of_family(measures, self.settings.families[0])).groupby(_CELL)
        columns = {
            "mean": cells.mean(),
            "se": cells.sem(),
            "median": cells.median(),
            "count": cells.count(),
            "mean_converged": measures.where(fits["converged"], axis=0).groupby(_CELL).mean(),
            "diff": differences.mean(),
            "diff_se": differences.sem(),
        }
        order = [(*case, family) for case in self.settings.contaminations for family in self.settings.families]
        table = pd.DataFrame({name: each.loc[order].stack(future_stack=True) for name, each in columns.items()})
        return table[table["count"] > 0].rename_axis([*_CELL, "measure"]).reset_index()

    @property
    def convergence(self) -> pd.DataFrame:
        """By family: the `fits`, those that `failed`, and the `unconverged` (failures included) with their `share`.

        The last three columns count the fits that missed by much, by R-hat of 1.05 or more or by divergences in over
        1% of the draws, and give the CPU time of a fit with its measures.
        """
        fits, draws = self.fits, self.settings.draws * self.settings.chains
        flags = {
            "fits": 1,
            "failed": fits["error"] != "",
            "unconverged": ~fits["converged"],
            "high_rhat": fits["rhat"] >= 1.05,
            "many_divergences": fits["divergences"] > 0.01 * draws,
        }
        table = pd.DataFrame(flags).groupby(fits["family"]).sum()
        table.insert(3, "share", table["unconverged"] / table["fits"])
        return table.assign(seconds_a_fit=fits.groupby("family")["seconds"].mean()).loc[list(self.settings.families)]

    def plot(self, kind: str = "curve_distance", scenario: str | None = None) -> Any:
        """A matplotlib figure: the counterpart of one of the paper's.

        `kind` is "coefficients" (figures 3 to 5, for one `scenario`), "kl" (6), "curve_distance" (7), "waic1" (8),
        "variance_ratio" (10), or any other measure of `table`.
        """
        with first_use:
            from matplotlib import pyplot

        figures.check(self.table, self.settings, kind, scenario)
        return figures.draw(pyplot.figure(), self.table, self.settings, self.variance_reference, kind, scenario)

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write table.csv, convergence.csv, run.json and the figures as PNG into a folder, and return their paths."""
        with first_use:
            from matplotlib.figure import Figure

        folder, pictures = checked_path(folder, "folder"), figures.of_paper(self.table, self.settings)
        paths = [folder / name for name in ("table.csv", "convergence.csv", "run.json", *pictures)]
        times = {"elapsed_seconds": round(self.elapsed, 1), "cpu_seconds": round(self.fits["seconds"].sum(), 1)}
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self.table.to_csv(paths[0], index=False, float_format="%.5g")
            self.convergence.to_csv(paths[1], float_format="%.4g")
            paths[2].write_text(json.dumps(asdict(self.settings) | {"fits": len(self.fits)} | times, indent=2) + "\n")
            for name, choice in pictures.items():
                figure = figures.draw(Figure(), self.table, self.settings, self.variance_reference, *choice)
                figure.savefig(folder / name, dpi=80)
        except OSError as error:
            raise PropregError(f"The study's files cannot be written: {error}. Choose another `folder`.") from None
        return paths

    def __repr__(self) -> str:
        title = f"Robustness study: {len(self.fits):,} fits in {self.elapsed / 60:.1f} minutes"
        parts = [title, self.convergence.to_string(float_format="{:.3g}".format)]
        if len(distances := self.table[self.table["measure"] == "curve_distance"].query("delta != 0.5")):
            wide = distances.pivot_table("mean", ["scenario", "delta"], "family", sort=False)
            parts.append("Mean curve distance from the clean fit\n" + wide.to_string(float_format="{:.4f}".format))
        return "\n\n".join(parts)


def _of_family(values: pd.DataFrame, family: str) -> pd.DataFrame:
    """In each row, the values that this family has on the same data."""
    return values.xs(family, level="family").reindex(values.index.droplevel("family")).set_axis(values.index)
