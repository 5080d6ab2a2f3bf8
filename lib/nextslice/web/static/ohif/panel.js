// The side panel.

import { DASHBOARD } from "../../nextslice/static/common/api.js";
import { BRUSH, ERASER } from "./brush.js";
import { cssColourOf } from "../../nextslice/static/common/colours.js";
import { Button, Check, Group, Section, Select } from "./controls.js";
import { h, useSession } from "./react.js";
import { MAX_BRUSH_SIZE } from "./session.js";
import { slicesInWords } from "../../nextslice/static/common/words.js";

export const PANEL = "nextslice.panelModule.label";

const REQUEST_SIZES = [1, 2, 3, 5, 10];

export function Panel({ session, run, keys }) {
  const state = useSession(session);
  const props = { state, session, run, keys };
  return h(
    "div",
    { className: "ns-panel", "aria-busy": Boolean(state.busy) },
    h(
      "div",
      { className: "ns-scroll ohif-scrollbar" },
      h(Sample, props),
      state.sample && h(Tools, props),
      h(Next, props),
      h(Progress, props),
    ),
    h(Footer, props),
  );
}

function Sample({ state, session, keys }) {
  const { sample, slice, seen, busy } = state;
  if (!sample) {
    const hint = busy ?? "Press Next Sample to get a slice to label.";
    return h(Section, { title: "Sample" }, h("p", { className: "ns-quiet" }, hint));
  }
  const chip = (index) =>
    h(
      Button,
      {
        key: index,
        pressed: index === slice,
        "data-seen": seen.includes(index),
        title: `Step with ${keys("Previous Requested Slice")} and ${keys("Next Requested Slice")}`,
        onClick: () => session.goTo(index),
      },
      `Slice ${index}`,
    );
  const channel = (_, index) =>
    h(Button, { key: index, pressed: index === state.channel, onClick: () => session.showChannel(index) }, index);
  return h(
    Section,
    { title: "Sample", aside: sample.strategy },
    h("h3", null, sample.name),
    h("p", { className: "ns-quiet ns-reason" }, sample.reason ?? "Opened by name. The slices that you edit count."),
    sample.requested.length > 0 &&
      h(Group, { label: "Requested slices", className: "ns-chips" }, sample.requested.map(chip)),
    sample.windows.length > 1 &&
      h(Group, { label: "Channel", className: "ns-chips" }, h("span", null, "Channel"), sample.windows.map(channel)),
  );
}

function Tools({ state, session, run, keys }) {
  const { sample, drawing, tool, size, busy, maskVisible } = state;
  const action = (text, label, command, { options, ...rest } = {}) =>
    h(Button, { title: `${label} (${keys(label)})`, onClick: () => run(command, options), ...rest }, text);
  const choice = (label, toolName) =>
    h(
      Button,
      { pressed: tool === toolName, shortcut: keys(label), onClick: () => run("useTool", { toolName }) },
      label,
    );
  const className = (name, at) =>
    h(
      Button,
      {
        key: name,
        pressed: state.value === at + 1,
        shortcut: keys(`Class ${at + 1}`),
        onClick: () => run("useClass", { value: at + 1 }),
      },
      h("i", { style: { background: cssColourOf(at + 1) } }),
      h("span", { title: name }, name),
    );
  return h(
    Section,
    { title: "Label" },
    h(Group, { label: "Class", className: "ns-classes ohif-scrollbar" }, sample.classes.map(className)),
    h(Group, { label: "Tool" }, choice("Brush", BRUSH), choice("Eraser", ERASER)),
    h(
      "label",
      { className: "ns-field", title: `${keys("Smaller Brush")} and ${keys("Larger Brush")}` },
      h("span", null, "Size"),
      h("input", {
        type: "range",
        min: 1,
        max: MAX_BRUSH_SIZE,
        value: size,
        onChange: ({ target }) => session.resizeBrush(target.valueAsNumber),
        onPointerUp: ({ target }) => target.blur(),
      }),
      h("span", { className: "ns-size" }, `${size} px`),
    ),
    h(
      Group,
      { label: "Edit" },
      action("Undo", "Undo", "undoEdit", { disabled: busy || !drawing?.canUndo }),
      action("Redo", "Redo", "redoEdit", { disabled: busy || !drawing?.canRedo }),
      action("Clear", "Clear Slice", "clearSlice", { disabled: busy || !drawing }),
      action("Hide", "Show or Hide Mask", "toggleMask", { pressed: !maskVisible }),
    ),
    h(Check, {
      label: "Keep the window level",
      title: "Show the next sample with this window, as suits CT, rather than with its own",
      checked: state.keepWindow,
      onChange: (keepWindow) => session.set({ keepWindow }),
    }),
  );
}

function Next({ state, session }) {
  const { strategies, strategy, requestSize } = state;
  const sizes = [["", "default"], ...REQUEST_SIZES.map((size) => [size, size === 1 ? "1" : `up to ${size}`])];
  return h(
    Section,
    { title: "Active learning" },
    h(Select, {
      label: "Strategy",
      title: strategies?.[strategy]?.description,
      value: strategy,
      options: Object.keys(strategies ?? { [strategy]: null }).map((name) => [name, name]),
      onChange: (name) => session.choose({ strategy: name }),
    }),
    h(Select, {
      label: "Slices",
      title: "How many slices of one volume to ask for at a time",
      value: requestSize ?? "",
      options: sizes,
      onChange: (size) => session.choose({ requestSize: Number(size) || null }),
    }),
  );
}

function Progress({ state: { status, offline }, session }) {
  const count = (number) => number.toLocaleString("en");
  const summary = status && `${count(status.confirmed_slices)} of ${count(status.total_slices)} slices labelled`;
  const canTrain = status?.confirmed_slices > 0 && !status.busy && !offline;
  return h(
    Section,
    { title: "Study", aside: status?.round > 0 && `round ${status.round}` },
    summary && h("p", null, summary),
    h("p", { className: "ns-quiet" }, offline ?? status?.error ?? status?.activity ?? "Connecting…"),
    h(
      "p",
      { className: "ns-links" },
      h("a", { href: DASHBOARD, target: "_blank" }, "Dashboard"),
      canTrain && h("button", { type: "button", onClick: () => session.train() }, "Train now"),
    ),
  );
}

function Footer({ state, session, run, keys }) {
  const { sample, drawing, edited, confirmEdited, notice, busy } = state;
  const others = edited.filter((slice) => !sample.requested.includes(slice));
  return h(
    "footer",
    null,
    h(
      "div",
      { role: "status" },
      notice &&
        h(
          "div",
          { className: "ns-notice", "data-kind": notice.kind },
          h("b", null, notice.title),
          h("p", null, notice.text),
        ),
    ),
    others.length > 0 &&
      h(Check, {
        label: `${sample.requested.length ? "Also confirm" : "Confirm"} ${slicesInWords(others)}`,
        title: "Otherwise they are kept as drafts, and not trained on",
        checked: confirmEdited,
        onChange: (checked) => session.set({ confirmEdited: checked }),
      }),
    sample &&
      h(
        Button,
        { main: true, disabled: busy || !drawing, shortcut: keys("Submit Label"), onClick: () => run("submitLabel") },
        "Submit Label",
      ),
    h(
      Button,
      {
        main: !sample,
        disabled: busy || !state.strategies,
        shortcut: keys("Next Sample"),
        onClick: () => run("nextSample"),
      },
      "Next Sample",
    ),
    h("small", null, "For research. Not a medical device."),
  );
}
