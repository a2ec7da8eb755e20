// The Python that repeats the live run. It carries the rows, so it works anywhere, also after points were moved.

import { say } from "./words.js";

function list(values) {
  return `[${values.join(", ")}]`;
}

function optimizerCall({ run, table, config }) {
  const { recipe, rule } = run;
  const spelled = (value) => (typeof value === "boolean" ? (value ? "True" : "False") : value);
  const changed = rule.options.filter(([name, usual]) => !rule.builtIn || recipe.options[name] !== usual);
  const options = [
    ["lr", recipe.lr],
    ...changed.map(([name]) => [name, spelled(recipe.options[name])]),
    ...rule.fixed,
    recipe.batch && ["batch_size", recipe.batch],
    recipe.schedule !== "constant" && ["schedule", config.schedules[recipe.schedule].python],
    ["epochs", Math.ceil(run.steps / run.batches)],
    table && recipe.start.some(Boolean) && ["start", list(recipe.start)],
    table && !recipe.scale && ["scale", "False"],
    recipe.batch && !config.order.shuffle && ["shuffle", "False"],
    recipe.batch && config.order.seed !== "0" && ["seed", config.order.seed],
  ];
  const written = options.filter(Boolean).map(([name, value]) => `${name}=${value}`);
  return `${rule.builtIn ? "gradfit." : ""}${rule.title}(${written.join(", ")})`;
}

function fitLines({ table, settings, run }) {
  // A JSON string is a Python string too, whatever it holds.
  const names = list(settings.columns.map((column) => JSON.stringify(table.names[column])));
  const penalty = settings.penalty === "none" ? "" : `, ${settings.penalty}=${settings.strength}`;
  return [
    `X = np.column_stack([`,
    ...settings.columns.map((column) => `    ${list(table.columns[column])},`),
    "]).astype(float)",
    `y = np.array(${list(table.y)}, float)`,
    `model = gradfit.fit(X, y, names=${names}, loss="${settings.loss}"${penalty}, optimizer=optimizer, tol=0)`,
    `print(model.history.path[${run.steps % run.batches ? run.steps : -1}])`,
  ];
}

function minimizeLines({ settings }) {
  return [
    `run = gradfit.minimize(gradfit.functions.${settings.data}, ${list(settings.recipe.start)}, optimizer=optimizer, tol=0)`,
    "print(run.history.path[-1])",
  ];
}

export function pythonCall(scene) {
  const { run } = scene;
  const end = run.problem.toUnits(run.point(run.steps)).map((value) => Number(value.toPrecision(8)));
  const lines = [
    "import numpy as np",
    "import gradfit",
    "",
    ...(run.rule.builtIn ? [] : [`# ${say("ownRuleComment")}`]),
    `optimizer = ${optimizerCall(scene)}`,
    ...(scene.table ? fitLines(scene) : minimizeLines(scene)),
  ];
  return `${lines.join("\n")}  # ${list(end)}\n`;
}
