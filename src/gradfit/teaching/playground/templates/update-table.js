// One update, line by line: each formula, and beside it the same with the numbers of the two parameters in view.

import { parameterNames } from "./labels.js";
import { byId, element, formatNumber, paragraph, say, setText } from "./words.js";

const NAMES = /\b(g|m|v|lr|t|new_m|new_v|c\d+)\b/g;
const ROWS_LISTED = 8;

function subscript(number) {
  return String(number).replace(/\d/g, (digit) => "₀₁₂₃₄₅₆₇₈₉"[digit]);
}

function operand(value) {
  return value < 0 ? `(${formatNumber(value)})` : formatNumber(value);
}

export function showUpdate(scene, position) {
  const { run, problem, settings, table } = scene;
  const step = Math.max(Math.min(position, run.steps), 1);
  const parameters = settings.axes.slice(0, problem.size);
  const columns = run.steps ? parameters.map((parameter) => linesFor(scene, step, parameter)) : [[]];
  const names = parameterNames(scene);
  const header = element("tr", {}, element("td"), ...parameters.map((j) => element("th", { scope: "col" }, names[j])));
  const rows = columns[0].map(({ name, formula }, place) => {
    const cells = columns.map((lines, k) => {
      const { numbers, result } = lines[place];
      const cell = element("td", {}, numbers ? `${numbers} = ` : "", element("b", {}, formatNumber(result)));
      cell.dataset.name = names[parameters[k]];
      return cell;
    });
    return element("tr", {}, element("th", { scope: "row" }, `${name} = ${formula}`), ...cells);
  });
  byId("update").replaceChildren(element("thead", {}, header), element("tbody", {}, ...rows));

  setText("update-title", say(position ? "updateTitle" : "firstUpdateTitle", { step }));
  const batch = run.batch(step);
  const listed = batch && Array.from(batch.subarray(0, ROWS_LISTED), (row) => row + 1).join(", ");
  const notes = [
    batch &&
      say("batchNote", {
        epoch: Math.ceil(step / run.batches),
        rows: listed + (batch.length > ROWS_LISTED ? ", …" : ""),
      }),
    table && !batch && say("allRowsNote", { count: problem.rows }),
    problem.scaled && say("scaledUpdateNote"),
    settings.recipe.schedule !== "constant" && say("rateNote", { lr: run.rate(step) }),
  ];
  setText("update-note", paragraph(notes));
}

function linesFor({ run, problem, table }, step, j) {
  const { rule, options } = run;
  const [before, after] = [subscript(step - 1), subscript(step)];
  const at = (record, when) => run.point(when, record)[j];
  const known = {
    g: ["g", at(run.gradients, step)],
    m: [`m${before}`, at(run.ms, step - 1)],
    v: [`v${before}`, at(run.vs, step - 1)],
    lr: ["lr", run.rate(step)],
    t: ["t", step],
    new_m: [`m${after}`, at(run.ms, step)],
    new_v: [`v${after}`, at(run.vs, step)],
    ...Object.fromEntries(rule.options.map(([name], place) => [`c${place}`, [name, options[place]]])),
  };
  const inputs = [...["g", "m", "v", "lr", "t"].map((name) => known[name][1]), options];
  const out = [];
  rule.update(...inputs, out);
  const line = (name, template, result) => ({
    name,
    formula: template.replace(NAMES, (key) => known[key][0]).replaceAll(" × ", "·"),
    numbers: template.replace(NAMES, (key) => operand(known[key][1])).replace(/√\(\(([^()]*)\)\)/g, "√($1)"),
    result,
  });
  const [newM, newV, move] = rule.explain(...inputs);
  const gradient = say(table ? (problem.l2[1] ? "gradientWithL2" : "gradientFormula") : "gradientOfF");
  const old = at(run.path, step - 1);
  const sum = `${formatNumber(old)} + ${operand(out[0])}`;
  const shrinks = problem.l1[1] > 0;
  return [
    { name: "g", formula: gradient, result: known.g[1] },
    newM !== "m" && line(known.new_m[0], newM, out[1]),
    newV !== "v" && line(known.new_v[0], newV, out[2]),
    line("Δ", move, out[0]),
    {
      name: `θ${after}`,
      formula: shrinks ? say("shrunk", { sum: `θ${before} + Δ` }) : `θ${before} + Δ`,
      numbers: problem.l1[j] ? say("shrunkBy", { sum, amount: formatNumber(out[3] * problem.l1[j]) }) : sum,
      result: at(run.path, step),
    },
  ].filter(Boolean);
}
