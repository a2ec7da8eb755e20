// The model over the data, whose points can be dragged. Columns that aren't shown are held at their means.

import { dot, extent, range, rounded } from "./algebra.js";
import { Chart, INK, padded } from "./chart.js";
import { enableDragging } from "./dragging.js";
import { styledRuns } from "./labels.js";
import { byId, formatNumber, say, setText } from "./words.js";

const CLASS_COLOURS = ["#3d6f9e", "#a8781c"];
const POINT_COLOUR = "#4a6078";
const LIT_COLOUR = "#ffe94d";
const FEW = 60;
const TARGET = -1; // in place of a column's index

export class FitView {
  constructor(page) {
    Object.assign(this, { page, chosen: 0 });
    const canvas = byId("fit");
    this.chart = new Chart(canvas, () => page.draw());
    enableDragging(this);
    for (const event of ["focus", "blur"]) canvas.addEventListener(event, () => page.draw());
    canvas.addEventListener("keydown", (event) => {
      const turn = { PageDown: 1, "]": 1, PageUp: -1, "[": -1 }[event.key];
      if (!turn) return;
      event.preventDefault();
      const order = range(this.xs.length).sort((i, j) => this.xs[i] - this.xs[j]);
      this.chosen = order.at((order.indexOf(this.keyHandle) + turn) % order.length);
      page.draw();
    });
  }

  get keyHandle() {
    return this.chosen % this.xs.length;
  }

  pixelOf(row) {
    return this.chart.pixel([this.xs[row], this.ys[row]]);
  }

  handleNear([x, y], reach) {
    const distances = this.xs.map((_, row) =>
      Math.hypot(this.chart.x(this.xs[row]) - x, this.chart.y(this.ys[row]) - y),
    );
    const least = Math.min(...distances);
    return least <= reach ? distances.indexOf(least) : null;
  }

  move(row, point, nudge) {
    const { table, settings } = this.scene;
    const moves = this.shown
      .map((column, k) => {
        const isClass = column === TARGET && table.labels;
        const value = isClass
          ? Number(nudge ? nudge[1] < 0 : point[k] > 0.5)
          : rounded(point[k], this.chart.resolution[k]);
        return [row, column, value];
      })
      .filter((_, k) => !nudge || nudge[k]);
    const kept = settings.moved.filter((old) => !moves.some((move) => move[0] === old[0] && move[1] === old[1]));
    this.chosen = row;
    this.page.change({ moved: [...kept, ...moves] });
  }

  draw(scene, step) {
    const { chart } = this;
    const { table, given, settings, problem } = scene;
    this.scene = scene;
    if (!chart.hasRoom) return;
    // The surface's axes say which columns to show. Two give a plane of classes, and otherwise the target is upright.
    const slopes = settings.axes.filter(Boolean);
    this.parameters = slopes.slice(0, table.labels ? 2 : 1);
    this.shown = [...this.parameters.map((parameter) => settings.columns[parameter - 1]), TARGET].slice(0, 2);
    const valuesIn = (rows, column) => (column === TARGET ? rows.y : rows.columns[column]);
    [this.xs, this.ys] = this.shown.map((column) => valuesIn(table, column));
    const [x, y] = this.shown.map((column) => ({
      ends: padded(extent(valuesIn(given, column)), 0.12),
      label: column === TARGET ? table.target : table.names[column],
      ticks: column === TARGET ? table.labels?.map((label, code) => [code, label]) : undefined,
    }));
    const plane = this.parameters.length === 2;
    if (plane) y.ends[1] += (y.ends[1] - y.ends[0]) * (10 / chart.plotHeight); // room for the classes' names
    chart.draw(x, y, () => {
      if (plane) this.shade(this.scoreOf(scene.run, step));
      // The lines go over a cloud of points, but under a few.
      const drawPoints = () => chart.layer([table, String(this.shown)], () => this.drawPoints());
      if (table.y.length > FEW) drawPoints();
      for (const { run, ...style } of styledRuns(scene)) {
        const score = this.scoreOf(run, step);
        chart.line(plane ? this.boundary(score) : this.curve(score), { ...style, halo: true });
      }
      if (table.y.length <= FEW) drawPoints();
      this.drawBatch(step);
      const inHand = this.dragged ?? (chart.canvas.matches(":focus-visible") ? this.keyHandle : null);
      if (inHand !== null) chart.dot([this.xs[inHand], this.ys[inHand]], 8, null, INK, 2);
      for (const [code, label] of plane ? table.labels.entries() : []) {
        const style = { colour: CLASS_COLOURS[code], align: ["left", "right"][code], halo: true };
        const edge = [chart.left + 6, chart.right - 6][code];
        chart.text(`${"○●"[code]} ${label}`, edge, chart.top + 10, { ...style, room: chart.plotWidth / 2 - 8 });
      }
    });
    setText("fit-note", say(problem.size - 1 > this.parameters.length ? "fitOthersNote" : "fitNote"));
    setText("equation", equation(scene, step));
  }

  /** The score as [constant, slope across, slope up]. */
  scoreOf(run, step) {
    const parameters = run.problem.toUnits(run.point(step));
    const hidden = run.problem.meanLoss.centres.map((centre, j) => (this.parameters.includes(j) ? 0 : centre));
    return [parameters[0] + dot(parameters, hidden), ...this.parameters.map((j) => parameters[j])];
  }

  curve([constant, slope]) {
    const { loss } = this.scene.problem.meanLoss;
    const [low, high] = this.chart.xEnds;
    const pieces = loss.quadratic ? 1 : 120;
    return range(pieces + 1).map((k) => {
      const x = low + (k / pieces) * (high - low);
      return [x, loss.mean(constant + slope * x)];
    });
  }

  /** Tints the plane by the predicted probability, which changes only across the boundary. */
  shade([constant, xSlope, ySlope]) {
    const { chart } = this;
    const { loss } = this.scene.problem.meanLoss;
    const [across, down] = [xSlope * chart.resolution[0], -ySlope * chart.resolution[1]];
    const [x, y] = [chart.left + chart.plotWidth / 2, chart.top + chart.plotHeight / 2];
    const middle = constant + dot([xSlope, ySlope], chart.pointAt([x, y]));
    const half = Math.hypot(chart.plotWidth, chart.plotHeight) / 2;
    const [dx, dy] = [Math.cos, Math.sin].map((turn) => half * turn(Math.atan2(down, across)));
    const tint = chart.context.createLinearGradient(x - dx, y - dy, x + dx, y + dy);
    for (const k of range(61)) {
      const lean = 2 * loss.mean(middle + (k / 30 - 1) * half * Math.hypot(across, down)) - 1;
      const opacity = Math.round(60 * Math.min(Math.abs(lean) || 0, 1));
      tint.addColorStop(k / 60, CLASS_COLOURS[Number(lean > 0)] + opacity.toString(16).padStart(2, "0"));
    }
    Object.assign(chart.context, { fillStyle: tint }).fillRect(
      chart.left,
      chart.top,
      chart.plotWidth,
      chart.plotHeight,
    );
  }

  drawPoints() {
    const { y, labels } = this.scene.table;
    for (const row of y.keys()) this.drawPoint(row, y.length <= FEW ? "ee" : labels ? "b0" : "70");
  }

  /** Classes differ in being hollow or filled, as well as in colour. */
  drawPoint(row, opacity) {
    const { y, labels } = this.scene.table;
    const colour = (labels ? CLASS_COLOURS[y[row]] : POINT_COLOUR) + opacity;
    const [fill, rim] = labels && !y[row] ? [null, colour] : [colour, null];
    this.chart.dot([this.xs[row], this.ys[row]], this.radius, fill, rim, this.radius / 2.4);
  }

  get radius() {
    return this.xs.length <= FEW ? 4.5 : this.chart.compact ? 1.7 : 2.4;
  }

  /** Lights the rows of the latest update. */
  drawBatch(step) {
    const { run } = this.scene;
    const batch = run.batch(Math.max(Math.min(step, run.steps), 1)) ?? [];
    const radius = this.radius + (batch.length > 32 ? 1.5 : 3.5);
    for (const row of batch) this.chart.dot([this.xs[row], this.ys[row]], radius, LIT_COLOUR, INK, 1);
    for (const row of batch) this.drawPoint(row, "ff");
  }

  /** The line on which the two classes are equally likely. */
  boundary([constant, xSlope, ySlope]) {
    const { xEnds, yEnds, resolution } = this.chart;
    const level = (this.scene.problem.meanLoss.loss.classifies ? 0 : 0.5) - constant;
    const flat = Math.abs(ySlope * resolution[1]) > Math.abs(xSlope * resolution[0]);
    if (flat) return xEnds.map((x) => [x, (level - xSlope * x) / ySlope]);
    return yEnds.map((y) => [(level - ySlope * y) / xSlope, y]);
  }
}

/** The live model in the data's units. */
function equation({ run, table, settings }, step) {
  const [intercept, ...weights] = run.problem.toUnits(run.point(step));
  const terms = weights.map((weight, j) => {
    return ` ${weight < 0 ? "−" : "+"} ${formatNumber(Math.abs(weight))}·${table.names[settings.columns[j]]}`;
  });
  const score = formatNumber(intercept) + terms.join("");
  return run.problem.meanLoss.loss.classifies ? `P(${table.labels[1]}) = σ(${score})` : `${table.target} ≈ ${score}`;
}
