// The names and colours of parameters and runs, which are the same in every view.

import { formatNumber, hasWord, say } from "./words.js";

const PIN_DASHES = [
  [6, 4],
  [1, 4],
  [10, 4, 1, 4],
  [3, 3],
  [12, 6],
  [8, 3, 1, 3, 1, 3],
];

export function parameterNames({ table, settings, problem }) {
  if (!table) return ["x", "y"].slice(0, problem.size);
  return [say("intercept"), ...settings.columns.map((column) => say("slopeOf", { name: table.names[column] }))];
}

export function ruleName(key, rule) {
  return hasWord(`rule.${key}`) ? say(`rule.${key}`) : rule.title;
}

function colourKey({ recipe, rule }) {
  if (!rule.builtIn) return "custom";
  if (recipe.rule === "gd") return ["batch", "sgd"][recipe.batch] ?? "minibatch";
  return recipe.options.nesterov ? "nesterov" : recipe.rule;
}

/** Each run with its colour and dashes, the live one last. An optimizer keeps its colour, so repeats are dashed. */
export function styledRuns({ run, pins, config }) {
  const keys = [run, ...pins].map(colourKey);
  const [live, ...pinned] = [run, ...pins].map((each, place) => {
    const repeats = keys.slice(0, place).filter((key) => key === keys[place]).length;
    const colour = config.colours.optimizers[keys[place]];
    return { run: each, colour, dash: repeats ? PIN_DASHES[repeats - 1] : [], width: place ? 1.6 : 2.2, live: !place };
  });
  return [...pinned, live];
}

/** The rule and the rate, and whatever else isn't as usual. */
export function runLabel({ recipe, rule, problem }) {
  const options = rule.options.filter(([name, usual]) => recipe.options[name] !== usual);
  return [
    ruleName(recipe.rule, rule),
    `lr ${formatNumber(recipe.lr)}`,
    ...options.map(([name]) => (recipe.options[name] === true ? name : `${name} ${recipe.options[name]}`)),
    recipe.batch && say("batchOf", { size: recipe.batch }),
    recipe.schedule !== "constant" && say("scheduled"),
    problem.scaled === false && say("unscaled"),
  ]
    .filter(Boolean)
    .join(" · ");
}
