// Says what a run does, and what to try next.

import { dot, mean } from "./algebra.js";

const NARROW = 15; // the condition number from which a bowl counts as a valley

/**
 * `state` and `advice` are keys of the page's words, and `numbers` fills their blanks. Every advice but "none" is also
 * an action that the page can take.
 */
export function diagnose(run) {
  const numbers = { loss: run.value(run.steps), lowest: run.problem.lowest, limit: run.stableRate, step: run.arrival };
  const [state, advice] = classify(run, numbers);
  return { state, advice, numbers };
}

function classify(run, { loss, lowest, limit, step: arrival }) {
  const { problem, recipe, steps } = run;
  const late = movement(run, Math.floor(0.75 * steps) - 2, steps);
  const early = movement(run, 0, Math.min(steps, 10));
  const halfway = run.value(Math.floor(steps / 2));
  const stochastic = run.batches > 1;
  const steady = recipe.schedule === "constant";
  const tooFast = limit !== null && run.rate(Math.max(steps, 1)) > limit * (1 + 1e-9);

  if (lowest === -Infinity && loss < Math.min(halfway, run.value(0)) && late.growing) return ["falling", "none"];
  // Just past the limit the growth is slow, but on a quadratic it is certain.
  const certain = tooFast && steady && !stochastic && problem.quadratic && late.growing;
  // A loss with a bounded slope doesn't overflow. It stays far above where it began.
  const [middle, end] = [0.4, 0.7].map((share) => meanValue(run, share * steps, (share + 0.3) * steps));
  const risen = end - run.value(0) > Math.abs(run.value(0)) && end > 0.7 * middle;
  if (run.blownUp || certain || risen) return [tooFast ? "divergingPastLimit" : "diverging", "lowerRate"];
  if (arrival !== null) {
    if (run.goal.value > lowest + run.goal.tolerance) return ["localMinimum", "none"];
    return [early.reversals > 0.7 && !stochastic && arrival > 5 ? "arrivedZigzagging" : "arrived", "none"];
  }
  if (isAtSaddle(run)) return ["saddle", "none"];
  if (!problem.hasMinimum && problem.meanLoss) return ["separable", "penalise"];

  const [flattest, steepest] = problem.curvatures;
  const narrow = steepest > NARROW * flattest;
  const reshape = problem.scaled === false ? "scale" : recipe.rule === "gd" ? "momentum" : "moreSteps";
  const [excess, halfwayExcess] = [loss, halfway].map((value) => value - run.goal.value);
  if (stochastic && late.straightness < 0.8) {
    return ["jittering", narrow && reshape === "scale" ? "scale" : steady ? "decay" : "largerBatch"];
  }
  const stableInValley = narrow && limit !== null && !tooFast;
  if (late.reversals > 0.7 && excess > 0.98 * halfwayExcess && !stableInValley) {
    return ["bouncing", limit === null && steady ? "decay" : "lowerRate"];
  }
  if (!stochastic && Math.max(late.reversals, limit ? early.reversals : 0) > 0.7) {
    return stableInValley ? ["zigzaggingValley", reshape] : ["zigzagging", "lowerRate"];
  }
  if (late.straightness < 0.8 && !tooFast && run.ms.some(Boolean)) {
    return ["swinging", recipe.options[momentumOption(recipe)] > 0 ? "damp" : "lowerRate"];
  }
  if (late.straightness < 0.5 || tooFast) return ["bouncing", "lowerRate"];
  if (excess * (excess / halfwayExcess) ** 6 < run.goal.tolerance) return ["descending", "moreSteps"];
  // An adaptive rule that leaps uphill remembers the huge gradients there, so a higher rate would make it worse.
  if (limit === null && !stochastic && run.value(1) > run.value(0)) return ["crawlingAfterLeap", "lowerRate"];
  if (run.factor(steps) < 0.05 && !stochastic) return ["crawlingSchedule", "constantRate"];
  if (limit !== null && recipe.lr > limit / 5) {
    return narrow ? ["crawlingValley", reshape] : ["descending", "moreSteps"];
  }
  return limit === null && narrow && reshape === "scale" ? ["crawlingValley", "scale"] : ["crawling", "raiseRate"];
}

/** The name of the option that sets how much of its velocity a built-in rule keeps. */
export function momentumOption(recipe) {
  return { momentum: "beta", adam: "beta1" }[recipe.rule];
}

/** Between two steps: the share of moves that turn back, the distance covered per length walked, and whether moves grow. */
function movement(run, from, to) {
  const { size } = run.problem;
  const first = Math.max(from, 0);
  let [move, previous] = [new Float64Array(size), new Float64Array(size)];
  let [turns, walked, firstLength, length] = [0, 0, 0, 0];
  for (let step = first + 1; step <= to; step++) {
    [move, previous] = [previous, move];
    for (let j = 0; j < size; j++) move[j] = run.path[step * size + j] - run.path[(step - 1) * size + j];
    turns += dot(move, previous) < 0;
    length = Math.sqrt(dot(move, move));
    firstLength ||= length;
    walked += length;
  }
  const covered = Math.hypot(...run.point(to).map((entry, j) => entry - run.point(first)[j]));
  return { reversals: turns / (to - first - 1), straightness: covered / walked, growing: length > firstLength };
}

function meanValue(run, from, to) {
  return mean(run.samples.filter((step) => step >= from && step <= to + 0.5).map((step) => run.value(step)));
}

function isAtSaddle(run) {
  const { problem } = run;
  if (!problem.curvaturesAt) return false;
  const point = run.point(run.steps);
  const slope = Math.hypot(...problem.gradient(point, new Float64Array(problem.size)));
  const [least] = problem.curvaturesAt(point);
  return least < 0 && slope < -1e-3 * least * problem.reach[0];
}
