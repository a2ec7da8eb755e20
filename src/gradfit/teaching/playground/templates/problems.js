// What is descended, in the coordinates that the optimizer sees: a linear model, or a function of one or two variables.
// The two classes have the same members, so runs and views serve both.

import { dot, extremeEigenvalues, range, rounded } from "./algebra.js";
import { minimum, penaltyOf } from "./objective.js";

/** The model on scaled and on raw columns. As in Python, the penalty is on the coefficients in the data's units. */
export function regressionProblems(meanLoss, l1, l2) {
  const strengths = [l1, l2].map((each, k) => meanLoss.spreads.map((spread, j) => j && each / spread ** (k + 1)));
  const best = l1 || l2 ? minimum(meanLoss, ...strengths) : meanLoss.best;
  const expansion = meanLoss.expandedAt(best.point);
  const [raw, scaled] = [false, true].map((scale) => new Regression(meanLoss, l1, l2, best, expansion, scale));
  return (scale) => (scale ? scaled : raw);
}

class Regression {
  constructor(meanLoss, l1, l2, best, expansion, scaled) {
    const { size, rows, centres, spreads, loss } = meanLoss;
    Object.assign(this, { meanLoss, size, rows, scaled, quadratic: loss.quadratic });
    // A descended column is (x − centre) / spread, and also stretch × the standardised column + offset.
    this.centres = centres.map((centre) => (scaled ? centre : 0));
    this.spreads = spreads.map((spread) => (scaled ? spread : 1));
    this.offsets = Float64Array.from(centres, (centre) => (scaled ? 0 : centre));
    this.stretches = Float64Array.from(spreads, (spread) => (scaled ? 1 : spread));
    this.l1 = Float64Array.from(this.spreads, (spread, j) => j && l1 / spread);
    this.l2 = Float64Array.from(this.spreads, (spread, j) => j && l2 / spread ** 2);
    this.scratch = new Float64Array(size);

    this.hasMinimum = best.exists;
    this.lowest = best.value;
    this.centre = this.fromStandardised(best.point);
    this.minima = best.exists ? [this.centre] : [];
    this.unpenalised = meanLoss.best.exists ? this.fromStandardised(meanLoss.best.point) : null;
    const half = expansion.hessian.map((row) => this.chainRule(row.slice()));
    this.lossHessian = range(size).map((j) => this.chainRule(Float64Array.from(half, (row) => row[j])));
    this.lossGradient = this.chainRule(expansion.gradient.slice());
    // The change in each parameter, by itself, that costs as much as a model without columns loses.
    this.nullLoss = meanLoss.value([best.point[0], ...Array(size - 1).fill(0)]);
    const cost = loss.quadratic ? this.nullLoss || 1 : 0.25;
    this.reach = range(size).map((j) => Math.sqrt((2 * cost) / (this.stretches[j] ** 2 + this.offsets[j] ** 2)));
  }

  /** The least and greatest curvature at the optimum. */
  get curvatures() {
    const withL2 = (row, i) => row.map((entry, j) => entry + (i === j ? this.l2[j] : 0));
    this.eigenvalues ??= extremeEigenvalues(this.lossHessian.map(withL2));
    return this.eigenvalues;
  }

  standardised(point) {
    for (let j = 1; j < this.size; j++) this.scratch[j] = point[j] * this.stretches[j];
    this.scratch[0] = point[0] + dot(point, this.offsets);
    return this.scratch;
  }

  fromStandardised(standardised) {
    const point = standardised.map((entry, j) => entry / this.stretches[j]);
    point[0] -= dot(point, this.offsets);
    return point;
  }

  /** Turns a gradient on standardised columns into one on these, in place. */
  chainRule(gradient) {
    for (let j = 1; j < this.size; j++) gradient[j] = gradient[j] * this.stretches[j] + gradient[0] * this.offsets[j];
    return gradient;
  }

  fromUnits(parameters) {
    const point = Float64Array.from(parameters, (entry, j) => entry * this.spreads[j]);
    point[0] += dot(parameters, this.centres);
    return point;
  }

  toUnits(point) {
    const parameters = Array.from(point, (entry, j) => entry / this.spreads[j]);
    parameters[0] -= dot(parameters, this.centres);
    return parameters;
  }

  /** The point in the data's units, with no more digits than it takes to be within `resolutions` of it. */
  toRoundUnits(point, resolutions) {
    const parameters = this.toUnits(point).map((entry, j) => rounded(entry, resolutions[j] / this.spreads[j]));
    parameters[0] = rounded(point[0] - dot(parameters, this.centres), resolutions[0]);
    return parameters;
  }

  loss(point) {
    return this.meanLoss.value(this.standardised(point));
  }

  value(point) {
    return this.loss(point) + penaltyOf(point, this.l1, this.l2);
  }

  /** Without the L1 penalty, which a proximal step applies. */
  gradient(point, out, batch) {
    this.chainRule(this.meanLoss.gradient(this.standardised(point), out, batch));
    for (let j = 1; j < this.size; j++) out[j] += this.l2[j] * point[j];
    return out;
  }

  /** The value that a run at this point is heading for, and the excess over it that counts as having arrived. */
  goal(_point, startValue) {
    // The last two terms are for data that the model fits exactly, and for a constant target.
    return { value: this.lowest, tolerance: Math.max(1e-4 * this.lowest, 1e-8 * this.nullLoss, 1e-18 * startValue) };
  }
}

export class FunctionProblem {
  constructor(definition) {
    const { start, minima, window } = definition;
    Object.assign(this, { definition, minima, window, size: start.length, rows: 1, hasMinimum: minima.length > 0 });
    this.centre = minima[0] ?? window.map(([low, high]) => (low + high) / 2);
    this.lowest = this.hasMinimum ? this.value(this.centre) : -Infinity;
    this.l1 = this.l2 = new Float64Array(this.size);
    this.reach = window.map(([low, high]) => (high - low) / 2);
    const spectra = (this.hasMinimum ? minima : [start]).map((point) => this.curvaturesAt(point));
    this.curvatures = spectra.reduce((steepest, each) => (each[1] > steepest[1] ? each : steepest));
  }

  /** The least and greatest curvature, by central differences of the gradient. */
  curvaturesAt(point) {
    const rows = this.reach.map((reach, i) => {
      const width = 1e-5 * reach;
      const [ahead, behind] = [width, -width].map((shift) =>
        this.definition.partials(...point.map((entry, j) => entry + (i === j ? shift : 0))),
      );
      return ahead.map((slope, j) => (slope - behind[j]) / (2 * width));
    });
    return extremeEigenvalues(rows);
  }

  fromUnits(parameters) {
    return Float64Array.from(parameters);
  }

  toUnits(point) {
    return Array.from(point);
  }

  toRoundUnits(point, resolutions) {
    return Array.from(point, (entry, j) => rounded(entry, resolutions[j]));
  }

  value(point) {
    return this.definition.value(point[0], point[1]);
  }

  gradient(point, out) {
    out.set(this.definition.partials(point[0], point[1]));
    return out;
  }

  /** The nearest minimum's value. */
  goal(point, startValue) {
    const distance = (other) => Math.hypot(...other.map((entry, j) => entry - point[j]));
    const nearest = this.minima.reduce((best, each) => (distance(each) < distance(best) ? each : best), this.centre);
    const value = this.hasMinimum ? this.value(nearest) : -Infinity;
    return { value, tolerance: this.hasMinimum ? Math.max(1e-6 * (startValue - value), 1e-12) : 0 };
  }
}
