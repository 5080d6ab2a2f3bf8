// The text in the viewport's corners. OHIF's own would count slices from 1, unlike the server.

import { h, useSession } from "./react.js";

const NAME_LENGTH = 24;

/** Paths and DICOM UIDs differ at their ends, and in full would run under the badge. */
const shortened = (name) => (name.length > NAME_LENGTH ? `…${name.slice(1 - NAME_LENGTH)}` : name);

function Name({ session }) {
  const { sample, channel } = useSession(session);
  return sample && h("span", null, shortened(sample.name), sample.windows.length > 1 && ` · channel ${channel}`);
}

function Standing({ session }) {
  const { sample, slice, busy } = useSession(session);
  if (busy) return h("span", { className: "ns-badge" }, busy);
  if (!sample || slice === null) return null;
  const requested = sample.requested.includes(slice);
  const earlier = sample.confirmed.includes(slice) ? "confirmed" : sample.drafts.includes(slice) && "draft";
  const standing = requested ? "requested" : earlier || (sample.requested.length ? "not requested" : "unlabelled");
  const kind = requested ? "success" : sample.requested.length ? "warning" : "info";
  return h("span", { className: "ns-badge", "data-kind": kind }, `Slice ${slice} · ${standing}`);
}

function Window({ session, voi }) {
  const { sample, channel } = useSession(session);
  if (!sample || voi.windowWidth === null || sample.encoding === "rgb") return null;
  const inFileUnits = (value) => Number((value / sample.windows[channel].gain).toPrecision(4));
  return h("span", null, `W: ${inFileUnits(voi.windowWidth)} L: ${inFileUnits(voi.windowCenter)}`);
}

export function corners(session) {
  const corner = (id, Component) => ({
    id: `cornerstoneOverlay${id}`,
    items: Component ? [{ id, contentF: ({ voi }) => h(Component, { session, voi }) }] : [],
  });
  return [corner("TopLeft", Name), corner("TopRight", Standing), corner("BottomLeft", Window), corner("BottomRight")];
}
