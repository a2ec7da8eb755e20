// From the settings to what the views draw. Each part is kept until something that it depends on changes.

import { MeanLoss } from "./objective.js";
import { FunctionProblem, regressionProblems } from "./problems.js";
import { suggestedRate } from "./rates.js";
import { Run } from "./run.js";
import { tableOf } from "./settings.js";
import { RowOrders } from "./shuffle.js";

/** A function that calls `make` only when a key differs from the last time. */
export function remembering() {
  let [lastKeys, last] = [null, null];
  return (keys, make) => {
    if (!lastKeys || keys.some((key, place) => key !== lastKeys[place])) [lastKeys, last] = [keys, make()];
    return last;
  };
}

export class SceneBuilder {
  constructor(config) {
    this.config = config;
    this.kept = Object.fromEntries(["table", "loss", "orders", "problems", "runs"].map((key) => [key, remembering()]));
  }

  /** Also fills in any rate or strength that the settings leave open. */
  build(settings) {
    const { config, kept } = this;
    const given = tableOf(settings, config);
    const table = given && kept.table([given, settings.moved], () => withMoves(given, settings.moved));
    const meanLoss =
      table &&
      kept.loss([table, String(settings.columns), settings.loss], () => {
        const columns = settings.columns.map((column) => table.columns[column]);
        return new MeanLoss(config.losses[settings.loss], columns, table.y);
      });
    const strengths = meanLoss && strengthsFor(meanLoss, settings.penalty);
    if (strengths) settings.strength ??= strengths.usual;
    const [l1, l2] = ["l1", "l2"].map((kind) => (settings.penalty === kind ? settings.strength : 0));
    const problems = kept.problems([meanLoss, settings.data, l1, l2], () => {
      if (meanLoss) return regressionProblems(meanLoss, l1, l2);
      const problem = new FunctionProblem(config.functions[settings.data]);
      return () => problem;
    });
    const orders = kept.orders([table?.y.length], () => table && new RowOrders(table.y.length, config.order));

    const runs = kept.runs([problems], () => new WeakMap());
    const runOf = (recipe) => {
      recipe.lr ??= suggestedRate(problems(recipe.scale), recipe, config, orders);
      if (!runs.has(recipe)) runs.set(recipe, new Run(problems(recipe.scale), recipe, config, orders));
      return runs.get(recipe);
    };
    const [run, ...pins] = [settings.recipe, ...settings.pins].map(runOf);
    const lastStep = Math.max(run.steps, ...pins.map((pin) => pin.steps));
    return { settings, config, given, table, strengths, orders, problem: run.problem, run, pins, lastStep };
  }
}

/** A column that the moves would make constant can't be scaled, so it stays as it was. */
function withMoves(table, moves) {
  const [y, columns] = [table.y.slice(), table.columns.map((column) => column.slice())];
  for (const [row, column, value] of moves) (column === -1 ? y : columns[column])[row] = value;
  const varied = columns.map((column, j) => (column.some((x) => x !== column[0]) ? column : table.columns[j]));
  return { ...table, y, columns: varied };
}

/**
 * The slider's ends as powers of ten, and a strength that clearly shows. An L2 penalty is felt when it is as large as
 * a column's curvature. An L1 penalty removes a column when it is as large as the slope at 0.
 */
function strengthsFor(meanLoss, penalty) {
  if (penalty === "none") return null;
  const origin = new Float64Array(meanLoss.size);
  const { gradient, hessian } = meanLoss.expandedAt(origin);
  const sizes = meanLoss.spreads
    .map((spread, j) => (penalty === "l1" ? Math.abs(gradient[j]) * spread : hessian[j][j] * spread ** 2) || 1)
    .slice(1)
    .sort((left, right) => left - right);
  return {
    decades: [Math.floor(Math.log10(sizes[0])) - 3, Math.ceil(Math.log10(sizes.at(-1))) + (penalty === "l1" ? 1 : 2)],
    usual: Number((0.4 * sizes[(sizes.length - 1) >> 1]).toPrecision(1)),
  };
}
