"""What the site has beyond these pages: the README, the changelog, the API, and formulas as MathML."""

import html
import re
from pathlib import Path

from latex2mathml.converter import convert
from mkdocs.structure.files import File

import tseetc

ROOT = Path(__file__).parents[1]
RESULTS = (
    "inference.arm_fit.ArmFit",
    "inference.population_fit.PopulationFit",
    "io.features.Features",
    "online.recommend.Recommendation",
    "online.recommend.Prospect",
    "online.backtest.Replay",
    "online.backtest.ForecastScores",
    "simulation.solve.SolvedProblem",
    "validation.cross_check.CrossCheck",
    "validation.calibration.Calibration",
    "agents.base.Task",
    "agents.base.Mind",
)


def on_files(files, config):
    public = [getattr(tseetc, name) for name in sorted(tseetc.__all__, key=str.lower)]
    places = [".".join(filter(None, [getattr(each, "__module__", None), each.__name__])) for each in public]
    places += [f"tseetc.{place}" for place in RESULTS]
    pages = {
        "api.md": "# Python API\n\n" + "".join(f"::: {place}\n" for place in places),
        "index.md": (ROOT / "README.md").read_text(encoding="utf-8").replace("](docs/", "]("),
        "changelog.md": (ROOT / "CHANGELOG.md").read_text(encoding="utf-8").replace("](docs/", "]("),
    }
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text))
    return files


def on_page_markdown(markdown, **_):
    """Files of the repository are not on the site, so links to them become their names."""
    markdown = re.sub(r"^(```\w+) title=(\S+)$", r'\1 title="\2"', markdown, flags=re.MULTILINE)
    return re.sub(r"\[([^\]]+)\]\((?:\.\./[^)]+|LICENSE|CITATION\.cff)\)", r"\1", markdown)


def on_page_content(content, **_):
    """Browsers draw MathML themselves, so the site needs no script from elsewhere."""

    def drawn(match):
        return convert(html.unescape(match[2]), display="block" if match[1] == "div" else "inline")

    return re.sub(r'<(div|span) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', drawn, content, flags=re.DOTALL)
