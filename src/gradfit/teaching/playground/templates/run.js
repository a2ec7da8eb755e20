// One descent, with every step kept. It takes the same steps as the loop in Python.

import { range, softThreshold } from "./algebra.js";

const MOST_STEPS = 100_000;
const MOST_WORK = 4e8; // multiplications, roughly
const RUNAWAY = 1e9; // times the size of the problem
const [EARLY_SAMPLES, LATER_SAMPLES] = [50, 130];

/** The longest run that leaves the page responsive. */
export function mostSteps(problem, batch) {
  const rows = batch || (problem.quadratic ? problem.size : problem.rows);
  const rowCost = 2 * problem.size + (batch ? 150 : 15);
  return Math.min(MOST_STEPS, Math.floor(1e6 / problem.size), Math.floor(MOST_WORK / (rows * rowCost)));
}

export class Run {
  /**
   * `recipe` holds the optimizer's settings. As in Python, a run ends at the end of an epoch, unless `exactSteps` is
   * given. Update number `step` leads from point(step − 1) to point(step).
   */
  constructor(problem, recipe, config, orders, exactSteps = null) {
    Object.assign(this, { problem, recipe, orders, rule: config.rules[recipe.rule] });
    this.factor = config.schedules[recipe.schedule].factor;
    this.options = this.rule.options.map(([name]) => Number(recipe.options[name]));
    this.batches = recipe.batch ? Math.ceil(problem.rows / recipe.batch) : 1;
    const wanted = Math.min(recipe.steps, mostSteps(problem, recipe.batch));
    this.planned = exactSteps ?? Math.ceil(wanted / this.batches) * this.batches;
    const room = () => new Float64Array((this.planned + 1) * problem.size);
    [this.path, this.gradients, this.ms, this.vs] = range(4).map(room);
    this.values = new Map();
    this.steps = this.descend();
  }

  /** Fills the record, and returns the number of steps. A run that has blown up is cut short. */
  descend() {
    const { problem, path, gradients, ms, vs, options } = this;
    const { size, l1, centre, reach } = problem;
    const { update } = this.rule;
    const point = problem.fromUnits(this.recipe.start);
    const bounds = point.map((entry, j) => RUNAWAY * (Math.abs(entry) + Math.abs(centre[j]) + reach[j]));
    const gradient = new Float64Array(size);
    const out = new Float64Array(4);
    path.set(point);
    let moved = true;
    for (let step = 1; step <= this.planned; step++) {
      // A run that has come to rest, to the last bit, still has the same gradient.
      if (moved || this.batches > 1) problem.gradient(point, gradient, this.batch(step));
      moved = false;
      const lr = this.rate(step);
      let excursion = 0;
      for (let j = 0, at = step * size; j < size; j++, at++) {
        update(gradient[j], ms[at - size], vs[at - size], lr, step, options, out);
        point[j] = l1[j] ? softThreshold(point[j] + out[0], out[3] * l1[j]) : point[j] + out[0];
        moved ||= point[j] !== path[at - size];
        path[at] = point[j];
        gradients[at] = gradient[j];
        ms[at] = out[1];
        vs[at] = out[2];
        excursion = Math.max(excursion, Math.abs(point[j]) / bounds[j]);
      }
      this.blownUp = !(excursion < 1);
      if (this.blownUp) return excursion < 1e50 ? step : step - 1;
    }
    return this.planned;
  }

  rate(step) {
    return this.recipe.lr * this.factor(step - 1);
  }

  /** The indices of the rows that an update uses, or null for all. */
  batch(step) {
    if (this.batches === 1) return null;
    const first = ((step - 1) % this.batches) * this.recipe.batch;
    return this.orders.epoch(Math.floor((step - 1) / this.batches)).subarray(first, first + this.recipe.batch);
  }

  /** A step's part of the path, or of another of the records. Past the end, the last. */
  point(step, record = this.path) {
    const first = Math.min(step, this.steps) * this.problem.size;
    return record.subarray(first, first + this.problem.size);
  }

  /** The objective on all the rows. It can cost more than a step, so it is found only when asked for. */
  value(step) {
    if (!this.values.has(step)) this.values.set(step, this.problem.value(this.point(step)));
    return this.values.get(step);
  }

  /** The steps at which the loss curve is drawn. The stride is odd, so that both sides of a zigzag show. */
  get samples() {
    const stride = Math.floor(this.steps / LATER_SAMPLES) | 1;
    const steps = [];
    for (let step = 0; step < this.steps; step += step < EARLY_SAMPLES ? 1 : stride) steps.push(step);
    return [...steps, this.steps];
  }

  get goal() {
    return this.problem.goal(this.point(this.steps), this.value(0));
  }

  /** The rate above which batch descent can't converge, by the curvature at the optimum. Null if the rule has none. */
  get stableRate() {
    const rate = this.rule.stableRate?.(this.problem.curvatures[1], this.options);
    return rate > 0 && rate < Infinity ? rate : null;
  }

  /** The first sampled step from which it stays at its goal, or null. */
  get arrival() {
    const { value, tolerance } = this.goal;
    const samples = this.samples;
    const place = samples.findLastIndex((step) => !(this.value(step) - value <= tolerance)) + 1;
    // A run that swings through the minimum at its last step hasn't arrived.
    const stays = place < samples.length && samples[place] <= 0.97 * this.steps;
    return stays && this.problem.hasMinimum && !this.blownUp ? samples[place] : null;
  }
}
