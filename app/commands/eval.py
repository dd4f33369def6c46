"""`nearfar eval`."""

import argparse
from pathlib import Path

from app.commands import Commands
from app.errors import InvalidInputError, NearfarError


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "eval",
        help="measure what a far vote buys and costs on labelled data",
        description="Ask labelled queries with their answers near, far and deep, and score a plan's arms. "
        "With no plan, it sweeps w around your settings. It works in a scratch store, never in yours.",
    )
    parser.add_argument(
        "data",
        type=Path,
        metavar="DATA",
        help="a folder with memories.jsonl and queries.jsonl, or the JSON file of LongMemEval or LoCoMo",
    )
    plans = parser.add_mutually_exclusive_group()
    plans.add_argument("--plan", type=Path, metavar="FILE", help="a TOML plan: arms, strata and rule")
    plans.add_argument("--scenes", action="store_true", help="score your settings with one scene a namespace")
    parser.add_argument(
        "--print-plan", action="store_true", help="check the data and the plan, print the plan and stop"
    )
    parser.add_argument(
        "--out", type=Path, default=Path("nearfar-eval"), metavar="DIR", help="for the results (nearfar-eval)"
    )
    parser.add_argument(
        "--cache", type=Path, metavar="DIR", help="keep the memories' embeddings for later runs"
    )
    parser.add_argument("--embed", action="store_true", help="ignore the data's vectors and embed its text")
    parser.add_argument("--speaker", metavar="NAME", help="keep only this speaker's memories")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from app.evaluation import built_in
    from app.evaluation.files import read_text
    from app.evaluation.instrument import REPORT, evaluate, read_data
    from app.evaluation.plan import parse_plan
    from app.main import open_service
    from app.settings import load_settings

    settings = load_settings()
    text = None if arguments.plan is None else read_text(arguments.plan)
    data = read_data(arguments.data, with_vectors=not arguments.embed, speaker=arguments.speaker)
    if text is None:
        ranking, rows = settings.ranking(), len(data.rows)
        text = built_in.scene_by_scene(ranking) if arguments.scenes else built_in.sweep_of_w(ranking, rows)
    plan = parse_plan(text, arguments.plan or Path("the built-in plan"), len(data.rows))
    if arguments.print_plan:
        print(plan.text, end="")
        return

    try:
        findings = evaluate(open_service, settings, data, plan, arguments.out, arguments.cache)
    except OSError as error:
        place = error.filename or arguments.out
        raise InvalidInputError(
            f"{place}: {error.strerror}; name a folder with room that you may write to"
        ) from None
    print(f"{findings.text}\nThe whole report is {arguments.out / REPORT}.")
    if failures := findings.controls.first_failure:
        named = "; ".join(f"“{control}”, first at {where}" for control, where in failures.items())
        raise NearfarError(f"a control failed, so the figures are void: {named}")
