// Inputs that the controls are made of.

import { element } from "./words.js";

/** Sets a menu's entries, which are [value, text, disabled]. They are left alone if they are the same. */
export function fillMenu(menu, entries, chosen) {
  const key = JSON.stringify(entries);
  if (menu.dataset.entries !== key) {
    menu.dataset.entries = key;
    menu.replaceChildren(...entries.map(([value, text, disabled]) => element("option", { value, disabled }, text)));
  }
  menu.value = chosen;
}

/** A number to type. One that isn't allowed is marked, and changes nothing. */
export function enableTyping(box, allowed, use) {
  box.addEventListener("change", () => {
    const value = box.value.trim() ? Number(box.value.normalize("NFKC").replace("−", "-")) : Number.NaN;
    const good = Number.isFinite(value) && allowed(value);
    box.ariaInvalid = String(!good);
    if (good) use(value);
  });
}

export function showNumber(box, value) {
  box.value = value && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e9) ? value.toExponential() : value;
  box.ariaInvalid = "false";
}

/** A slider with a box beside it. A logarithmic one moves in powers of ten. */
export class NumberControl {
  constructor(slider, box, logarithmic, allowed, use) {
    Object.assign(this, { slider, box, logarithmic, sliding: false });
    enableTyping(box, allowed, use);
    slider.addEventListener("input", () => {
      this.sliding = true;
      use(logarithmic ? Number((10 ** slider.valueAsNumber).toPrecision(3)) : slider.valueAsNumber);
      this.sliding = false;
    });
  }

  /** The ends widen to hold the value, but never move under the thumb. */
  show(value, [low, high]) {
    const { slider } = this;
    if (!this.sliding) {
      const place = this.logarithmic ? Math.log10(value || 10 ** low) : value;
      slider.min = place < low ? Math.floor(place) : low;
      slider.max = place > high ? (this.logarithmic ? Math.ceil(place) : place) : high;
      slider.value = place;
    }
    slider.ariaValueText = String(value);
    showNumber(this.box, value);
  }

  /** How far along the slider a value lies, from 0 to 1. */
  share(value) {
    const [low, high] = [Number(this.slider.min), Number(this.slider.max)];
    return (Math.log10(value) - low) / (high - low);
  }
}
