// The loss at each step, or its excess over the lowest on a logarithmic axis.

import { clamp, extent } from "./algebra.js";
import { Chart, GREY, padded, roundTicks } from "./chart.js";
import { styledRuns } from "./labels.js";
import { byId, formatNumber, say } from "./words.js";

const DECADES = 12; // below the first excess; the rest is rounding

export class CurveView {
  constructor(page) {
    this.chart = new Chart(byId("curve"), () => page.draw());
  }

  draw(scene, step) {
    const { chart } = this;
    const { problem, settings } = scene;
    if (!chart.hasRoom) return;
    const styles = styledRuns(scene);
    const logarithmic = settings.curve === "excess" && Number.isFinite(problem.lowest);
    const first = Math.max(...styles.map(({ run }) => run.value(0)));
    const drop = Math.max(first - problem.lowest, 1e-6 * Math.abs(first)) || 1;
    const height = logarithmic
      ? (value) => Math.log10(Math.max(value - problem.lowest, drop / 10 ** DECADES))
      : (value) => value;
    const curves = styles.map(({ run }) => run.samples.map((at) => [at, height(run.value(at))]));

    // A diverging run leaves by the edge, so that it doesn't flatten the others.
    const span = Number.isFinite(drop) ? drop : 3 * Math.abs(first) || 1;
    const room = span * (scene.pins.length ? 2 : 2000);
    const [floor, ceiling] = logarithmic ? [-Infinity, Math.log10(drop) + 4] : [first - room, first + room];
    const heights = curves.flat().map(([, value]) => clamp(value, floor, ceiling) || height(first));
    if (!logarithmic && Number.isFinite(problem.lowest)) heights.push(problem.lowest);
    const y = {
      ends: padded(extent(heights), 0.08),
      label: say(logarithmic ? "excessAxis" : scene.table ? "loss" : "value"),
    };
    if (logarithmic) {
      y.ends = [Math.min(y.ends[0], Math.floor(y.ends[1]) - 1.1), y.ends[1]];
      y.ticks = roundTicks(y.ends, chart.plotHeight / 40, true).map(([power]) => [power, formatNumber(10 ** power, 2)]);
    }
    const last = Math.max(scene.lastStep, 1);
    const x = { ends: [-0.02 * last, 1.03 * last], label: say("stepAxis") };
    x.ticks = roundTicks([0, last], Math.max(chart.plotWidth / 80, 2), true);

    chart.draw(x, y, () => {
      if (!logarithmic) {
        chart.line(
          x.ends.map((at) => [at, problem.lowest]),
          { colour: GREY, width: 1, dash: [3, 4] },
        );
        const note = say("lowest", { value: formatNumber(problem.lowest) });
        const endsHigh = !(chart.y(curves.at(-1).at(-1)[1]) > chart.top + chart.plotHeight / 2);
        const place = endsHigh ? chart.y(problem.lowest) - 10 : chart.top + 11;
        if (problem.hasMinimum) chart.text(note, chart.right - 6, place, { align: "right", halo: true });
      }
      for (const [place, { run, live, ...style }] of styles.entries()) {
        const now = Math.min(step, run.steps);
        const tip = [now, height(run.value(now))];
        if (live && now < run.steps) chart.line(curves[place], { colour: style.colour, width: 1.2, alpha: 0.3 });
        chart.line([...curves[place].filter(([at]) => at < now), tip], style);
        chart.dot(tip, live ? 4.5 : 3.5, style.colour, "#fff");
      }
    });
  }
}
