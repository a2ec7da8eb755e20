// The words beside the views: what the run does and what to try, the list of racers, and notes on the data.

import { STEP_COUNTS } from "./controls.js";
import { diagnose, momentumOption } from "./diagnosis.js";
import { runLabel, styledRuns } from "./labels.js";
import { suggestedRate } from "./rates.js";
import { mostSteps } from "./run.js";
import { remembering } from "./scene.js";
import { byId, element, hasWord, paragraph, say, setText } from "./words.js";

const TONES = { good: /^arrived/, bad: /^diverging/ };

/** What each piece of advice does, as a function of the page. Undefined where there is no room left to do it. */
function actionFor(advice, { problem, run, config, orders }) {
  const { recipe } = run;
  const suggested = () => suggestedRate(problem, recipe, config, orders);
  const scaled = (factor) => Number((factor * recipe.lr).toPrecision(2));
  const steps = STEP_COUNTS.find((count) => count > 1.5 * run.steps && count <= mostSteps(problem, recipe.batch));
  const momentum = momentumOption(recipe);
  const damped = Number(Math.max(0, 1 - 3 * (1 - recipe.options[momentum])).toFixed(3));
  return {
    lowerRate: (page) => page.chooseRate(Math.min(suggested(), scaled(0.5))),
    raiseRate: (page) => page.chooseRate(Math.max(suggested(), scaled(2))),
    scale: (page) => page.changeRecipe({ scale: true, lr: null }),
    momentum: (page) => page.chooseRule("momentum", null),
    damp: (page) => page.changeRecipe({ options: { ...recipe.options, [momentum]: damped } }),
    decay: (page) => page.changeRecipe({ schedule: "sqrt" }),
    constantRate: (page) => page.changeRecipe({ schedule: "constant" }),
    largerBatch: (page) => page.changeRecipe({ batch: 4 * recipe.batch < problem.rows ? 4 * recipe.batch : 0 }),
    moreSteps: steps && ((page) => page.changeRecipe({ steps })),
    penalise: (page) => page.change({ penalty: "l2", strength: null }),
  }[advice];
}

export class Commentary {
  constructor(page) {
    Object.assign(this, { page, keptRacers: remembering(), keptNotes: remembering() });
    byId("try").addEventListener("click", () => this.action(page));
    byId("pin").addEventListener("click", () => page.change({ pins: [...page.settings.pins, page.settings.recipe] }));
  }

  show(scene) {
    const { state, advice, numbers } = diagnose(scene.run);
    this.action = actionFor(advice, scene);
    const [name] = /^[a-z]+/.exec(state);
    const tone = Object.keys(TONES).find((key) => TONES[key].test(state)) ?? "fair";
    Object.assign(byId("diagnosis").dataset, { state: name, tone });
    setText("outcome", say(`outcome.${name}`));
    const next = this.action ? `advice.${advice}` : `next.${name}`;
    setText("sentence", paragraph([say(`state.${state}`, numbers), hasWord(next) && say(next)]));
    byId("try").hidden = !this.action;
    byId("pin").disabled = scene.pins.length >= scene.config.mostPins;
    this.keptNotes([scene.given, scene.settings.lang], () => showNotes(scene));
  }

  /** Each racer with its loss at this step. */
  showRacers(scene, step) {
    const styles = styledRuns(scene);
    document.body.style.setProperty("--run", styles.at(-1).colour);
    const losses = this.keptRacers([scene], () => {
      const made = styles.map(() => element("b"));
      const entries = styles.map((style, place) => this.racer(style, place, made[place]));
      byId("racers").replaceChildren(entries.pop(), ...entries);
      return made;
    });
    for (const [place, { run }] of styles.entries()) {
      losses[place].textContent = say(scene.table ? "lossIs" : "valueIs", {
        value: run.value(Math.min(step, run.steps)),
      });
    }
  }

  racer({ run, colour, dash, live }, place, loss) {
    const swatch = element("i");
    swatch.style.borderTop = `3px ${dash.length ? (dash[0] > 3 ? "dashed" : "dotted") : "solid"} ${colour}`;
    const remove = () => {
      this.page.change({ pins: this.page.settings.pins.filter((_, k) => k !== place) });
      byId("pin").focus();
    };
    const label = runLabel(run);
    const button = element("button", { ariaLabel: say("unpin", { label }), onclick: remove }, "×");
    return element(
      "li",
      { className: live ? "live" : "pinned" },
      swatch,
      element("span", {}, label),
      loss,
      live ? "" : button,
    );
  }
}

function showNotes({ given: table, config, settings }) {
  const notes = [
    table?.totalRows > table?.y.length &&
      say("sampleNote", { count: table.y.length, total: table.totalRows.toLocaleString("en") }),
    table?.topped && say("toppedNote"),
    table?.totalColumns > table?.names.length &&
      say("columnsNote", { count: table.names.length, total: table.totalColumns }),
    table?.dropped && say("droppedNote", { count: table.dropped }),
    ...config.untraced.map((name) => say("untracedNote", { name })),
  ];
  setText("notice", paragraph(notes));
  const source = settings.data.startsWith("diabetes") ? [say("diabetesSource")] : [];
  byId("notes").replaceChildren(...[...source, ...(table?.notes ?? [])].map((note) => element("li", {}, note)));
}
