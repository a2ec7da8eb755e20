"use strict";
const frames = JSON.parse(document.getElementById("frames").textContent);
const slider = document.getElementById("slider");
const play = document.getElementById("play");
let timer = null;

function show() {
  const frame = frames[slider.valueAsNumber];
  for (const path of document.querySelectorAll("path[data-shape]")) {
    path.setAttribute("d", frame.shapes[path.dataset.shape]);
  }
  document.getElementById("clock").textContent = frame.clock;
  slider.setAttribute("aria-valuetext", frame.clock);
}

function stop() {
  clearInterval(timer);
  timer = null;
  play.textContent = "Play";
}

function advance() {
  slider.stepUp();
  show();
  if (slider.value === slider.max) stop();
}

slider.addEventListener("input", () => {
  stop();
  show();
});

play.addEventListener("click", () => {
  if (timer !== null) return stop();
  if (slider.value === slider.max) slider.value = 0;
  show();
  play.textContent = "Pause";
  timer = setInterval(advance, Math.min(700, 5000 / frames.length));
});
