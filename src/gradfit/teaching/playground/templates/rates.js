// Which learning rates are worth offering, and which one to suggest.

import { mean, range } from "./algebra.js";
import { Run } from "./run.js";

const TRIAL_STEPS = 300;

/** The slider's ends, as powers of ten. Without a stability limit, a rate is taken to be the length of a step. */
export function rateDecades(run) {
  const { problem } = run;
  const distance = Math.max(...run.point(0).map((entry, j) => Math.abs(entry - problem.centre[j])));
  const top = Math.log10(run.stableRate ?? Math.max(distance, ...problem.reach));
  return [Math.floor(top - (run.stableRate ? 3 : 4)), Math.ceil(top + 0.5)];
}

/**
 * Tries round rates. It takes the smallest that arrives with time to spare, whose steps are the easiest to follow,
 * or else the smallest that nearly arrives, or else the one that gets lowest.
 */
export function suggestedRate(problem, recipe, config, orders) {
  const steps = Math.min(recipe.steps, TRIAL_STEPS);
  const trial = (lr, count) => new Run(problem, { ...recipe, lr }, config, orders, count);
  const blank = trial(1, 0);
  const [low, high] = rateDecades(blank);
  const rates = range(high - low)
    .flatMap((decade) => [1, 2, 5].map((digit) => Number(`${digit}e${low + decade}`)))
    .filter((lr) => lr < 0.95 * (blank.stableRate ?? Infinity));
  if (!problem.hasMinimum) return rates.at(blank.stableRate ? -4 : -8);
  let nearly = null;
  let best = { lr: rates[0], value: Infinity };
  for (const lr of rates) {
    const run = trial(lr, steps);
    // A rate that first throws the run far uphill is a poor example, even if it recovers.
    const highest = Math.max(...range(Math.min(steps, 20)).map((step) => run.value(step + 1)));
    if (highest - run.value(0) > run.value(0) - problem.lowest + run.goal.tolerance && !recipe.batch) continue;
    const late = [0.6, 0.7, 0.8, 0.9, 1].map((share) => run.value(Math.ceil(share * steps)));
    const { value: goal, tolerance } = run.goal;
    if (late.every((value) => value - goal <= tolerance)) return lr;
    if (mean(late) - goal <= 1e-3 * (run.value(0) - goal)) nearly ??= lr;
    if (mean(late) < best.value) best = { lr, value: mean(late) };
  }
  return nearly ?? best.lr;
}
