// The loss over a plane of two parameters, painted as shaded bands. The other parameters stay at the optimum.

import { clamp, range } from "./algebra.js";
import { penaltyOf } from "./objective.js";

const BANDS = 13;
const KNOTS = 23; // along each side of the grid that a costly loss is interpolated from
export const PENALTY_COLOUR = "#8a5a00";

/** Paints the chart's plot, at `density` pixels of the picture to each of the page. */
export function paintContours(chart, problem, axes, shades, density) {
  const [width, height] = [chart.plotWidth, chart.plotHeight].map((size) => Math.ceil(size * density));
  const across = (count, [low, high]) =>
    Float64Array.from(range(count), (k) => low + ((k + 0.5) / count) * (high - low));
  const [us, vs] = [across(width, chart.xEnds), across(height, chart.yEnds).reverse()];
  const lossRow = problem.meanLoss ? (problem.quadratic ? quadratic : interpolated) : exact;
  const fillRow = lossRow(problem, axes, us, vs);
  const losses = new Float64Array(width * height);
  for (const [row, v] of vs.entries()) fillRow(v, losses.subarray(row * width, (row + 1) * width));

  const [uPenalties, vPenalties] = [us, vs].map((values, k) =>
    values.map((value) => penaltyOf([value], [problem.l1[axes[k]]], [problem.l2[axes[k]]])),
  );
  const levels = new Float64Array(losses.length);
  for (let row = 0, at = 0; row < height; row++) {
    for (let column = 0; column < width; column++, at++) levels[at] = losses[at] + uPenalties[column] + vPenalties[row];
  }
  toBands(levels);

  const image = shaded(levels, width, shades, density);
  // The loss's own contour through the optimum touches the penalty's there.
  if (problem.l1[1] || problem.l2[1]) outline(image, losses, problem.loss(problem.centre), density);
  const picture = Object.assign(document.createElement("canvas"), { width, height });
  picture.getContext("2d").putImageData(image, 0, 0);
  chart.context.drawImage(picture, chart.left, chart.top, chart.plotWidth, chart.plotHeight);
}

// Each of the next three gives a function that fills a row of the picture with the loss at height v.

function exact({ definition }, _axes, us) {
  return (v, row) => {
    for (let k = 0; k < us.length; k++) row[k] = definition.value(us[k], v);
  };
}

function quadratic(problem, [i, j], us) {
  const { centre, lossGradient: gradient, lossHessian: hessian } = problem;
  const base = problem.loss(centre);
  return (v, row) => {
    const dv = v - centre[j];
    const constant = base + dv * (gradient[j] + (hessian[j][j] * dv) / 2);
    const [slope, bend, middle] = [gradient[i] + hessian[i][j] * dv, hessian[i][i] / 2, centre[i]];
    for (let k = 0; k < us.length; k++) row[k] = constant + (us[k] - middle) * (slope + bend * (us[k] - middle));
  };
}

/** Cubic interpolation from a grid that is sheared to follow the valley, and is finest at its floor. */
function interpolated(problem, [i, j], us, vs) {
  const { centre, lossHessian: hessian, reach } = problem;
  const shear = -hessian[i][j] / hessian[i][i] || 0;
  const floor = (v) => centre[i] + shear * (v - centre[j]);
  const floors = [vs[0], vs.at(-1)].map(floor);
  const sideways = warpedAxis(us[0] - Math.max(...floors), us.at(-1) - Math.min(...floors), reach[i]);
  const narrowing = Math.sqrt(hessian[j][j] / Math.max(hessian[j][j] + shear * hessian[i][j], 1e-12 * hessian[j][j]));
  const along = warpedAxis(vs.at(-1) - centre[j], vs[0] - centre[j], reach[j] * (narrowing || 1));
  const point = centre.slice();
  const grid = sideways.knots.map((aside) =>
    Float64Array.from(along.knots, (dv) => {
      point[j] = centre[j] + dv;
      point[i] = floor(point[j]) + aside;
      return problem.loss(point);
    }),
  );
  return (v, row) => {
    const section = Float64Array.from(grid, (values) => cubic(values, along.place(v - centre[j])));
    const middle = floor(v);
    for (let k = 0; k < us.length; k++) row[k] = cubic(section, sideways.place(us[k] - middle));
  };
}

/** Knots that are evenly spaced in asinh(x / width), with one to spare at each end. */
function warpedAxis(low, high, width) {
  const first = Math.asinh(low / width);
  const stride = (Math.asinh(high / width) - first) / (KNOTS - 3);
  return {
    knots: range(KNOTS).map((k) => width * Math.sinh(first + (k - 1) * stride)),
    place: (x) => 1 + (Math.asinh(x / width) - first) / stride,
  };
}

/** Lagrange's cubic through the four values round a place. */
function cubic(values, place) {
  const k = clamp(Math.floor(place), 1, KNOTS - 3);
  const t = place - k;
  const outer = (t * (t - 1) * ((t + 1) * values[k + 2] - (t - 2) * values[k - 1])) / 6;
  return outer + ((t + 1) * (t - 2) * ((t - 1) * values[k] - t * values[k + 1])) / 2;
}

/** Rescales to between 0 and BANDS. The bands widen with height, so that a valley's floor has some too. */
function toBands(values) {
  const sample = Float64Array.from(
    range(2000),
    (k) => values[Math.floor(((k * 0.6180339887498949) % 1) * values.length)],
  );
  sample.sort();
  let lowest = Infinity;
  for (let at = 0; at < values.length; at++) if (values[at] < lowest) lowest = values[at];
  const highest = sample.at(-1) - lowest || 1;
  const unit = Math.max(sample[50] - lowest, 1e-6 * highest);
  const gain = BANDS / Math.log1p(highest / unit);
  for (let at = 0; at < values.length; at++) values[at] = gain * Math.log(1 + (values[at] - lowest) / unit);
}

function channels(colour) {
  return [1, 3, 5].map((place) => Number.parseInt(colour.slice(place, place + 2), 16));
}

/** The change in a field from a pixel to its neighbours. */
function steepness(field, at, width) {
  const across = field[at] - field[at % width ? at - 1 : at + 1];
  const down = field[at] - field[at >= width ? at - width : at + width];
  return Math.sqrt(across * across + down * down);
}

function shaded(levels, width, shades, density) {
  const stops = shades.map(channels);
  const palette = Float64Array.from(
    range(BANDS + 1).flatMap((band) => {
      const place = (0.12 + (0.88 * band) / BANDS) * (stops.length - 1);
      const k = Math.min(Math.floor(place), stops.length - 2);
      return stops[k].map((low, channel) => low + (place - k) * (stops[k + 1][channel] - low));
    }),
  );
  const image = new ImageData(width, levels.length / width);
  const { data } = image;
  for (let at = 0; at < levels.length; at++) {
    const level = Math.min(levels[at], BANDS + 0.4) || 0;
    const edge = Math.round(level);
    // The distance in pixels to the nearest edge between bands blends their colours, and darkens a line along it.
    const distance = edge ? (level - edge) / (steepness(levels, at, width) + 1e-300) : Infinity;
    const share = clamp(distance + 0.5, 0, 1);
    const ink = 1 - 0.13 * clamp(0.5 + 0.45 * density - Math.abs(distance), 0, 1);
    const below = 3 * Math.max(edge - 1, 0);
    for (let channel = 0; channel < 3; channel++) {
      data[4 * at + channel] = ink * (share * palette[3 * edge + channel] + (1 - share) * palette[below + channel]);
    }
    data[4 * at + 3] = 255;
  }
  return image;
}

function outline({ data, width }, field, level, density) {
  const colour = channels(PENALTY_COLOUR);
  for (let at = 0; at < field.length; at++) {
    const cover = 0.5 + 0.5 * density - Math.abs(field[at] - level) / steepness(field, at, width);
    if (!(cover > 0)) continue;
    for (let channel = 0; channel < 3; channel++) {
      data[4 * at + channel] += Math.min(cover, 1) * (colour[channel] - data[4 * at + channel]);
    }
  }
}
