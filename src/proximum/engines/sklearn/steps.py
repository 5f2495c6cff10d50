"""The steps of a Pipeline."""

from typing import Any

from sklearn.pipeline import Pipeline


def steps_of(model: Any, *, samplers: bool = True) -> list[Any]:
    """The steps of a pipeline and of those within it. Any other model is its own only step."""
    if not isinstance(model, Pipeline):
        return [model] if samplers or not is_sampler(model) else []
    active = [step for _, step in model.steps[:-1] if not is_skipped(step)]
    parts = [*active, model.steps[-1][1]]
    return [step for part in parts for step in steps_of(part, samplers=samplers)]


def is_sampler(step: Any) -> bool:
    """Whether this is a step of imbalanced-learn's that acts in fit alone."""
    return hasattr(step, "fit_resample")


def is_skipped(step: Any) -> bool:
    """Whether this stands for no step at all."""
    return step in (None, "passthrough")
