// The page: it holds the settings, and after each change runs the descent again and redraws.

import { Player } from "../../../output/templates/player.js";
import { range } from "./algebra.js";
import { Commentary } from "./commentary.js";
import { Controls } from "./controls.js";
import { CurveView } from "./curve-view.js";
import { enableDialogs } from "./dialogs.js";
import { FitView } from "./fit-view.js";
import { SceneBuilder } from "./scene.js";
import { SectionView } from "./section-view.js";
import { defaultAxes, defaultStart, readSettings, writeSettings } from "./settings.js";
import { SurfaceView } from "./surface-view.js";
import { showUpdate } from "./update-table.js";
import { byId, say, setText, translatePage, useWords } from "./words.js";

const ADDRESS_PAUSE = 300; // milliseconds; browsers refuse a flood of changes to the address

class Page {
  constructor(config) {
    Object.assign(this, { config, builder: new SceneBuilder(config), inNotebook: location.protocol === "about:" });
    this.views = [SurfaceView, CurveView, FitView, SectionView].map((View) => new View(this));
    this.controls = new Controls(this);
    this.commentary = new Commentary(this);
    enableDialogs(this);
    // Most of the way is covered in the first steps, so those are played slowly.
    const pace = (step) => 3 + this.scene.lastStep / 400 + step / 1.6;
    this.player = new Player(byId("play"), byId("scrubber"), () => this.draw(), pace);
    byId("step").addEventListener("click", () => {
      document.body.classList.add("stepping");
      this.player.moveTo(this.player.atEnd ? 1 : this.player.position + 1);
    });
    byId("reset").addEventListener("click", () => this.player.moveTo(0));
    addEventListener("hashchange", () => this.load(location.hash.slice(1)));
    this.load(location.hash.slice(1));
    if (this.inNotebook) fitFrame();
  }

  /** An address that says nothing of the problem, such as #lang=zh, keeps the rest of the page's first settings. */
  load(fragment) {
    const whole = new URLSearchParams(fragment).has("data");
    const { settings: first } = this.config;
    // Where a name comes twice, its first value counts.
    const fallback = whole ? `lang=${new URLSearchParams(first).get("lang")}` : first;
    this.settings = readSettings(`${fragment}&${fallback}`, this.config);
    this.rateIsChosen = this.settings.recipe.lr !== null;
    this.refresh(true);
  }

  restart() {
    const { lang, pasted } = this.settings;
    this.load(`lang=${lang}`);
    this.change({ pasted });
  }

  change(changes, toEnd = false) {
    this.settings = { ...this.settings, ...changes };
    this.refresh(toEnd);
    this.saveAddress();
  }

  changeRecipe(changes, others = {}) {
    this.change({ recipe: { ...this.settings.recipe, ...changes }, ...others });
  }

  /** A rate that the reader set is kept when the problem changes shape. Otherwise a suitable one is found again. */
  get keptRate() {
    return this.rateIsChosen ? this.settings.recipe.lr : null;
  }

  chooseRate(lr) {
    this.rateIsChosen = lr !== null;
    this.changeRecipe({ lr });
  }

  chooseRule(rule, lr = this.keptRate) {
    this.changeRecipe({ rule, lr, options: Object.fromEntries(this.config.rules[rule].options) });
  }

  chooseScale(scale) {
    this.changeRecipe({ scale, lr: this.keptRate }, { zoom: 0 });
  }

  chooseLoss(loss) {
    this.changeRecipe({ lr: this.keptRate }, { loss, zoom: 0 });
  }

  chooseColumns(columns) {
    const settings = { ...this.settings, columns };
    const start = defaultStart(settings, this.config);
    const pins = settings.pins.map((pin) => ({ ...pin, start }));
    this.changeRecipe(
      { start, lr: this.keptRate },
      { columns, pins, axes: defaultAxes(settings, this.config), zoom: 0 },
    );
  }

  /** Only the rule, the schedule and the number of steps carry over to other data. */
  chooseData(data, pasted = this.settings.pasted) {
    const { lang, curve, recipe } = this.settings;
    const query = new URLSearchParams({ lang, curve, data, ...(data === "pasted" ? { pasted: pasted.text } : {}) });
    const fresh = readSettings(query, this.config);
    const { rule, options, schedule, steps } = recipe;
    this.rateIsChosen = false;
    this.settings = fresh;
    this.change({ pasted, recipe: { ...fresh.recipe, rule, options, schedule, steps } }, true);
  }

  refresh(toEnd) {
    const { settings, player } = this;
    if (settings.lang !== this.language) {
      this.language = settings.lang;
      useWords(this.config.words[settings.lang]);
      translatePage(settings.lang);
    }
    const showsAll = toEnd || player.atEnd;
    if (showsAll) document.body.classList.remove("stepping");
    const kind = document.body.dataset.problem;
    this.scene = this.builder.build(settings);
    player.slider.max = this.scene.lastStep;
    if (showsAll) player.slider.value = this.scene.lastStep;
    this.controls.show(this.scene);
    this.commentary.show(this.scene);
    if (kind !== document.body.dataset.problem) for (const { chart } of this.views) chart.measure();
    this.draw();
  }

  draw() {
    const { scene, player } = this;
    const step = player.position;
    const dragging = this.views.some((view) => (view.dragged ?? null) !== null);
    for (const view of this.views) view.draw(scene, step, dragging);
    this.commentary.showRacers(scene, step);
    showUpdate(scene, step);
    const clock = say("clock", { step: step.toLocaleString("en"), last: scene.lastStep.toLocaleString("en") });
    setText("clock", clock);
    player.slider.ariaValueText = clock;
    setText("play", say(player.playing ? "pause" : "play"));
    byId("play").classList.toggle("playing", player.playing);
  }

  address() {
    return `${this.inNotebook ? "" : location.href.split("#")[0]}#${writeSettings(this.settings)}`;
  }

  /** At once, and then at most once in each pause. */
  saveAddress() {
    if (this.inNotebook) return;
    this.addressIsStale = Boolean(this.addressTimer);
    if (this.addressIsStale) return;
    history.replaceState(null, "", this.address());
    this.addressTimer = setTimeout(() => {
      this.addressTimer = null;
      if (this.addressIsStale) this.saveAddress();
    }, ADDRESS_PAUSE);
  }

  /** The live run's parameters at each step, in the data's units, like `history.path` in Python. */
  path() {
    const { run } = this.scene;
    return range(run.steps + 1).map((step) => run.problem.toUnits(run.point(step)));
  }
}

/** Keeps a notebook's frame as tall as the page, where the notebook lets the page reach it. */
function fitFrame() {
  document.body.classList.add("framed");
  let [width, height] = [0, 0];
  const resize = () => {
    // At one width it only grows, so that the cells below don't shake as lines wrap during play.
    height = Math.max(document.body.offsetHeight + 1, innerWidth === width ? height : 0);
    width = innerWidth;
    frameElement?.style.setProperty("height", `${height}px`);
  };
  new ResizeObserver(() => requestAnimationFrame(resize)).observe(document.body);
}

export function start(config) {
  globalThis.playground = new Page(config);
}
