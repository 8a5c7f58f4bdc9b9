"""Execute the tutorials in source/, and write each as a Markdown page with its output and figures.

Jupytext and nbconvert run the Python ones, and knitr the R one. An error or any warning fails the build.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import jupytext
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbconvert import MarkdownExporter
from traitlets.config import Config

HERE = Path(__file__).resolve().parent
SOURCE = HERE / "source"
R_PACKAGES = ["knitr", "reticulate", "betareg", "loo", "posterior", "emmeans"]


class Failed(Exception):
    """A tutorial raised an error or a warning."""


def refuse_warnings(stderr: str) -> None:
    # A machine's first fit announces that it is compiling, which is no warning.
    if lines := [line for line in stderr.splitlines() if line and not line.startswith("propreg is compiling")]:
        raise Failed("\n".join(lines))


def run_python(source: Path, pages: Path, work: Path) -> None:
    notebook = jupytext.read(source)
    notebook.cells.insert(0, jupytext.read(SOURCE / "setup.py").cells[0])
    notebook.cells[0].metadata.tags = ["hide"]
    config = Config({"KernelManager": {"transport": "ipc", "ip": str(work / "kernel")}}) if os.name == "posix" else None
    client = NotebookClient(notebook, kernel_name="python3", config=config or Config())
    try:
        client.execute(cwd=work)
    except CellExecutionError as error:
        raise Failed(str(error)) from None
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    refuse_warnings("".join(output.text for cell in cells for output in cell.outputs if output.get("name") == "stderr"))
    for cell in cells:
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
        if "alt" in cell.metadata:
            # A cell that describes a figure shows the figure, and not the Axes that its last line returns.
            cell.outputs = [output for output in cell.outputs if output.output_type != "execute_result"]

    config = Config({"TagRemovePreprocessor": {"remove_cell_tags": {"hide"}}})
    config.CoalesceStreamsPreprocessor.enabled = True
    exporter = MarkdownExporter(config, template_file=str(SOURCE / "page.md.j2"))
    text, made = exporter.from_notebook_node(notebook, {"unique_key": source.stem, "output_files_dir": "figures"})
    (pages / source.name).write_text(text.strip() + "\n", encoding="utf-8")
    for name, image in made["outputs"].items():
        (pages / name).write_bytes(image)


def run_r(source: Path, pages: Path, work: Path) -> None:
    command = [find_rscript(), SOURCE / "knit.R", source, HERE.parent, pages]
    environment = os.environ | {"RETICULATE_PYTHON": sys.executable, "LC_ALL": "C.UTF-8"}
    done = subprocess.run(command, cwd=work, env=environment, capture_output=True, encoding="utf-8")
    if done.returncode:
        raise Failed(done.stdout + done.stderr)
    refuse_warnings(done.stderr)


def find_rscript() -> str | None:
    """The first R that has the packages, from the places in which .ci/r.sh looks."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("PROPREG_R_ENV") or cache / "propreg-r")
    for rscript in filter(None, map(shutil.which, [folder / "bin" / "Rscript", "Rscript"])):
        probe = [rscript, "-e", "find.package(commandArgs(TRUE))", *R_PACKAGES]
        if subprocess.run(probe, capture_output=True).returncode == 0:
            return rscript
    return None


def build(source: Path, check: bool) -> tuple[bool, str]:
    """Whether all is well, and what to tell the user. A page is replaced only if its tutorial has run to the end."""
    in_r = source.suffix == ".Rmd"
    if in_r and not find_rscript():
        required = bool(os.environ.get("PROPREG_REQUIRE_R"))
        return not required, f"{'FAILED' if required else 'skipped'}: found no R with {', '.join(R_PACKAGES)}"
    with tempfile.TemporaryDirectory() as pages, tempfile.TemporaryDirectory() as work:
        Path(pages, "figures").mkdir()
        try:
            (run_r if in_r else run_python)(source, Path(pages), Path(work))
        except Failed as failure:
            return False, f"FAILED\n{failure}"
        if not check:
            for figure in HERE.glob(f"figures/{source.stem}_*"):
                figure.unlink()
            shutil.copytree(Path(pages, "figures"), HERE / "figures", dirs_exist_ok=True)
            shutil.copy(Path(pages, f"{source.stem}.md"), HERE)
    return True, "ran" if check else "written"


def main() -> int:
    sources = {path.stem: path for path in sorted(SOURCE.glob("*md"))}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all: {', '.join(sources)}")
    parser.add_argument("--check", action="store_true", help="execute the tutorials, and write nothing")
    arguments = parser.parse_args()
    names = arguments.names or list(sources)
    if unknown := [name for name in names if name not in sources]:
        parser.error(f"there is no tutorial called {unknown[0]}; choose from {', '.join(sources)}")

    # The tutorials must run this checkout's propreg, even if another is installed.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(HERE.parent), os.environ.get("PYTHONPATH")]))
    # Whether a progress bar appears would otherwise depend on the machine's speed.
    os.environ["TQDM_DELAY"] = "inf"
    passed = True
    with ProcessPoolExecutor(2) as pool:
        runs = {name: pool.submit(build, sources[name], arguments.check) for name in names}
        for name, run in runs.items():
            well, message = run.result()
            print(f"{name}: {message}", flush=True)
            passed &= well
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
