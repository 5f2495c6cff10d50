// The map's canvas: where the dots are, and zooming, panning and pointing by any device.
const MARGIN = 14; // pixels, as are the next three
const REACH = 16;
const DRAG_FROM = 5;
const KEY_STEP = 24;
const MOST_ZOOM = 256;
const ZOOM_STEP = 2;

class MapView {
  // `on` has the callbacks `move()`, `pick(dot)` and `hover(dot)`. No dot is -1.
  constructor(canvas, x, y, on) {
    Object.assign(this, { canvas, x, y, on, context: canvas.getContext("2d") });
    const [across, up] = [x, y].map((values) => {
      const [low, high] = [Math.min(...values), Math.max(...values)];
      return { low, high, middle: (low + high) / 2, span: high - low || 1 };
    });
    Object.assign(this, { across, up, zoom: 1, centre: [across.middle, up.middle] });
    this.fitCanvas();
    this.followPointers();
    this.followWheel();
    this.followKeys();
    new ResizeObserver(() => {
      this.fitCanvas();
      on.move();
    }).observe(canvas);
  }

  fitCanvas() {
    const density = Math.max(2, devicePixelRatio); // sharp on paper too
    [this.width, this.height] = [this.canvas.clientWidth, this.canvas.clientHeight];
    [this.canvas.width, this.canvas.height] = [this.width * density, this.height * density];
    this.context.scale(density, density);
  }

  // Pixels to a unit of the data: one scale for both axes, so that the map keeps its shape.
  get scale() {
    const wide = (this.width - 2 * MARGIN) / this.across.span;
    const tall = (this.height - 2 * MARGIN) / this.up.span;
    return this.zoom * Math.min(wide, tall);
  }

  get middle() {
    return [this.width / 2, this.height / 2];
  }

  place(dot) {
    return [
      this.width / 2 + (this.x[dot] - this.centre[0]) * this.scale,
      this.height / 2 - (this.y[dot] - this.centre[1]) * this.scale,
    ];
  }

  dotAt([left, top], reach = REACH) {
    const distances = this.x.map((_, dot) => {
      const [x, y] = this.place(dot);
      return Math.hypot(x - left, y - top);
    });
    const least = Math.min(...distances);
    return least <= reach ? distances.indexOf(least) : -1;
  }

  moveTo(zoom, [x, y]) {
    const within = (value, low, high) => Math.min(Math.max(value, low), high);
    const { across, up } = this;
    this.zoom = within(zoom, 1, MOST_ZOOM);
    this.centre = [within(x, across.low, across.high), within(y, up.low, up.high)];
    // Until the map is zoomed, one finger scrolls the page.
    this.canvas.classList.toggle("zoomed", this.zoom > 1);
    this.on.move();
  }

  reset() {
    this.moveTo(1, [this.across.middle, this.up.middle]);
  }

  panBy(right, down) {
    const [x, y] = this.centre;
    this.moveTo(this.zoom, [x - right / this.scale, y + down / this.scale]);
  }

  // The point at these pixels stays where it is.
  zoomBy(factor, [left, top] = this.middle) {
    const zoom = Math.min(this.zoom * factor, MOST_ZOOM);
    if (zoom <= 1) return this.reset();
    const pull = (1 - this.zoom / zoom) / this.scale;
    const [x, y] = this.centre;
    this.moveTo(zoom, [x + (left - this.width / 2) * pull, y - (top - this.height / 2) * pull]);
  }

  centreOn(dot, zoom = this.zoom) {
    this.moveTo(zoom, [this.x[dot], this.y[dot]]);
  }

  pixelsOf(event) {
    const box = this.canvas.getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top];
  }

  followPointers() {
    const { canvas } = this;
    const pressed = new Map();
    const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    let isDrag = false;
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      pressed.set(event.pointerId, this.pixelsOf(event));
      isDrag = pressed.size > 1;
    });
    canvas.addEventListener("pointermove", (event) => {
      const [before, now] = [pressed.get(event.pointerId), this.pixelsOf(event)];
      if (!before) return this.on.hover(this.dotAt(now));
      isDrag ||= apart(before, now) >= DRAG_FROM;
      if (!isDrag) return;
      pressed.set(event.pointerId, now);
      const otherFinger = [...pressed.values()].find((place) => place !== now);
      if (otherFinger) {
        this.zoomBy(apart(now, otherFinger) / (apart(before, otherFinger) || 1), otherFinger);
      } else {
        this.panBy(now[0] - before[0], now[1] - before[1]);
      }
    });
    canvas.addEventListener("pointerup", (event) => {
      if (pressed.delete(event.pointerId) && !isDrag) this.on.pick(this.dotAt(this.pixelsOf(event)));
    });
    canvas.addEventListener("pointercancel", (event) => pressed.delete(event.pointerId));
    canvas.addEventListener("pointerleave", () => this.on.hover(-1));
    const keepPinch = (event) => event.touches.length > 1 && event.preventDefault();
    canvas.addEventListener("touchmove", keepPinch, { passive: false });
  }

  followWheel() {
    const turn = (event) => {
      // With nothing left to zoom out of, the wheel scrolls on down the page.
      if (event.deltaY === 0 || (event.deltaY > 0 && this.zoom === 1)) return;
      event.preventDefault();
      const isPinch = event.ctrlKey; // on a touchpad, in far smaller steps
      const steps = Math.min(Math.abs(event.deltaY) / (isPinch ? 50 : 200), 1);
      this.zoomBy(ZOOM_STEP ** (-Math.sign(event.deltaY) * steps), this.pixelsOf(event));
    };
    this.canvas.addEventListener("wheel", turn, { passive: false });
  }

  followKeys() {
    const actions = {
      ArrowLeft: () => this.panBy(KEY_STEP, 0),
      ArrowRight: () => this.panBy(-KEY_STEP, 0),
      ArrowUp: () => this.panBy(0, KEY_STEP),
      ArrowDown: () => this.panBy(0, -KEY_STEP),
      "+": () => this.zoomBy(ZOOM_STEP),
      "=": () => this.zoomBy(ZOOM_STEP),
      "-": () => this.zoomBy(1 / ZOOM_STEP),
      0: () => this.reset(),
      Enter: () => this.on.pick(this.dotAt(this.middle, Infinity)),
    };
    this.canvas.addEventListener("keydown", (event) => {
      const action = actions[event.key];
      if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      action();
    });
  }
}
