"""Choosing a size, and then a method, by forecasts of held-out rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpssm.backend.compiling import in_parallel
from gpssm.model.member import Member
from gpssm.selection.holdout import Holdout
from gpssm.selection.outcome import Outcome, some, unjudged
from gpssm.training.budget import Budget
from gpssm.training.changes import for_method, with_covering_points
from gpssm.training.diagnosis import diagnose
from gpssm.training.problem import Problem
from gpssm.training.rounds import with_posteriors

JUDGING_ROUNDS, METHOD_ROUNDS = 6, 12
SIMPLICITY_MARGIN = 1.1  # a smaller model leads unless it scores worse by this factor
METHOD_MARGIN = 1.15  # likewise a more exact method, whose score differs by 4% from luck alone
LINEARISATION_LIMIT = 0.1  # the share of equation 4 above which particles are tried
COVER_LIMIT = 0.01  # and the GP variance's share, above which twice the inducing points are


class Judged(NamedTuple):
    member: Member
    scores: dict[str, float]  # by horizon

    @property
    def score(self) -> float:
        """The geometric mean, so that a horizon counts the same however hard it is."""
        return float(np.exp(np.log(list(self.scores.values())).mean()))


def by_forecasts(
    part: Problem, holdout: Holdout, finalists: Sequence[Member], budget: Budget
) -> Outcome:
    """`part` holds the rows that are not held out."""

    def judge(members: Sequence[Member], rounds: int, stage: str) -> list[Judged]:
        members = with_posteriors(part, members, rounds, budget, stage)
        if budget.interrupted:
            return []
        entries = map(Judged, members, in_parallel(holdout.scores, members), strict=True)
        return [entry for entry in entries if np.isfinite(entry.score)]

    judged = judge(finalists, JUDGING_ROUNDS, "learning posteriors")
    if budget.interrupted:
        return unjudged(finalists)
    lead = _simplest(some(judged, budget))
    if not budget.spent() and _lacks_points(part, lead.member):
        grown = with_covering_points(part, lead.member, 2 * lead.member.model.structure.inducing)
        if grown is not lead.member:
            judged += judge([grown], JUDGING_ROUNDS, "more inducing points")
    lead = chosen = _simplest(judged)
    reasons = [
        "The leading model is the smallest that scored within "
        f"{SIMPLICITY_MARGIN - 1:.0%} of the best on held-out rows."
    ]
    if part.task.options.method == "auto" and not budget.spent():
        methods, reason = _more_exact_methods(part, lead.member)
        reasons.append(reason)
        for method in methods:
            if budget.spent():
                break
            for entry in judge([for_method(part, lead.member, method)], METHOD_ROUNDS, method):
                judged.append(entry)
                chosen = entry if entry.score <= METHOD_MARGIN * lead.score else chosen
                reasons.append(
                    f"{method} scored {entry.score / lead.score:.2f} times what adf did."
                )
        reasons += [
            f"The method is {chosen.member.method}: the most exact that came within "
            f"{METHOD_MARGIN - 1:.0%} of adf."
        ] * bool(methods)
    judged.sort(key=lambda entry: entry.score)
    table = [
        {**one.member.description, **one.scores, "score": one.score, "kept": one is chosen}
        for one in judged
    ]
    baseline = next((one.member for one in judged if one.member.linear), None)
    return Outcome([chosen.member], baseline, table, reasons)


def _simplest(judged: Sequence[Judged]) -> Judged:
    """Within one size, the objective on the training rows says more than a few held-out ones."""

    def size(entry: Judged) -> tuple[int, int, float]:
        structure = entry.member.model.structure
        return structure.states, structure.all_inducing, -max(entry.member.curve)

    best = min(entry.score for entry in judged)
    return min((entry for entry in judged if entry.score <= SIMPLICITY_MARGIN * best), key=size)


def _lacks_points(part: Problem, member: Member) -> bool:
    # Continuous time starts with twice as many.
    if member.linear or part.task.options.inducing is not None or part.task.units.continuous:
        return False
    return diagnose(part, member).shares["gp_variance"] > COVER_LIMIT


def _more_exact_methods(part: Problem, member: Member) -> tuple[list[str], str]:
    """Moment matching biases f where it bends, by more than a short holdout can show.

    So the smoother, and after it particles, take over unless they forecast clearly worse.
    """
    if member.linear:
        return [], "The method is adf, as the leading model is linear."
    share = diagnose(part, member).shares["linearisation"]
    limited = share > LINEARISATION_LIMIT
    reason = (
        f"Linearisation error was {share:.0%} of the process noise under a Gaussian smoother, "
        f"{'over' if limited else 'within'} the limit of {LINEARISATION_LIMIT:.0%}, "
        f"so particles were {'' if limited else 'not '}tried."
    )
    if part.task.units.continuous and not limited:
        return [], f"{reason} The method is adf, as its short steps are nearly linear."
    # The optimal chain is the less biased, but takes minutes on more states or a long record.
    affordable = member.model.structure.states == 1 and not part.of_long_record
    return ["optimal" if affordable else "slf", *["particle"] * limited], reason
