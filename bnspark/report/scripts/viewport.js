// Pan and zoom, by mouse, touch and keyboard.

import { getElement } from "./dom.js";

export const canvas = getElement("canvas");
export const scene = getElement("scene");

export const narrowScreen = matchMedia("screen and (width < 820px)");

const MARGIN = 18;
const MAX_FIT_SCALE = 1.3;
const READABLE_SCALE = 0.8;
const MIN_LEGIBLE_SCALES = { wide: 0.56, narrow: 0.85 };
const DRAG_THRESHOLD_PIXELS = 4;

const camera = { x: 0, y: 0, scale: 1, fitted: true };
const pointers = new Map();
let extent = { left: 0, top: 0, width: 1, height: 1 };
let dragDistance = 0;

function moveCamera(x, y, scale, fitted = false) {
  Object.assign(camera, { x, y, scale, fitted });
  scene.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
}

export function computeFitScale({ width, height }) {
  const subtractMargins = (pixels) => Math.max(pixels - 2 * MARGIN, 50);
  return Math.min(subtractMargins(canvas.clientWidth) / width, subtractMargins(canvas.clientHeight) / height);
}

function centerCamera(x, y, scale, fitted) {
  moveCamera(canvas.clientWidth / 2 - x * scale, canvas.clientHeight / 2 - y * scale, scale, fitted);
}

const getMinLegibleScale = () => MIN_LEGIBLE_SCALES[narrowScreen.matches ? "narrow" : "wide"];
export const fitsLegibly = () => computeFitScale(extent) >= getMinLegibleScale();

export function getPaddedExtent() {
  const { left, top, width, height } = extent;
  return { left: left - MARGIN, top: top - MARGIN, width: width + 2 * MARGIN, height: height + 2 * MARGIN };
}

export function fitView() {
  const scale = Math.min(computeFitScale(extent), MAX_FIT_SCALE);
  centerCamera(extent.left + extent.width / 2, extent.top + extent.height / 2, scale, true);
}

// Fits `area`. If that is illegible on a narrow screen, shows the part of it around `focus` at full size instead.
export function showArea(area, focus) {
  extent = area;
  if (!narrowScreen.matches || fitsLegibly()) return fitView();
  const clampCenter = (center, start, size, viewportSize) => {
    const slack = Math.max((size - viewportSize) / 2 + MARGIN, 0);
    return Math.min(Math.max(center, start + size / 2 - slack), start + size / 2 + slack);
  };
  const x = clampCenter(focus.x, area.left, area.width, canvas.clientWidth);
  centerCamera(x, clampCenter(focus.y, area.top, area.height, canvas.clientHeight), 1, false);
}

// Calls `change`, which may resize what is above the graph or the list, and keeps their cards still on the screen.
export function holdCardPositions(change) {
  const area = canvas.hidden ? getElement("list") : canvas;
  const top = area.getBoundingClientRect().top;
  change();
  const shift = area.getBoundingClientRect().top - top;
  if (area === canvas) moveCamera(camera.x, camera.y - shift, camera.scale, camera.fitted);
  else (narrowScreen.matches ? window : area).scrollBy(0, shift);
}

export const panBy = (x, y) => moveCamera(camera.x + x, camera.y + y, camera.scale);

export function zoomBy(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  const scale = Math.min(Math.max(camera.scale * factor, Math.min(computeFitScale(extent), 1) / 2), 3);
  const change = scale / camera.scale;
  moveCamera(x - (x - camera.x) * change, y - (y - camera.y) * change, scale);
}

// Centers the camera on a box, unless it is already visible at a readable scale.
export function revealBox({ x, y, width, height }) {
  const isWithin = (center, size, offset, viewportSize) =>
    (center - size / 2) * camera.scale + offset >= 0 && (center + size / 2) * camera.scale + offset <= viewportSize;
  const isVisible =
    isWithin(x, width, camera.x, canvas.clientWidth) && isWithin(y, height, camera.y, canvas.clientHeight);
  if (!isVisible || camera.scale < getMinLegibleScale())
    centerCamera(x, y, Math.max(camera.scale, READABLE_SCALE, getMinLegibleScale()));
}

function zoomAtPointer(factor, { clientX, clientY }) {
  const { left, top } = canvas.getBoundingClientRect();
  zoomBy(factor, clientX - left, clientY - top);
}

function onPointerMove(event) {
  const previous = pointers.get(event.pointerId);
  if (!previous) return;
  const measureDistance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
  dragDistance = Math.max(dragDistance, measureDistance(event, previous));
  if (dragDistance < DRAG_THRESHOLD_PIXELS) return;
  pointers.set(event.pointerId, event);
  const other = [...pointers.values()].find((pointer) => pointer !== event);
  if (other) zoomAtPointer(measureDistance(event, other) / (measureDistance(previous, other) || 1), other);
  else panBy(event.clientX - previous.clientX, event.clientY - previous.clientY);
}

canvas.addEventListener("pointerdown", (event) => {
  if (event.button !== 0) return;
  pointers.set(event.pointerId, event);
  dragDistance = 0;
});
addEventListener("pointermove", onPointerMove);
for (const type of ["pointerup", "pointercancel"]) addEventListener(type, (event) => pointers.delete(event.pointerId));

// Suppress the click that ends a drag. A keyboard click has `detail` 0.
canvas.addEventListener(
  "click",
  (event) => event.detail && dragDistance >= DRAG_THRESHOLD_PIXELS && event.stopPropagation(),
  true,
);

canvas.addEventListener(
  "wheel",
  (event) => {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 4 : 1);
    zoomAtPointer(Math.exp(-Math.min(Math.max(pixels, -150), 150) / 500), event);
  },
  { passive: false },
);

// Only a new window size refits the view. Evidence resizes the canvas too, and must not move the cards.
let windowSize = `${innerWidth} ${innerHeight}`;
new ResizeObserver(() => {
  if (!canvas.clientWidth || windowSize === `${innerWidth} ${innerHeight}`) return;
  windowSize = `${innerWidth} ${innerHeight}`;
  if (camera.fitted) fitView();
}).observe(canvas);
