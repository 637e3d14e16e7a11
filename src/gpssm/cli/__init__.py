"""The `gpssm` command.

Its modules import the numerical libraries inside functions, so that `--help` answers at once.
"""

import click

from gpssm.cli import demo, evaluate, fit, forecast, smooth, suggest


@click.group(
    commands=[
        demo.demo,
        fit.fit,
        forecast.forecast,
        smooth.smooth,
        evaluate.evaluate,
        suggest.suggest,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="gpssm", message="gpssm %(version)s")
def main() -> None:
    """Learn a system's dynamics from noisy time series. To see how, run: gpssm demo"""
