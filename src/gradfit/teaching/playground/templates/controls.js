// The controls: what each changes, and how they show the settings.

import { enableTyping, fillMenu, NumberControl, showNumber } from "./inputs.js";
import { parameterNames, ruleName } from "./labels.js";
import { rateDecades } from "./rates.js";
import { mostSteps } from "./run.js";
import { remembering } from "./scene.js";
import { allowsL1, allowsOption, isModerate, isPositive } from "./settings.js";
import { byId, element, formatNumber, hasWord, say, setText } from "./words.js";

const BATCHES = [1, 2, 4, 8, 16, 32, 64, 128];
export const STEP_COUNTS = [10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 100_000];

function including(values, chosen) {
  return [...new Set([...values, chosen])].sort((left, right) => left - right);
}

function replaced(values, place, value) {
  return values.map((old, k) => (k === place ? value : old));
}

export class Controls {
  constructor(page) {
    Object.assign(this, { page, keptOptions: remembering(), keptColumns: remembering() });
    const on = (id, act, event = "change") => byId(id).addEventListener(event, () => act(byId(id).value));
    const control = (id, use) => new NumberControl(byId(id), byId(`${id}-number`), true, isPositive, use);
    on("data", (name) => page.chooseData(name));
    on("language", () => page.change({ lang: page.settings.lang === "en" ? "zh" : "en" }), "click");
    on("restart", () => page.restart(), "click");
    on("optimizer", (rule) => page.chooseRule(rule));
    this.rate = control("rate", (lr) => page.chooseRate(lr));
    on("auto-rate", () => page.chooseRate(null), "click");
    on("batch", (size) => page.changeRecipe({ batch: Number(size) }));
    on("schedule", (schedule) => page.changeRecipe({ schedule }));
    on("steps", (steps) => page.changeRecipe({ steps: Number(steps) }));
    on("scale", () => page.chooseScale(byId("scale").checked));
    on("loss", (loss) => page.chooseLoss(loss));
    on("penalty", (penalty) => page.change({ penalty, strength: null }));
    this.strength = control("strength", (strength) => page.change({ strength }));
    on("curve-kind", () => page.change({ curve: byId("curve-kind").checked ? "excess" : "loss" }));
    on("undo-moves", () => page.change({ moved: [] }), "click");
    on("zoom-in", () => page.change({ zoom: page.settings.zoom + 1 }), "click");
    on("zoom-out", () => page.change({ zoom: page.settings.zoom - 1 }), "click");
    for (const k of [0, 1]) {
      on(`axis-${k}`, (axis) => {
        const { axes } = page.settings;
        page.change({
          axes: axes.includes(Number(axis)) ? [axes[1], axes[0]] : replaced(axes, k, Number(axis)),
          zoom: 0,
        });
      });
      enableTyping(byId(`start-${k}`), isModerate, (value) => {
        const { recipe, axes } = page.settings;
        page.changeRecipe({ start: replaced(recipe.start, axes[k], value) });
      });
    }
  }

  show(scene) {
    const { settings, config, table, run, problem } = scene;
    const { recipe } = settings;
    document.body.dataset.problem = table ? "table" : `function${problem.size}`;
    const problems = [...Object.keys(config.tables), ...Object.keys(config.functions)];
    const dataName = (name) =>
      hasWord(`data.${name}`) ? say(`data.${name}`, { name: config.tables[name]?.target }) : name;
    const offered = [...problems, ...(settings.pasted.table ? ["pasted"] : [])];
    fillMenu(
      byId("data"),
      offered.map((name) => [name, dataName(name)]),
      settings.data,
    );

    const unfit = (rule) => settings.penalty === "l1" && !rule.takesL1;
    const rules = Object.entries(config.rules).map(([name, rule]) => [name, ruleName(name, rule), unfit(rule)]);
    fillMenu(byId("optimizer"), rules, recipe.rule);
    this.showRate(run);
    this.showOptions(run);
    const schedules = Object.entries(config.schedules);
    const scheduleName = (name, { text }) => (hasWord(`schedule.${name}`) ? say(`schedule.${name}`) : `lr × ${text}`);
    fillMenu(
      byId("schedule"),
      schedules.map(([name, each]) => [name, scheduleName(name, each)]),
      recipe.schedule,
    );
    const most = mostSteps(problem, recipe.batch);
    const counts = including(
      STEP_COUNTS.filter((count) => count <= most),
      Math.min(recipe.steps, most),
    );
    fillMenu(
      byId("steps"),
      counts.map((count) => [count, count.toLocaleString("en")]),
      Math.min(recipe.steps, most),
    );

    const names = parameterNames(scene);
    setText("start-title", say(table ? "startInUnits" : "startAt"));
    byId("axes").hidden = problem.size <= 2;
    for (const [k, axis] of settings.axes.entries()) {
      fillMenu(byId(`axis-${k}`), [...names.entries()], axis);
      setText(`start-name-${k}`, names[axis]);
      showNumber(byId(`start-${k}`), recipe.start[axis]);
    }
    byId("zoom-in").disabled = settings.zoom >= 12;
    byId("zoom-out").disabled = settings.zoom <= -6;
    byId("curve-kind").checked = settings.curve === "excess";
    byId("curve-kind").disabled = problem.lowest === -Infinity;
    if (table) this.showModel(scene);
  }

  showRate(run) {
    this.rate.show(run.recipe.lr, rateDecades(run));
    const limit = run.stableRate;
    const share = limit === null ? 1 : Math.min(this.rate.share(limit), 1);
    byId("rate-control").style.setProperty("--limit", share);
    byId("limit").hidden = limit === null;
    setText("limit", limit === null ? "" : say("limit", { limit: formatNumber(limit, 3) }));
  }

  showOptions({ rule, recipe }) {
    const make = () => {
      byId("options").replaceChildren();
      return rule.options.map(([name, usual]) => this.addOption(rule, name, usual));
    };
    for (const show of this.keptOptions([rule, this.page.settings.lang], make)) show(recipe.options);
  }

  /** Adds the control for one of a rule's options, and returns the function that shows its value. */
  addOption(rule, name, usual) {
    const { page } = this;
    const use = (value) => page.changeRecipe({ options: { ...page.settings.recipe.options, [name]: value } });
    const text = rule.builtIn ? say(`option.${name}`) : name;
    const id = `option-${name}`;
    if (typeof usual === "boolean") {
      const box = element("input", { type: "checkbox", id, onchange: () => use(box.checked) });
      byId("options").append(element("label", { className: "check" }, box, text));
      return (options) => Object.assign(box, { checked: options[name] });
    }
    const tiny = usual > 0 && usual < 0.01;
    const isShare = usual >= 0 && usual < 1;
    const ends = tiny ? [-12, -0.1] : isShare ? [0, 0.999] : [Math.min(4 * usual, 0), Math.max(4 * usual, 0)];
    const slider = element("input", { type: "range", id, step: tiny ? 0.1 : isShare ? 0.001 : Math.abs(usual) / 100 });
    const box = element("input", { type: "text", id: `number-${id}`, className: "number", ariaLabel: text });
    const control = new NumberControl(slider, box, tiny, (value) => allowsOption(rule, value), use);
    byId("options").append(
      element("div", { className: "slider" }, element("label", { htmlFor: id }, text), box, slider),
    );
    return (options) => control.show(options[name], ends);
  }

  showModel({ settings, config, table, given, strengths }) {
    const { recipe } = settings;
    const sizes = including([0, ...BATCHES.filter((size) => size < table.y.length)], recipe.batch);
    const batchName = (size) => say(["allRows", "oneRow"][size] ?? "someRows", { count: size || table.y.length });
    fillMenu(
      byId("batch"),
      sizes.map((size) => [size, batchName(size)]),
      recipe.batch,
    );
    byId("scale").checked = recipe.scale;
    const losses = Object.entries(config.losses);
    const lossEntry = ([name, loss]) => [name, say(`loss.${name}`), loss.classifies && !table.labels];
    fillMenu(byId("loss"), losses.map(lossEntry), settings.loss);
    const penaltyEntry = (kind) => [kind, say(`penalty.${kind}`), kind === "l1" && !allowsL1(settings, config)];
    fillMenu(byId("penalty"), ["none", "l2", "l1"].map(penaltyEntry), settings.penalty);
    byId("strength-control").hidden = !strengths;
    if (strengths) this.strength.show(settings.strength, strengths.decades);
    byId("undo-moves").hidden = !settings.moved.length;

    byId("column-control").hidden = table.names.length < 2;
    const boxes = this.keptColumns([given], () => {
      const chosen = () => [...boxes.keys()].filter((column) => boxes[column].checked);
      const made = table.names.map(() =>
        element("input", { type: "checkbox", onchange: () => this.page.chooseColumns(chosen()) }),
      );
      byId("columns").replaceChildren(
        ...made.map((box, j) => element("label", { title: table.names[j] }, box, element("span", {}, table.names[j]))),
      );
      return made;
    });
    for (const [column, box] of boxes.entries()) {
      box.checked = settings.columns.includes(column);
      box.disabled = box.checked && settings.columns.length === 1;
    }
  }
}
