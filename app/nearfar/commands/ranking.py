"""The options that name ranking settings."""

import argparse

RANKING = (
    "w",
    "window",
    "reach",
    "far_limit",
    "fusion",
    "prior",
    "depth_exponent",
    "half_life_days",
    "episode_penalty",
)


def add_ranking(parser: argparse.ArgumentParser, title: str) -> None:
    add = parser.add_argument_group(title).add_argument
    add("-w", "--w", type=float, metavar="0..1", help="what a far vote is worth")
    add("--window", type=int, metavar="N", help="how many of the newest memories are near")
    add("--reach", type=_count_or_all, metavar="N|all", help="positions searched")
    add("--far-limit", type=_count_or_all, metavar="N|all", help="most far rows that may vote")
    add("--fusion", choices=("absolute", "rrf", "relative"))
    add("--prior", choices=("step", "depth", "age"))
    add("--depth-exponent", type=float, metavar="X", help="how fast the depth prior falls")
    add("--half-life-days", type=float, metavar="X", help="of the age prior")
    add("--episode-penalty", action=argparse.BooleanOptionalAction, help="demote what an episode closed")


def _count_or_all(text: str) -> int | str:
    if text != "all" and not text.isdecimal():
        raise argparse.ArgumentTypeError("should be a whole number, or all")
    return text if text == "all" else int(text)
