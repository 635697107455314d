"""The options of `trainers.rl` that belong to one reward source. They reach it in `Request.options`."""

from collections.abc import Callable

from luster.cli.judging import budget_option, judge_option, shots_option, source_option, study_option


def reward_options(command: Callable[..., None]) -> Callable[..., None]:
    return source_option(study_option(judge_option(shots_option(budget_option(command)))))
