// A click never lands on a control that the person has had no time to see under the pointer.

const SETTLE_MS = 500;
const CONTROLS = "button, a, summary, label";

/** @type {{x: number, y: number} | null} */
let pointer = null;
/** The control that a drawing has put under the pointer, and when. */
let arrived = { control: /** @type {Element | null | undefined} */ (null), at: 0 };
/** @type {Element | null} */
let clicked = null;

const underPointer = () =>
  pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest(CONTROLS);

/** @param {() => void} draw */
export function notingMoves(draw) {
  const before = underPointer();
  draw();
  const control = underPointer();
  if (control !== before) arrived = { control, at: performance.now() };
}

for (const type of /** @type {const} */ (["pointermove", "pointerdown"])) {
  addEventListener(type, ({ clientX: x, clientY: y }) => (pointer = { x, y }), true);
}

addEventListener(
  "click",
  (event) => {
    const control = /** @type {Element} */ (event.target).closest(CONTROLS);
    // The keyboard's clicks have no count, and go where the focus is.
    if (!event.detail) return;
    const hasJustArrived =
      control === arrived.control && performance.now() - arrived.at < SETTLE_MS;
    const isSecondOfTwo = event.detail > 1 && control !== clicked;
    if (event.detail === 1) clicked = control;
    if (!control || !(hasJustArrived || isSecondOfTwo)) return;
    event.preventDefault();
    event.stopPropagation();
  },
  true,
);
