// Editing the slice in hand: the tools, and how it is looked at.

import { cssColourOf } from "../common/colours.js";
import { Stage } from "./stage.js";

const CURSORS = { brush: "crosshair", eraser: "crosshair", fill: "cell", pan: "grab", window: "move" };
const BRUSHES_ACROSS = 32;
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

export class Editor {
  task = null;
  tool = "brush";
  value = 1;
  size = null;
  /** Both count from the image's own window, so they carry over to the next: in its widths, and in doublings. */
  level = 0;
  width = 0;
  channel = 0;
  /** Slices away from the one to label. */
  offset = 0;
  hidesMask = false;
  #canvas;
  #onChange;
  #onEdit;
  #pointer = null;
  #drag = null;
  #shown = { image: null, mask: null };
  #frame = 0;

  constructor(canvas, { onChange, onEdit }) {
    [this.#canvas, this.#onChange, this.#onEdit] = [canvas, onChange, onEdit];
    this.stage = new Stage(canvas);
    canvas.onpointerdown = (event) => this.#press(event);
    canvas.onpointermove = (event) => this.#move(event);
    canvas.onpointerup = canvas.onpointercancel = ({ pointerId }) =>
      pointerId === this.#drag?.pointerId && this.finish();
    canvas.onpointerleave = () => this.#point(null);
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.zoom(2 ** (-clamp(event.deltaY, -100, 100) / 300), [event.offsetX, event.offsetY]);
    };
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  get canEdit() {
    return Boolean(this.task) && this.offset === 0;
  }

  /** `task` is loaded, or null. */
  show(task) {
    if (task === this.task) return;
    [this.task, this.offset, this.hidesMask, this.#drag] = [task, 0, false, null];
    if (!task) return;
    const { sample, drawing } = task;
    this.size ??= clamp(Math.round(Math.max(drawing.columns, drawing.rows) / BRUSHES_ACROSS), 2, 40);
    this.value = Math.min(this.value, sample.classes.length);
    const channel = Math.min(this.channel, sample.windows.length - 1);
    this.channel = 0;
    this.stage.fit(drawing);
    this.draw();
    if (channel) this.look(0, channel);
  }

  change(settings) {
    Object.assign(this, settings);
    this.size &&= clamp(this.size, 1, 80);
    [this.level, this.width] = [clamp(this.level, -1, 1), clamp(this.width, -4, 2)];
    this.#drawSoon();
    this.#onChange();
  }

  /** The view changes once the picture is here, so a mask is never shown over another slice. */
  async look(offset, channel = this.channel) {
    const { task } = this;
    this.finish();
    if (!task.picture(offset, channel)) await task.fetchPicture(offset, channel).catch(() => {});
    if (task === this.task && task.picture(offset, channel)) this.change({ offset, channel });
  }

  zoom(factor, point) {
    if (this.task) this.stage.zoom(factor, point);
    this.#drawSoon();
  }

  reset() {
    this.stage.fit(this.task.drawing);
    this.change({ level: 0, width: 0 });
  }

  /** `work` is given the drawing, and the slice's place in it. */
  edit(work) {
    this.finish();
    work(this.task.drawing, this.task.place);
    this.#edited();
  }

  /** End a drag, if one is under way. */
  finish() {
    const tool = this.#drag?.tool;
    this.#drag = null;
    if (["brush", "eraser"].includes(tool)) this.edit((drawing) => drawing.end());
  }

  draw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    const { task, offset, channel, tool } = this;
    if (!task) return;
    const { low, high } = task.sample.windows[channel];
    const [middle, half] = [(low + high) / 2 + this.level * (high - low), ((high - low) / 2) * 2 ** this.width];
    const image = [task.id, offset, channel, middle, half].join();
    const mask = [task.id, offset].join();
    if (this.#shown.image !== image) this.stage.setImage(task.picture(offset, channel), middle - half, middle + half);
    if (this.#shown.mask !== mask) this.stage.setMask(task.drawing.plane(task.place + offset));
    this.#shown = { image, mask };

    const colour = tool === "brush" ? cssColourOf(this.value) : "white";
    const hasRing = this.canEdit && this.#pointer && ["brush", "eraser"].includes(tool);
    this.stage.draw({ withMask: !this.hidesMask, ring: hasRing && { point: this.#pointer, size: this.size, colour } });
    this.#canvas.style.cursor = this.canEdit || ["pan", "window"].includes(tool) ? CURSORS[tool] : "not-allowed";
  }

  #drawSoon() {
    this.#frame ||= requestAnimationFrame(() => this.draw());
  }

  #edited() {
    this.#shown.mask = null;
    this.#onEdit(this.task);
    this.change({ hidesMask: false });
  }

  #point(point) {
    this.#pointer = point;
    this.#drawSoon();
  }

  #press(event) {
    if (!this.task || this.#drag) return;
    document.activeElement?.blur();
    const [tool, point] = [[this.tool, "pan", "window"][event.button], [event.offsetX, event.offsetY]];
    if (!(["pan", "window"].includes(tool) || (tool && this.canEdit))) return;
    if (tool === "fill") {
      return this.edit((drawing, place) => {
        drawing.begin(place);
        drawing.fill(this.stage.pixelAt(point), this.value);
        drawing.end();
      });
    }
    this.#canvas.setPointerCapture(event.pointerId);
    this.#drag = { tool, point, pointerId: event.pointerId };
    if (["brush", "eraser"].includes(tool)) this.task.drawing.begin(this.task.place);
    this.#dragTo(point);
  }

  #move(event) {
    const skipped = event.getCoalescedEvents?.() ?? [];
    for (const { offsetX, offsetY } of skipped.length ? skipped : [event]) {
      if (event.pointerId === this.#drag?.pointerId) this.#dragTo([offsetX, offsetY]);
    }
    this.#point([event.offsetX, event.offsetY]);
  }

  #dragTo(point) {
    const { tool, point: last } = this.#drag;
    const [across, down] = point.map((position, axis) => position - last[axis]);
    this.#drag.point = point;
    if (tool === "pan") this.stage.pan([across, down]);
    else if (tool === "window") this.change({ width: this.width + across / 200, level: this.level + down / 600 });
    else {
      const brush = { size: this.size, value: tool === "brush" ? this.value : 0 };
      this.task.drawing.line(this.stage.pixelAt(last), this.stage.pixelAt(point), brush);
      [this.#shown.mask, this.hidesMask] = [null, false];
    }
    this.#drawSoon();
  }
}
