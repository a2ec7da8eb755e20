// Plays a descent by moving a slider. The report and the playground both use it.

export class Player {
  /**
   * `show()` draws the slider's position, and is called whenever that or `playing` changes.
   * `pace(position)` gives the slider's steps per second.
   */
  constructor(button, slider, show, pace) {
    Object.assign(this, { slider, show, pace, request: null });
    button.addEventListener("click", () => (this.playing ? this.moveTo(this.position) : this.play()));
    slider.addEventListener("input", () => this.moveTo(this.position));
  }

  get playing() {
    return this.request !== null;
  }

  get position() {
    return this.slider.valueAsNumber;
  }

  get atEnd() {
    return this.position >= Number(this.slider.max);
  }

  pause() {
    cancelAnimationFrame(this.request);
    this.request = null;
  }

  moveTo(position) {
    this.pause();
    this.slider.value = position;
    this.show();
  }

  play() {
    if (this.atEnd) this.slider.value = 0;
    let owed = 0;
    let before = null;
    const advance = (now) => {
      // A hidden tab gets no frames, and shouldn't jump ahead when it is shown again.
      owed += (Math.min(now - (before ?? now), 200) / 1000) * this.pace(this.position);
      before = now;
      const steps = Math.floor(owed);
      owed -= steps;
      this.slider.value = this.position + steps;
      this.request = this.atEnd ? null : requestAnimationFrame(advance);
      if (steps || !this.playing) this.show();
    };
    this.request = requestAnimationFrame(advance);
    this.show();
  }
}
