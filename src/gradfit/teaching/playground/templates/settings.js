// The page's settings, and their form in the address. Anyone can edit an address, so every value is checked.
//
// A recipe is what one run is made from: the rule and its options, the rate, batch, schedule, steps, scaling and start.

import { parseTable } from "./paste.js";

const STEPS = 100;

function number(text, allowed, otherwise) {
  const value = text ? Number(text) : Number.NaN;
  return Number.isFinite(value) && allowed(value) ? value : otherwise;
}

function numbers(text) {
  return text ? text.split(",").map(Number) : [];
}

function choice(text, options) {
  return options.includes(text) ? text : options[0];
}

export function isPositive(value) {
  return value >= 1e-150 && value <= 1e150;
}

export function isModerate(value) {
  return Math.abs(value) <= 1e60;
}

export function allowsOption(rule, value) {
  return rule.builtIn ? value >= 0 && value < 1 : isModerate(value);
}

/** A proximal step needs a fourth result, which a user's rule may lack. */
export function allowsL1({ recipe, pins }, config) {
  return [recipe, ...pins].every(({ rule }) => config.rules[rule].takesL1);
}

/** A table as it was given, or undefined for a function. */
export function tableOf(settings, config) {
  return settings.data === "pasted" ? settings.pasted.table : config.tables[settings.data];
}

export function defaultStart(settings, config) {
  return tableOf(settings, config) ? [0, ...settings.columns.map(() => 0)] : config.functions[settings.data].start;
}

/** Places in the list of parameters. A classifier is best seen by two of its columns. */
export function defaultAxes(settings, config) {
  const size = defaultStart(settings, config).length;
  return size > 2 ? [1, 2] : [0, size - 1];
}

export function readSettings(text, config) {
  const query = new URLSearchParams(text);
  const pasted = query.has("pasted") ? { text: query.get("pasted"), ...parseTable(query.get("pasted"), config) } : {};
  const names = [...Object.keys(config.tables), ...Object.keys(config.functions), ...(pasted.table ? ["pasted"] : [])];
  const settings = {
    lang: choice(query.get("lang"), Object.keys(config.words)),
    data: choice(query.get("data"), names),
    pasted,
    curve: choice(query.get("curve"), ["loss", "excess"]),
    zoom: number(query.get("zoom"), (value) => Math.abs(value) <= 12, 0),
    penalty: "none",
    strength: null,
    moved: [],
  };
  const table = tableOf(settings, config);
  if (table) Object.assign(settings, readModel(query, table, config));
  const axes = numbers(query.get("axes"));
  const start = defaultStart(settings, config);
  const valid = axes.length === 2 && axes[0] !== axes[1] && axes.every((axis) => axis in start);
  settings.axes = valid && table ? axes : defaultAxes(settings, config);
  const recipe = (each) => readRecipe(each, start, table?.y.length ?? 1, config);
  settings.recipe = recipe(query);
  settings.pins = query
    .getAll("pin")
    .slice(0, config.mostPins)
    .map((pin) => recipe(new URLSearchParams(pin)));
  if (settings.penalty === "l1" && !allowsL1(settings, config)) settings.penalty = "none";
  return settings;
}

function readModel(query, table, config) {
  const columns = [...new Set(numbers(query.get("columns")))].filter((column) => column in table.names);
  const losses = Object.keys(config.losses).filter((name) => table.labels || !config.losses[name].classifies);
  // A move is a row, a column (−1 for the target) and a value.
  const isMove = ([row, column, value]) =>
    row in table.y && isModerate(value) && (column === -1 ? !table.labels || value in [0, 1] : column in table.names);
  return {
    columns: columns.length ? columns : table.chosen,
    loss: choice(query.get("loss"), [table.loss, ...losses]),
    penalty: choice(query.get("penalty"), ["none", "l2", "l1"]),
    strength: number(query.get("strength"), isPositive, null),
    moved: query.getAll("moved").map(numbers).filter(isMove),
  };
}

/** A rate of null is still to be chosen. */
function readRecipe(query, defaultPoint, rows, config) {
  const name = choice(query.get("optimizer"), Object.keys(config.rules));
  const rule = config.rules[name];
  const option = (text, usual) =>
    typeof usual === "boolean"
      ? (text ?? String(usual)) === "true"
      : number(text, (value) => allowsOption(rule, value), usual);
  const start = numbers(query.get("start"));
  return {
    rule: name,
    options: Object.fromEntries(rule.options.map(([key, usual]) => [key, option(query.get(`rule.${key}`), usual)])),
    lr: number(query.get("lr"), isPositive, null),
    batch: number(query.get("batch"), (size) => Number.isInteger(size) && size > 0 && size < rows, 0),
    schedule: choice(query.get("schedule"), Object.keys(config.schedules)),
    steps: number(query.get("steps"), (steps) => Number.isInteger(steps) && steps > 0, STEPS),
    scale: query.get("scale") !== "false",
    start: start.length === defaultPoint.length && start.every(isModerate) ? start : defaultPoint,
  };
}

function recipeQuery({ rule, options, ...rest }) {
  const own = Object.entries(options).map(([key, value]) => [`rule.${key}`, value]);
  return new URLSearchParams([["optimizer", rule], ...own, ...Object.entries(rest)]);
}

export function writeSettings(settings) {
  const { lang, data, columns, loss, axes, penalty, strength, curve, zoom } = settings;
  const model = columns ? { columns, loss, axes, ...(penalty === "none" ? {} : { penalty, strength }) } : {};
  const query = new URLSearchParams([
    ...Object.entries({ lang, data, ...model }),
    ...recipeQuery(settings.recipe),
    ...Object.entries({ curve, zoom }),
    ...settings.pins.map((pin) => ["pin", recipeQuery(pin)]),
    ...settings.moved.map((move) => ["moved", move]),
    ...(data === "pasted" ? [["pasted", settings.pasted.text]] : []),
  ]);
  return String(query).replaceAll("%2C", ",");
}
