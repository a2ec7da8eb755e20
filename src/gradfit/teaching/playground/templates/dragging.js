// Moves things on a chart by mouse, finger or arrow keys.

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const [MOUSE_REACH, FINGER_REACH] = [12, 24]; // pixels

/**
 * The view gives:
 *   handleNear(pixel, reach)   what can be dragged there, or null
 *   pixelOf(handle)            where it is
 *   move(handle, point, nudge) `nudge` is the direction of an arrow key, if one moved it
 *   keyHandle                  the one that the arrow keys move
 *   tapHandle                  the one that jumps to a click elsewhere, if any
 * Its `dragged` is the handle in hand, or null.
 */
export function enableDragging(view) {
  const { chart } = view;
  const { canvas } = chart;
  let [grip, pointerType] = [[0, 0], "mouse"];
  view.dragged = null;

  const pixelOf = ({ clientX, clientY }) => {
    const box = canvas.getBoundingClientRect();
    return [clientX - box.left, clientY - box.top];
  };
  const follow = (event) => view.move(view.dragged, chart.pointAt(pixelOf(event).map((at, k) => at + grip[k])));
  const jumps = (event) => view.tapHandle !== undefined && chart.holds(pixelOf(event));

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    pointerType = event.pointerType;
    const near = view.handleNear(pixelOf(event), pointerType === "mouse" ? MOUSE_REACH : FINGER_REACH);
    grip = near === null ? [0, 0] : view.pixelOf(near).map((at, k) => at - pixelOf(event)[k]);
    view.dragged = near ?? (pointerType !== "touch" && jumps(event) ? view.tapHandle : null);
    if (view.dragged === null) return;
    canvas.setPointerCapture(event.pointerId);
    if (near === null) follow(event);
  });
  // A finger on a handle drags it. Anywhere else it scrolls the page, unless it only taps.
  canvas.addEventListener("touchstart", (event) => view.dragged !== null && event.preventDefault(), { passive: false });
  canvas.addEventListener("pointermove", (event) => {
    if (view.dragged !== null) return follow(event);
    const near = view.handleNear(pixelOf(event), MOUSE_REACH) !== null;
    canvas.style.cursor = near ? "grab" : jumps(event) ? "crosshair" : "";
  });
  canvas.addEventListener("pointerup", (event) => {
    const tapped = view.dragged === null && pointerType === "touch" && jumps(event);
    if (tapped) view.move(view.tapHandle, chart.pointAt(pixelOf(event)));
  });
  canvas.addEventListener("lostpointercapture", () => {
    view.dragged = null;
    view.page.draw();
  });
  canvas.addEventListener("keydown", (event) => {
    const nudge = ARROWS[event.key];
    if (!nudge || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    const pixel = view.pixelOf(view.keyHandle).map((at, k) => at + nudge[k] * (event.shiftKey ? 25 : 5));
    view.move(view.keyHandle, chart.pointAt(pixel), nudge);
  });
}
