// A canvas with axes, drawn in data coordinates. Every line is cut to the plot first, so any value is safe to draw.

import { clamp } from "./algebra.js";
import { remembering } from "./scene.js";
import { formatNumber } from "./words.js";

export const INK = "#1c2430";
export const GREY = "#5d6775";
const FAINT = "#eceef1";
const FONT = 'system-ui, "PingFang SC", "Microsoft YaHei", "Noto Sans CJK SC", sans-serif';
const SEGMENTS_PER_STROKE = 24; // a long path that crosses itself is very slow to fill

export function padded([low, high], share) {
  const margin = share * (high - low > 1e-12 * Math.abs(high) ? high - low : Math.abs(high) || 1);
  return [low - margin, high + margin];
}

/** About `count` round values between the ends, each with its label. */
export function roundTicks([low, high], count, whole = false) {
  const rough = Math.max((high - low) / count, whole ? 1 : 0);
  const decade = 10 ** Math.floor(Math.log10(rough));
  const stride = decade * [1, 2, 5, 10].find((digit) => digit * decade >= 0.8 * rough);
  const size = Math.max(-low, high);
  const [unit, suffix] =
    size >= 1e4 && size < 1e9 && stride >= 1e3 ? (stride < 1e6 ? [1e3, "k"] : [1e6, "M"]) : [1, ""];
  const digits = clamp(Math.ceil(Math.log10(size / stride)) + 2, 3, 15);
  const first = Math.ceil(low / stride);
  const values = Array.from({ length: Math.floor(high / stride) - first + 1 }, (_, k) => (first + k) * stride);
  return values.map((value) => [value, value ? formatNumber(value / unit, digits) + suffix : "0"]);
}

export class Chart {
  constructor(canvas, redraw) {
    Object.assign(this, { canvas, context: canvas.getContext("2d"), keptLayer: remembering() });
    this.picture = document.createElement("canvas");
    this.measure();
    new ResizeObserver(() => this.measure() && redraw()).observe(canvas);
  }

  /** Whether the size has changed. */
  measure() {
    const { clientWidth, clientHeight } = this.canvas;
    const changed = clientWidth !== this.width || clientHeight !== this.height;
    Object.assign(this, { width: clientWidth, height: clientHeight, compact: clientWidth < 260 });
    this.left = this.compact ? 44 : 56;
    this.top = 5;
    this.right = this.width - 10;
    this.bottom = this.height - (this.compact ? 32 : 38);
    this.plotWidth = this.right - this.left;
    this.plotHeight = this.bottom - this.top;
    return changed;
  }

  get hasRoom() {
    return this.plotWidth > 10 && this.plotHeight > 10;
  }

  /** Clears it, draws the axes, and calls `paint` for the inside. An axis has `ends`, `label` and perhaps `ticks`. */
  draw(x, y, paint) {
    const { canvas, context } = this;
    this.density = Math.min(devicePixelRatio, 2);
    const [width, height] = [this.width, this.height].map((size) => Math.round(size * this.density));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    context.setTransform(this.density, 0, 0, this.density, 0, 0);
    context.clearRect(0, 0, this.width, this.height);
    Object.assign(context, { lineCap: "round", lineJoin: "round" });
    [this.xEnds, this.yEnds] = [x.ends, y.ends];
    this.drawAxes(x, y);
    context.save();
    context.beginPath();
    context.rect(this.left, this.top, this.plotWidth, this.plotHeight);
    context.clip();
    paint();
    context.restore();
    Object.assign(context, { strokeStyle: "#cfd4db", lineWidth: 1 });
    context.strokeRect(this.left - 0.5, this.top - 0.5, this.plotWidth + 1, this.plotHeight + 1);
  }

  drawAxes(x, y) {
    const { context } = this;
    const size = this.compact ? 10 : 11;
    for (const [value, label] of x.ticks ?? roundTicks(x.ends, Math.max(this.plotWidth / 80, 2.5))) {
      context.fillStyle = FAINT;
      context.fillRect(Math.round(this.x(value)), this.top, 1, this.plotHeight);
      const centre = Math.min(this.x(value), this.width - 3.2 * label.length);
      this.text(label, centre, this.bottom + 10, { size });
    }
    for (const [value, label] of y.ticks ?? roundTicks(y.ends, Math.max(this.plotHeight / 55, 2.5))) {
      context.fillStyle = FAINT;
      context.fillRect(this.left, Math.round(this.y(value)), this.plotWidth, 1);
      this.text(label, this.left - 5, Math.max(this.y(value), 6), { size, align: "right", room: this.left - 20 });
    }
    const style = { size: size + 1, colour: INK };
    this.text(x.label, this.left + this.plotWidth / 2, this.height - 9, { ...style, room: this.plotWidth });
    context.save();
    context.rotate(-Math.PI / 2);
    this.text(y.label, -this.top - this.plotHeight / 2, 8, { ...style, room: this.plotHeight });
    context.restore();
  }

  x(value) {
    return this.left + ((value - this.xEnds[0]) / (this.xEnds[1] - this.xEnds[0])) * this.plotWidth;
  }

  y(value) {
    return this.bottom - ((value - this.yEnds[0]) / (this.yEnds[1] - this.yEnds[0])) * this.plotHeight;
  }

  pixel([x, y]) {
    return [this.x(x), this.y(y)];
  }

  /** The data's units in a pixel, across and up. */
  get resolution() {
    return [(this.xEnds[1] - this.xEnds[0]) / this.plotWidth, (this.yEnds[1] - this.yEnds[0]) / this.plotHeight];
  }

  /** The point at a pixel, or at the nearest one inside the plot. */
  pointAt([x, y]) {
    const [across, up] = this.resolution;
    return [
      this.xEnds[0] + clamp(x - this.left, 2, this.plotWidth - 2) * across,
      this.yEnds[0] + clamp(this.bottom - y, 2, this.plotHeight - 2) * up,
    ];
  }

  holds([x, y], margin = 0) {
    return x >= this.left - margin && x <= this.right + margin && y >= this.top - margin && y <= this.bottom + margin;
  }

  /** At a pixel. Text that needs much more than its `room` is cut short. */
  text(text, x, y, { size = 11, colour = GREY, align = "center", room = 1e4, halo = false } = {}) {
    const { context } = this;
    const font = `${size}px ${FONT}`;
    if (context.font !== font) context.font = font;
    Object.assign(context, { fillStyle: colour, textAlign: align, textBaseline: "middle" });
    const share = text.length > 12 ? (1.15 * room) / context.measureText(text).width : 1;
    const shown = share < 1 ? `${text.slice(0, share * text.length - 1)}…` : text;
    if (halo) Object.assign(context, { strokeStyle: "#fffd", lineWidth: 3 }).strokeText(shown, x, y, room);
    context.fillText(shown, x, y, room);
  }

  /** Draws what `paint` does, from a picture that is kept while the keys, the axes and the size stay the same. */
  layer(keys, paint) {
    const { context, canvas, picture } = this;
    this.keptLayer([canvas.width, canvas.height, ...this.xEnds, ...this.yEnds, ...keys], () => {
      Object.assign(picture, { width: canvas.width, height: canvas.height }); // which also clears it
      this.context = picture.getContext("2d");
      this.context.scale(this.density, this.density);
      paint();
      this.context = context;
    });
    context.drawImage(picture, 0, 0, canvas.width / this.density, canvas.height / this.density);
  }

  /** Joins a list of points. */
  line(points, style) {
    this.stroke(
      this.segments(points.length, (k) => points[k]),
      style,
    );
  }

  /** The visible pieces of a line through `count` points, in pixels. A piece that repeats another is left out. */
  segments(count, pointAt) {
    const [found, seen] = [[], new Set()];
    let from = count && this.pixel(pointAt(0));
    for (let k = 1; k < count; k++) {
      const to = this.pixel(pointAt(k));
      if (k < count - 1 && Math.abs(to[0] - from[0]) + Math.abs(to[1] - from[1]) < 1.5) continue;
      const piece = this.cut(from, to);
      const key = piece?.reduce((sum, pixel) => sum * 4096 + (pixel >> 1), 0);
      if (piece && (count < 300 || !seen.has(key))) found.push(piece);
      seen.add(key);
      from = to;
    }
    return found;
  }

  /** The part of a segment within the canvas, by Liang and Barsky's method, or null. */
  cut([x0, y0], [x1, y1]) {
    if (this.holds([x0, y0]) && this.holds([x1, y1])) return [x0, y0, x1, y1];
    const [dx, dy] = [x1 - x0, y1 - y0];
    const [across, down] = [
      [-x0 / dx, (this.width - x0) / dx],
      [-y0 / dy, (this.height - y0) / dy],
    ];
    const enters = Math.max(0, Math.min(...across), Math.min(...down));
    const leaves = Math.min(1, Math.max(...across), Math.max(...down));
    const piece = [x0 + enters * dx, y0 + enters * dy, x0 + leaves * dx, y0 + leaves * dy];
    return enters < leaves && piece.every((pixel) => Math.abs(pixel) < 1e4) ? piece : null;
  }

  stroke(segments, { colour, width = 2, dash = [], alpha = 1, halo = false }) {
    const { context } = this;
    const length = segments.reduce((sum, [x0, y0, x1, y1]) => sum + Math.hypot(x1 - x0, y1 - y0), 0);
    // A scribble is clearer as a hairline, which is also far quicker to draw.
    const dense = length > 12 * (this.plotWidth + this.plotHeight);
    if (halo && !dense) this.stroke(segments, { colour: "#fff", width: width + 2, alpha: 0.75 * alpha });
    context.save();
    Object.assign(context, { strokeStyle: colour, lineWidth: dense ? 1 / this.density : width, globalAlpha: alpha });
    context.setLineDash(dense ? [] : dash);
    const perStroke = dash.length && !dense ? segments.length : SEGMENTS_PER_STROKE;
    for (let first = 0; first < segments.length; first += perStroke) {
      context.beginPath();
      let end = [];
      for (const [x0, y0, x1, y1] of segments.slice(first, first + perStroke)) {
        if (x0 !== end[0] || y0 !== end[1]) context.moveTo(x0, y0);
        context.lineTo(x1, y1);
        end = [x1, y1];
      }
      context.stroke();
    }
    context.restore();
  }

  dot(point, radius, fill, rim = null, rimWidth = 1.5) {
    const { context } = this;
    const pixel = this.pixel(point);
    if (!this.holds(pixel, radius)) return;
    context.beginPath();
    context.arc(...pixel, radius, 0, 2 * Math.PI);
    if (fill) Object.assign(context, { fillStyle: fill }).fill();
    if (rim) Object.assign(context, { strokeStyle: rim, lineWidth: rimWidth }).stroke();
  }

  cross(point, colour = INK) {
    const [x, y] = this.pixel(point);
    const arms = [
      [x - 3.6, y - 3.6, x + 3.6, y + 3.6],
      [x - 3.6, y + 3.6, x + 3.6, y - 3.6],
    ];
    if (this.holds([x, y])) this.stroke(arms, { colour, width: 2, halo: true });
  }

  /** From a point, by so many pixels across and down. */
  arrow(point, [dx, dy], colour, width) {
    const [x, y] = this.pixel(point);
    if (!(this.holds([x, y]) && Math.hypot(dx, dy) > 3)) return;
    const barb = (turn) => {
      const angle = Math.atan2(dy, dx) + turn;
      return [x + dx, y + dy, x + dx - 8 * Math.cos(angle), y + dy - 8 * Math.sin(angle)];
    };
    this.stroke([[x, y, x + dx, y + dy], barb(0.45), barb(-0.45)], { colour, width, halo: true });
  }

  /** A note `rise` pixels above a point, or on its other side if there is no room. */
  label(point, text, colour = INK, rise = 15) {
    const [x, y] = this.pixel(point);
    const align = x > this.right - 45 ? "right" : x < this.left + 45 ? "left" : "center";
    const above = y - rise > this.top + 8 && y - rise < this.bottom - 8;
    if (this.holds([x, y])) this.text(text, x, above ? y - rise : y + rise, { colour, align, halo: true });
  }
}
