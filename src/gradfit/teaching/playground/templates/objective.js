// A linear model's mean loss and its optimum, always on standardised columns, where rounding does least harm.
// A point is the intercept followed by the coefficients.

import { dot, mean, range, softThreshold, solve } from "./algebra.js";

const NEWTON_STEPS = 60;
const FAR_SCORE = 5; // a logistic model with a coefficient this large is all but certain

export class MeanLoss {
  constructor(loss, columns, y) {
    this.loss = loss;
    this.y = Float64Array.from(y);
    this.rows = y.length;
    this.size = columns.length + 1;
    this.centres = [0, ...columns.map(mean)];
    const centred = columns.map((column, j) => Float64Array.from(column, (x) => x - this.centres[j + 1]));
    this.spreads = [1, ...centred.map((column) => Math.sqrt(dot(column, column) / (this.rows - 1)))];
    this.columns = [
      new Float64Array(this.rows).fill(1),
      ...centred.map((column, j) => column.map((x) => x / this.spreads[j + 1])),
    ];
    [this.scores, this.slopes, this.targets] = range(3).map(() => new Float64Array(this.rows));
    this.shift = new Float64Array(this.size);
    this.expansion = null;
    const none = new Float64Array(this.size);
    this.best = minimum(this, none, none);
    // A quadratic equals its Taylor expansion, which spares every later pass over all the rows.
    if (loss.quadratic) this.expansion = this.expandedAt(this.best.point);
  }

  fillScores(point) {
    const { scores, columns, size } = this;
    scores.fill(point[0]);
    // Two columns at a time halves the stores. An odd one out is paired with a weight of 0.
    for (let j = 1; j < size; j += 2) {
      const next = Math.min(j + 1, size - 1);
      addTwo(scores, columns[j], point[j], columns[next], next > j ? point[next] : 0);
    }
    return scores;
  }

  fillShift(point) {
    for (let j = 0; j < this.size; j++) this.shift[j] = point[j] - this.expansion.point[j];
    return this.shift;
  }

  value(point) {
    if (!this.expansion) return this.loss.total(this.fillScores(point), this.y, this.rows) / this.rows;
    const { value, gradient, hessian } = this.expansion;
    const shift = this.fillShift(point);
    return hessian.reduce((sum, row, j) => sum + shift[j] * (gradient[j] + dot(row, shift) / 2), value);
  }

  /** Fills `out`, from the rows with these indices or else from all. */
  gradient(point, out, batch = null) {
    if (batch) return this.batchGradient(point, out, batch);
    if (this.expansion) {
      const shift = this.fillShift(point);
      for (let j = 0; j < this.size; j++) out[j] = this.expansion.gradient[j] + dot(this.expansion.hessian[j], shift);
    } else {
      this.loss.slopes(this.fillScores(point), this.y, this.rows, this.slopes);
      for (let j = 0; j < this.size; j++) out[j] = longDot(this.slopes, this.columns[j]) / this.rows;
    }
    return out;
  }

  batchGradient(point, out, batch) {
    const { scores, slopes, targets, columns, size } = this;
    for (let i = 0; i < batch.length; i++) {
      scores[i] = point[0];
      for (let j = 1; j < size; j++) scores[i] += point[j] * columns[j][batch[i]];
      targets[i] = this.y[batch[i]];
    }
    this.loss.slopes(scores, targets, batch.length, slopes);
    for (let j = 0; j < size; j++) {
      let sum = 0;
      for (let i = 0; i < batch.length; i++) sum += slopes[i] * columns[j][batch[i]];
      out[j] = sum / batch.length;
    }
    return out;
  }

  hessian(point) {
    if (this.expansion) return this.expansion.hessian;
    const curvatures = new Float64Array(this.rows);
    this.loss.curvatures(this.fillScores(point), this.y, this.rows, curvatures);
    return this.columns.map((column) => {
      const weighted = column.map((x, i) => x * curvatures[i]);
      return Float64Array.from(this.columns, (other) => longDot(weighted, other) / this.rows);
    });
  }

  expandedAt(point) {
    const gradient = this.gradient(point, new Float64Array(this.size));
    return { point, value: this.value(point), gradient, hessian: this.hessian(point) };
  }
}

function addTwo(sums, first, firstWeight, second, secondWeight) {
  const rows = sums.length;
  for (let i = 0; i < rows; i++) sums[i] += firstWeight * first[i] + secondWeight * second[i];
}

/** Four running sums, so that each addition needn't wait for the last. */
function longDot(left, right) {
  const rows = left.length;
  let a = 0;
  let b = 0;
  let c = 0;
  let d = 0;
  let i = 0;
  for (; i + 3 < rows; i += 4) {
    a += left[i] * right[i];
    b += left[i + 1] * right[i + 1];
    c += left[i + 2] * right[i + 2];
    d += left[i + 3] * right[i + 3];
  }
  for (; i < rows; i++) a += left[i] * right[i];
  return a + b + c + d;
}

export function penaltyOf(point, l1, l2) {
  let sum = 0;
  for (let j = 0; j < point.length; j++) sum += l1[j] * Math.abs(point[j]) + (l2[j] * point[j] ** 2) / 2;
  return sum;
}

/**
 * The lowest value, by proximal Newton steps with backtracking. `l1` and `l2` have a strength for each parameter.
 * Where the loss falls for ever, `exists` is false and `point` is some way along the fall.
 */
export function minimum(meanLoss, l1, l2) {
  const objective = (point) => meanLoss.value(point) + penaltyOf(point, l1, l2);
  let point = new Float64Array(meanLoss.size);
  let value = objective(point);
  let [farPoint, lastMove] = [null, 0];
  for (let count = 0; count < NEWTON_STEPS; count++) {
    const { gradient, hessian } = meanLoss.expandedAt(point);
    const step = newtonStep(
      hessian.map((row, i) => row.map((entry, j) => entry + (i === j ? l2[j] : 0))),
      gradient.map((entry, j) => entry + l2[j] * point[j]),
      point,
      l1,
    );
    const moved = (share) => point.map((entry, j) => entry + share * step[j]);
    let share = 1;
    while (share > 1e-9 && !(objective(moved(share)) <= value)) share /= 2;
    if (share <= 1e-9) break;
    const before = value;
    point = moved(share);
    value = objective(point);
    lastMove = share * Math.max(...meanLoss.fillScores(step).map(Math.abs));
    if (point.some((entry, j) => j && Math.abs(entry) > FAR_SCORE)) farPoint ??= point;
    if (before - value <= 1e-11 * value || (meanLoss.loss.classifies && value < 1e-12)) break;
  }
  // Newton's steps shrink fast near a minimum. If they stay long while the gain vanishes, there is none.
  const exists = meanLoss.loss.quadratic || lastMove < 0.1 || l1[1] + l2[1] > 0;
  return { point: exists ? point : (farPoint ?? point), value, exists };
}

/** With an L1 penalty, the quadratic model is minimised by coordinate descent. */
function newtonStep(hessian, gradient, point, l1) {
  if (!l1.some(Boolean)) return solve(hessian, gradient).map((entry) => -entry);
  const step = new Float64Array(point.length);
  for (let sweep = 0, gain = Infinity, firstGain = 0; sweep < 300 && gain > 1e-16 * firstGain; sweep++) {
    gain = 0;
    for (const [j, row] of hessian.entries()) {
      if (!(row[j] > 0)) continue;
      const free = point[j] + step[j] - (gradient[j] + dot(row, step)) / row[j];
      const change = softThreshold(free, l1[j] / row[j]) - point[j] - step[j];
      step[j] += change;
      gain += row[j] * change ** 2;
    }
    firstGain ||= gain;
  }
  return step;
}
