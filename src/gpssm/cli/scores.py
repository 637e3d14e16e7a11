"""Scores as part of a JSON document."""

from typing import Any

lazy from gpssm.prediction.evaluation import Evaluation

HEADLINE = ("rmse", "log_density", "coverage")


def scores_document(evaluation: Evaluation) -> dict[str, Any]:
    """Every score, after the few of free simulation that most scripts want."""
    document = evaluation.to_dict()
    simulation = {
        row["output"]: {name: row[name] for name in HEADLINE}
        for row in document["scores"]
        if (row["horizon"], row["model"]) == ("simulation", "gpssm")
    }
    return {"simulation": simulation, **document}
