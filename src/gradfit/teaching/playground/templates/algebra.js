// Small dense vectors and symmetric matrices. A matrix is a list of its rows.

export function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

export function range(count) {
  return Array.from({ length: count }, (_, index) => index);
}

export function dot(left, right, count = left.length) {
  let sum = 0;
  for (let i = 0; i < count; i++) sum += left[i] * right[i];
  return sum;
}

export function mean(values) {
  return values.reduce((sum, value) => sum + value, 0) / values.length;
}

export function extent(values) {
  return [Math.min(...values), Math.max(...values)];
}

/** The proximal step of an L1 penalty. */
export function softThreshold(value, threshold) {
  return value - clamp(value, -threshold, threshold);
}

/** The multiple of a power of ten that is within `resolution` of the value, so that it prints short. */
export function rounded(value, resolution) {
  const unit = 10 ** Math.floor(Math.log10(resolution));
  return Number((Math.round(value / unit) * unit).toPrecision(15));
}

/** Solves matrix · x = vector by Cholesky's method. A column that repeats earlier ones gets 0. */
export function solve(matrix, vector) {
  const lower = matrix.map(() => []);
  const x = [];
  for (const [i, row] of lower.entries()) {
    for (let j = 0; j < i; j++) row[j] = (matrix[i][j] - dot(row, lower[j], j)) / lower[j][j];
    const pivot = matrix[i][i] - dot(row, row, i);
    row[i] = pivot > 1e-12 * matrix[i][i] ? Math.sqrt(pivot) : Infinity;
    x[i] = (vector[i] - dot(row, x, i)) / row[i];
  }
  for (let i = x.length - 1; i >= 0; i--) {
    x[i] /= lower[i][i];
    for (let j = 0; j < i; j++) x[j] -= lower[i][j] * x[i];
  }
  return x;
}

/** The least and the greatest eigenvalue, by Jacobi's rotations. */
export function extremeEigenvalues(matrix) {
  const a = matrix.map((row) => Array.from(row));
  for (let sweep = 0, rotated = true; sweep < 30 && rotated; sweep++) {
    rotated = false;
    for (let p = 0; p < a.length; p++) {
      for (let q = 0; q < p; q++) {
        if (!(a[p][q] ** 2 > 1e-24 * Math.abs(a[p][p] * a[q][q]))) continue;
        const angle = Math.atan((2 * a[p][q]) / (a[q][q] - a[p][p])) / 2;
        const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
        for (const row of a) [row[p], row[q]] = [cos * row[p] - sin * row[q], sin * row[p] + cos * row[q]];
        [a[p], a[q]] = [a[p].map((x, k) => cos * x - sin * a[q][k]), a[p].map((x, k) => sin * x + cos * a[q][k])];
        rotated = true;
      }
    }
  }
  return extent(a.map((row, i) => row[i]));
}
