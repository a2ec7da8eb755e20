// Replays the report's descent. Each frame gives the shape of every stroke that moves.

import { Player } from "../../../output/templates/player.js";

const frames = JSON.parse(document.getElementById("frames").textContent);
const slider = document.getElementById("slider");
const play = document.getElementById("play");
// A replay takes five seconds, unless it has so few frames that each would stand too long.
const player = new Player(play, slider, show, () => Math.max(1.4, frames.length / 5));

function show() {
  const frame = frames[player.position];
  for (const path of document.querySelectorAll("path[data-shape]")) {
    path.setAttribute("d", frame.shapes[path.dataset.shape]);
  }
  document.getElementById("clock").textContent = frame.clock;
  slider.setAttribute("aria-valuetext", frame.clock);
  play.textContent = player.playing ? "Pause" : "Play";
}
