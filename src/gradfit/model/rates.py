"""Totals as rates: successes among trials, and Tweedie's amounts over an exposure.

The target is divided by the row's size, and its weight is multiplied by it.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gradfit.engine.arrays import to_host
from gradfit.engine.blocks.block import Block
from gradfit.engine.dataset import Dataset
from gradfit.engine.losses import Loss
from gradfit.engine.objective.loss_choice import named_loss
from gradfit.errors import InputError
from gradfit.model.inference.weights import SIZE, row_weights
from gradfit.output.wording import option, option_name, shown


def as_rates(dataset: Dataset, requested: str | Loss) -> Dataset:
    """The dataset that the loss is fitted to. Most are left as they are."""
    loss = None if requested == "auto" else named_loss(requested)
    if "trials" in dataset.extras:
        _check_trials(dataset, loss)
        dataset, change = replace(dataset, labels=None), _per_trial
    elif dataset.exposure and loss and loss.weighs_by_exposure:
        change = _per_exposure
    else:
        return dataset
    held_out = dataset.held_out and dataset.held_out.transform(change)
    return replace(dataset, source=dataset.source.transform(change), held_out=held_out)


def _check_trials(dataset: Dataset, loss: Loss | None) -> None:
    target, trials = shown(dataset.target), shown(dataset.extras["trials"].name)
    if loss and not loss.on_proportions:
        raise InputError(f"{option_name('trials')} needs the logistic or probit loss, not {loss.name}.")
    if dataset.labels is not None and dataset.labels != (False, True):
        raise InputError(f"With {option_name('trials')}, {target} must count the successes, but it holds labels.")
    impossible, fractions, above_one = dataset.source.reduce(_inspect)
    if impossible:
        raise InputError(
            f"{target} must lie between 0 and the number of trials in {trials}, but a row has "
            f"{impossible[0][0]:g} out of {impossible[0][1]:g}."
        )
    if fractions and not above_one:
        raise InputError(
            f"With {option_name('trials')}, {target} must count the successes, but it holds proportions. For those, "
            f"give {trials} as the weights, with {option('weight_kind', 'precision')} and {option('loss', 'logistic')}."
        )


def _inspect(block: Block) -> tuple[list[tuple[float, float]], bool, bool]:
    y, trials = to_host(block.y), to_host(block.extras["trials"])
    bad = np.flatnonzero(~((y >= 0) & (y <= trials) & (trials < np.inf)))[:1]
    return list(zip(y[bad].tolist(), trials[bad].tolist(), strict=True)), bool((y % 1).any()), bool((y > 1).any())


def _per_trial(block: Block) -> Block:
    return _divided(block, "trials")


def _per_exposure(block: Block) -> Block:
    assert block.offset is not None
    if "exposure" in block.extras:  # the offset holds the user's own as well
        return _divided(replace(block, offset=block.offset - np.log(block.extras["exposure"])), "exposure")
    return _divided(replace(block, offset=None, extras=block.extras | {"exposure": np.exp(block.offset)}), "exposure")


def _divided(block: Block, key: str) -> Block:
    size = block.extras[key]
    extras = {SIZE if name == key else name: values for name, values in block.extras.items()}
    return replace(block, y=block.y / (size + (size == 0)), weights=row_weights(block) * size, extras=extras)
