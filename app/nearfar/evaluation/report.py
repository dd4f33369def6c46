"""The figures as Markdown. Each function gives sections, of which the first is also printed."""

import re
from collections.abc import Iterable, Sequence

from nearfar.evaluation.controls import Controls
from nearfar.evaluation.plan import Pooling
from nearfar.evaluation.summary import TELLING_GAIN, UPDATES, Difference, Level, PooledArm, SceneArm

_NONE = "–"
# With this many queries, a standard error is about 3 points.
_FEWEST_TO_TELL = 50
# What could start a link, a tag, an emphasis or a cell. An underscore inside a word starts nothing.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|#$|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def literal(text: str) -> str:
    """A user's words, safe in Markdown and on a terminal."""
    return _MARKUP.sub(r"\\\g<0>", printable(text))


def pooled_sections(arms: Sequence[PooledArm], pooling: Pooling, queries: int) -> list[str]:
    sections = [
        _verdicts(arms, pooling) + _advice(arms, pooling, queries),
        _against_own(arms, pooling),
        _by_half(arms, pooling),
        _displacers(arms),
    ]
    return [*sections, _by_age(arms, pooling)] if pooling.timing else sections


def _verdicts(arms: Sequence[PooledArm], pooling: Pooling) -> str:
    rule = pooling.rule

    def verdict(arm: PooledArm) -> list[str]:
        if arm.rrf_far_gain is None:
            return [_NONE, _NONE]
        mark = "†" if arm.rrf_far_gain < TELLING_GAIN else ""
        return [f"{arm.rrf_far_gain - rule.far_shortfall:+.1f}{mark}", "pass" if arm.passes else "fail"]

    table = _table(
        ["Arm", *pooling.strata, "near against own w = 0", "far needed", "Rule"],
        (
            [
                arm.name,
                *(_difference(each.against_baseline) for each in arm.strata.values()),
                _difference(arm.strata["near"].against_own_w0),
                *verdict(arm),
            ]
            for arm in arms
        ),
    )
    levels = ", ".join(
        f"{literal(name)} {each.ndcg - each.against_baseline.mean:.1f}"
        for name, each in arms[0].strata.items()
    )
    note = (
        f"NDCG@10 points ± the paired standard error. The `rrf` window arm scores {levels}.\n"
        f"To pass, an arm loses at most {rule.near_loss:g} near, and gains far what `rrf` at w = 1 and "
        f"the same reach gains, less {rule.far_shortfall:g}."
    )
    if any(arm.rrf_far_gain is not None and arm.rrf_far_gain < TELLING_GAIN for arm in arms):
        note += f"\n† `rrf` at w = 1 gains under {TELLING_GAIN:g} points here: the far side says nothing."
    return f"## Against the `rrf` window arm\n\n{table}\n{note}\n"


def _advice(arms: Sequence[PooledArm], pooling: Pooling, queries: int) -> str:
    """Only for a plan that sweeps w, and perhaps `rerank`."""
    swept = {"w": 0, "rerank": False}
    own = [arm for arm in arms if arm.settings["rerank"] == arms[0].settings["rerank"]]
    if len(own) < 2 or any(arm.settings | swept != arms[0].settings | swept for arm in arms):
        return ""
    advice = _best_w(own, pooling)
    if others := [arm for arm in arms if arm not in own]:
        advice += f"\n\nWith rerank = {str(others[0].settings['rerank']).lower()}:{_best_w(others, pooling)}"
    if queries < _FEWEST_TO_TELL:
        advice += f"\nThat may be chance: telling takes {_FEWEST_TO_TELL} queries, and this had {queries}."
    return advice + "\n"


def _best_w(arms: Sequence[PooledArm], pooling: Pooling) -> str:
    best = max(arms, key=lambda arm: sum(each.ndcg for each in arm.strata.values()))
    strata = ", ".join(map(literal, pooling.strata))
    advice = f"\nIf answers are as often in each stratum ({strata}), w = {best.settings['w']:g} scores best."
    loss = pooling.rule.near_loss
    if cheap := [arm.settings["w"] for arm in arms if arm.strata["near"].against_own_w0.mean >= -loss]:
        advice += f"\nThe largest w that costs near answers at most {loss:g} against w = 0 is {max(cheap):g}."
    return advice


def _against_own(arms: Sequence[PooledArm], pooling: Pooling) -> str:
    table = _table(
        ["Arm", *(f"{name}{of}" for of in (" level", ", w = 0", ", w = 1") for name in pooling.strata)],
        (
            [
                arm.name,
                *(f"{each.ndcg:.1f}" for each in arm.strata.values()),
                *(_difference(each.against_own_w0) for each in arm.strata.values()),
                *(_difference(each.against_own_w1) for each in arm.strata.values()),
            ]
            for arm in arms
        ),
    )
    return f"## Against the same fusion at w = 0 and w = 1\n\n{table}"


def _by_half(arms: Sequence[PooledArm], pooling: Pooling) -> str:
    table = _table(
        [
            "Arm",
            *(f"{name}, half {half}" for half in "AB" for name in pooling.strata),
            *(f"near against own w = 0, half {half}" for half in "AB"),
        ],
        (
            [
                arm.name,
                *(_difference(each.halves[half]) for half in (0, 1) for each in arm.strata.values()),
                *map(_difference, arm.strata["near"].halves_against_own_w0),
            ]
            for arm in arms
        ),
    )
    note = "Against the `rrf` window arm. Choose on A and confirm on B."
    return f"## In each half of the scenes\n\n{table}\n{note}\n"


def _displacers(arms: Sequence[PooledArm]) -> str:
    kinds = sorted({votes for arm in arms for votes in arm.strata["near"].displacers})

    def cells(arm: PooledArm) -> list[str]:
        near = arm.strata["near"]
        in_losses = sum(near.displacers_in_losses.values())
        share = f"{near.displacers_in_losses.get('far', 0) / in_losses:.0%}" if in_losses else _NONE
        return [
            arm.name,
            f"{near.pushed_out:.2f}",
            *(f"{near.displacers.get(votes, 0):,}" for votes in kinds),
            share,
        ]

    table = _table(
        ["Arm", "Pushed out, a query", *kinds, "far alone, in queries that lost"], map(cells, arms)
    )
    return f"## Displacers in the near stratum, by votes held\n\n{table}"


def _by_age(arms: Sequence[PooledArm], pooling: Pooling) -> str:
    assert pooling.timing is not None
    table = _table(
        ["Arm", *(f"{name}, {age}" for name in pooling.strata for age in ("young", "old"))],
        (
            [arm.name, *(_difference(age) for each in arm.strata.values() for age in each.ages)]
            for arm in arms
        ),
    )
    note = f"Against the same fusion at w = 0. An old answer is over {pooling.timing.window_days:g} days old."
    return f"## By the age of the answer\n\n{table}\n{note}\n"


def scene_sections(arms: Sequence[SceneArm]) -> list[str]:
    def outdated(arm: SceneArm) -> list[str]:
        if not arm.updates:
            return [_NONE]
        return [f"{arm.outdated_first / arm.updates:.0%} of {arm.updates}"]

    overall = _table(
        ["Arm", "All", "Δ NDCG@10", "Δ recall@10", "Half A", "Half B", "Outdated first"],
        (
            [
                arm.name,
                _level(arm.overall),
                _difference(arm.ndcg_difference),
                _difference(arm.recall_difference),
                *map(_level, arm.halves),
                *outdated(arm),
            ]
            for arm in arms
        ),
    )
    text = (
        f"## NDCG@10 / recall@10\n\n{overall}\nΔ is from the first arm, ± the paired standard error.\n"
        f"Outdated first: the `{UPDATES}` queries in which an older answer outranks the newest.\n"
    )
    own = _table(
        ["Arm", *arms[0].own_metrics],
        ([arm.name, *(f"{value:.1f}" for value in arm.own_metrics.values())] for arm in arms),
    )
    text += f"\n## LongMemEval's own metrics\n\n{own}" + _context_section(arms)
    if types := arms[0].types:
        table = _table(
            ["Type", "Queries", *(arm.name for arm in arms)],
            (
                [name, f"{types[name].queries:,}", *(_level(arm.types[name]) for arm in arms)]
                for name in types
            ),
        )
        text += f"\n## By type of query\n\n{table}"
    return [text]


def _context_section(arms: Sequence[SceneArm]) -> str:
    rows = [
        [
            arm.name,
            *(
                f"{each.count / each.of:.1%} of {each.of:,}" if each.of else _NONE
                for each in arm.kept + arm.empty
            ),
        ]
        for arm in arms
        if arm.kept[0].of or arm.empty[0].of
    ]
    table = _table(["Arm", "Kept", "Half A", "Half B", "Empty", "Half A", "Half B"], rows)
    note = (
        "Kept: it holds an answer, where the top five without the reranker do.\n"
        "Empty: it finds nothing, where nothing answers.\n"
    )
    return f"\n## What `/context` gives\n\n{table}\n{note}" if rows else ""


def controls_section(controls: Controls) -> str:
    table = _table(
        ["Control", "Checks", "Failed", "First failure"],
        (
            [name, f"{count:,}", f"{controls.failed[name]:,}", controls.first_failure.get(name, _NONE)]
            for name, count in controls.checked.items()
        ),
    )
    return f"## Controls\n\n{table}"


def _level(level: Level | None) -> str:
    return _NONE if level is None else f"{level.ndcg:.1f} / {level.recall:.1f}"


def _difference(difference: Difference | None) -> str:
    if difference is None:
        return _NONE
    return f"{difference.mean:+z.1f}" + ("" if difference.error is None else f" ± {difference.error:.1f}")


def _table(head: Sequence[str], body: Iterable[Sequence[str]]) -> str:
    """Padded, so that it also reads well as plain text."""
    rows = [[literal(cell) for cell in row] for row in (head, *body)]
    first, *others = (max(3, *map(len, column)) for column in zip(*rows, strict=True))
    rows.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in others)])
    return "".join(
        f"| {' | '.join([row[0].ljust(first), *map(str.rjust, row[1:], others)])} |\n" for row in rows
    )
