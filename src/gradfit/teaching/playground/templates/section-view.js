// For a function of two variables: its height along the line that leads straight downhill from the present point.

import { extent, range } from "./algebra.js";
import { Chart, GREY, padded } from "./chart.js";
import { styledRuns } from "./labels.js";
import { byId, say } from "./words.js";

export class SectionView {
  constructor(page) {
    this.chart = new Chart(byId("section"), () => page.draw());
  }

  draw(scene, step) {
    const { chart } = this;
    const { problem, run } = scene;
    if (!chart.hasRoom) return;
    // As in the other views, this is the point that the latest update set out from. At the end it is the first.
    const update = step < run.steps ? Math.max(step, 1) : 1;
    const [from, to] = [run.point(update - 1), run.point(update)];
    const gradient = problem.gradient(from, new Float64Array(2));
    const slope = Math.hypot(...gradient);
    const direction = slope ? gradient.map((entry) => -entry / slope) : [1, 0];
    const height = (distance) => problem.value(from.map((entry, j) => entry + distance * direction[j]));
    const moved = direction.reduce((sum, entry, j) => sum + entry * (to[j] - from[j]), 0);
    const reach = Math.max(1.3 * Math.abs(moved), 0.7 * problem.reach[0]);
    const ends = [-0.4 * reach, reach];
    const curve = range(101)
      .map((k) => (1.4 * k * reach) / 100 + ends[0])
      .map((at) => [at, height(at)]);
    const heights = curve.map(([, value]) => Math.min(Math.max(value, -1e150), 1e150));
    const { colour } = styledRuns(scene).at(-1);
    const x = { ends, label: say("distanceDownhill", { step: update - 1 }) };
    chart.draw(x, { ends: padded(extent(heights), 0.12), label: "f" }, () => {
      chart.line(curve, { colour: scene.config.colours.surface[0], width: 2.5 });
      chart.line(
        ends.map((at) => [at, height(0) - slope * at]),
        { colour: GREY, width: 1.2, dash: [4, 4] },
      );
      chart.line(
        [
          [0, height(0)],
          [moved, height(moved)],
        ],
        { colour },
      );
      chart.dot([0, height(0)], 4.5, "#fff", colour, 2);
      chart.dot([moved, height(moved)], 5, colour, "#fff");
    });
  }
}
