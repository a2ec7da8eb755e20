// The loss surface with the paths on it. For a function of one variable, that is its graph.

import { extent, range } from "./algebra.js";
import { Chart, INK, padded } from "./chart.js";
import { PENALTY_COLOUR, paintContours } from "./contours.js";
import { enableDragging } from "./dragging.js";
import { parameterNames, styledRuns } from "./labels.js";
import { remembering } from "./scene.js";
import { byId, paragraph, say, setText } from "./words.js";

const VELOCITY_COLOUR = "#00795a";
const ARROW_LENGTH = 58; // pixels, for the longer of the two
const COARSE_DENSITY = 0.6;
const PAUSE = 150; // milliseconds
const MOST_DOTS = 150;

export class SurfaceView {
  constructor(page) {
    Object.assign(this, { page, keyHandle: "start", tapHandle: "start", keptWindow: remembering(), refits: 0 });
    Object.assign(this, { keptCoarseness: remembering(), pause: null });
    this.chart = new Chart(byId("surface"), () => page.draw());
    enableDragging(this);
  }

  /** Where a point lies in the picture. */
  project(point) {
    const { problem, settings } = this.scene;
    return problem.size === 1 ? [point[0], problem.value(point)] : settings.axes.map((axis) => point[axis]);
  }

  /** A pinned run may have descended in the other coordinates. */
  place(run, step) {
    const { problem } = this.scene;
    const point = run.point(step);
    return this.project(run.problem === problem ? point : problem.fromUnits(run.problem.toUnits(point)));
  }

  pixelOf() {
    return this.chart.pixel(this.place(this.scene.run, 0));
  }

  handleNear([x, y], reach) {
    const [startX, startY] = this.pixelOf();
    return Math.hypot(x - startX, y - startY) <= reach + 4 ? "start" : null;
  }

  move(_handle, place) {
    const { problem, run, settings } = this.scene;
    const point = run.point(0).slice();
    const resolutions = problem.reach.map((reach) => 1e-6 * reach);
    for (const [k, axis] of settings.axes.slice(0, problem.size).entries()) {
      point[axis] = place[k];
      resolutions[axis] = this.chart.resolution[k];
    }
    this.page.changeRecipe({ start: problem.toRoundUnits(point, resolutions) });
  }

  /** The axes' ends. They hold still while the settings change, unless the start or the optimum would be lost. */
  window(dragging) {
    const { problem, run, settings, given } = this.scene;
    const marks = [run.point(0), problem.centre, problem.unpenalised].filter(Boolean).map((each) => this.project(each));
    const shape = [given ?? problem, problem.scaled, settings.loss, `${settings.columns} ${settings.axes}`];
    const fitted = () =>
      this.keptWindow([...shape, this.chart.width, this.chart.height, this.refits], () => this.fittedWindow(marks));
    const outside = (mark) => fitted().some(([low, high], k) => k < problem.size && (mark[k] < low || mark[k] > high));
    if (!dragging && !settings.zoom && marks.some(outside)) this.refits++;
    const focus = this.project(problem.centre);
    return fitted().map((ends, k) => ends.map((end) => focus[k] + (end - focus[k]) / 2 ** settings.zoom));
  }

  fittedWindow(marks) {
    const { problem, settings } = this.scene;
    const ends = settings.axes.map((axis, k) => {
      const places = marks.map((mark) => mark[k]);
      if (problem.window) return extent([...problem.window[axis], ...padded(extent(places), 0.05)]);
      const middle = places.at(-1);
      const half = Math.max(...places.map((place) => Math.abs(place - middle)), 0.8 * problem.reach[axis]);
      // The far side needs less room than the start's.
      return [-1.2, 1.2].map((side) => middle + side * half + 0.12 * (places[0] - middle));
    });
    if (problem.size === 1) {
      return [ends[0], padded(extent(graph(problem, ends[0]).map(([, value]) => value)), 0.12)];
    }
    if (problem.scaled === false) return ends;
    // With one scale on both axes, the gradient is at right angles to the contours.
    const pixels = [this.chart.plotWidth, this.chart.plotHeight];
    const unit = Math.max(...ends.map(([low, high], k) => (high - low) / pixels[k]));
    return ends.map(([low, high], k) => [-1, 1].map((side) => (low + high + side * unit * pixels[k]) / 2));
  }

  draw(scene, step, dragging) {
    const { chart } = this;
    const { problem, settings, config } = scene;
    this.scene = scene;
    if (!chart.hasRoom) return;
    const names = parameterNames(scene);
    const axisName = (axis) => (problem.scaled ? say("scaledAxis", { name: names[axis] }) : names[axis]);
    const labels = problem.size === 1 ? ["x", "f(x)"] : settings.axes.map(axisName);
    const [x, y] = this.window(dragging).map((ends, k) => ({ ends, label: labels[k] }));
    const coarse = this.keptCoarseness([problem], () => this.noteChange()) && this.pause !== null;
    chart.draw(x, y, () => {
      if (problem.size === 1) chart.line(graph(problem, x.ends), { colour: config.colours.surface[0], width: 2.5 });
      else {
        chart.layer([problem, String(settings.axes), coarse], () => {
          paintContours(chart, problem, settings.axes, config.colours.surface, coarse ? COARSE_DENSITY : chart.density);
          if (settings.penalty !== "none") this.drawPenalty();
        });
      }
      for (const minimum of problem.minima) chart.cross(this.project(minimum));
      for (const style of styledRuns(scene)) this.drawRun(style, step);
    });
    const notes = [
      problem.hasMinimum && say("minimumNote"),
      scene.table && say(problem.scaled ? "scaledNote" : "rawNote"),
      problem.size > 2 && say("sliceNote"),
      settings.penalty !== "none" && say("penaltyNote"),
      !scene.table && `f = ${problem.definition.text}`,
    ];
    setText("surface-note", paragraph(notes));
  }

  /** Whether the surface changes again before a pause. It is then painted coarsely, and finely once the pause comes. */
  noteChange() {
    const tooSoon = this.pause !== null;
    clearTimeout(this.pause);
    this.pause = setTimeout(() => {
      this.pause = null;
      if (tooSoon) this.page.draw();
    }, PAUSE);
    return tooSoon;
  }

  /** The penalty's contour through the optimum: an ellipse or a diamond, or a strip if one axis is the intercept. */
  drawPenalty() {
    const { chart } = this;
    const { problem, settings } = this.scene;
    const power = settings.penalty === "l1" ? 1 : 2;
    const weights = settings.axes.map((axis) => problem[settings.penalty][axis]);
    const level = this.project(problem.centre).reduce((sum, at, k) => sum + weights[k] * Math.abs(at) ** power, 0);
    const far = [chart.xEnds, chart.yEnds].map((ends) => 2 * Math.max(...ends.map(Math.abs)));
    const radii = weights.map((weight, k) => (weight ? (level / weight) ** (1 / power) : far[k]));
    const corners = [
      [1, 1],
      [-1, 1],
      [-1, -1],
      [1, -1],
      [1, 1],
    ];
    const sides = power === 1 ? 4 : 120;
    const round = range(sides + 1).map((k) => [Math.cos, Math.sin].map((turn) => turn((2 * Math.PI * k) / sides)));
    const points = (weights.every(Boolean) ? round : corners).map((unit) => unit.map((at, k) => at * radii[k]));
    chart.context.beginPath();
    for (const point of points) chart.context.lineTo(...chart.pixel(point));
    Object.assign(chart.context, { fillStyle: "#f5b83d38" }).fill();
    chart.line(points, { colour: PENALTY_COLOUR, width: 1.6, dash: [5, 4] });
    if (problem.unpenalised) {
      chart.dot(this.project(problem.unpenalised), 3.5, "#fff", PENALTY_COLOUR);
      chart.label(this.project(problem.unpenalised), say("withoutPenalty"), PENALTY_COLOUR);
    }
  }

  drawRun({ run, live, ...style }, step) {
    const { chart } = this;
    const now = Math.min(step, run.steps);
    const path = (first, last) => chart.segments(last - first + 1, (k) => this.place(run, first + k));
    if (live) chart.stroke(path(now, run.steps), { colour: style.colour, width: 1.2, alpha: 0.3 });
    chart.stroke(path(0, now), { ...style, halo: true });
    for (let k = 1; live && k < Math.min(now, MOST_DOTS) && run.batches === 1; k++) {
      const [from, to] = [k, k + 1].map((each) => chart.pixel(this.place(run, each)));
      if (Math.hypot(to[0] - from[0], to[1] - from[1]) > 6) chart.dot(this.place(run, k), 2.6, style.colour);
    }
    if (live) {
      chart.dot(this.place(run, 0), 12, "#ffffff70", `${style.colour}70`, 1);
      if (now < run.steps || now === 1) this.drawArrows(run, now);
      chart.label(this.place(run, 0), say("start"), INK, this.place(run, 1)[1] > this.place(run, 0)[1] ? -21 : 21);
    }
    chart.dot(this.place(run, 0), live ? 6 : 3.5, "#fff", style.colour, live ? 2.5 : 1.5);
    if (now) chart.dot(this.place(run, now), live ? 5.5 : 4.5, style.colour, "#fff");
  }

  /** At the point that the latest update set out from: minus its gradient, and minus the rule's m. */
  drawArrows(run, now) {
    const { chart } = this;
    const update = Math.max(now, 1);
    const from = this.place(run, update - 1);
    const [across, up] = chart.resolution;
    const inPixels = (record) => {
      const [x, y] = this.scene.settings.axes.map((axis) => run.point(update, record)[axis]);
      return [-x / across, run.problem.size === 1 ? 0 : y / up];
    };
    const arrows = [[inPixels(run.gradients), INK, "downhill"]];
    if (update > 1) arrows.unshift([inPixels(run.ms), VELOCITY_COLOUR, "velocity"]);
    const longest = Math.max(...arrows.map(([arrow]) => Math.hypot(...arrow)));
    const shown = arrows.filter(([arrow]) => arrow.some(Boolean));
    const [edge, align] = this.pixelOf()[0] < chart.width / 2 ? [chart.right - 8, "right"] : [chart.left + 8, "left"];
    for (const [place, [arrow, colour, word]] of shown.entries()) {
      chart.arrow(
        from,
        arrow.map((pixels) => (pixels * ARROW_LENGTH) / longest),
        colour,
        word === "velocity" ? 4 : 2,
      );
      chart.text(`→ ${say(word)}`, edge, chart.bottom - 12 - 15 * place, { colour, align, halo: true });
    }
  }
}

function graph(problem, [low, high]) {
  return range(201).map((k) => {
    const x = low + (k / 200) * (high - low);
    return [x, problem.value([x])];
  });
}
