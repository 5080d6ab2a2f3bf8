// OHIF's own React. The bundle hands it out in one place: to the function that draws the logo, above the panel.

let React;

/** Returns nothing, so OHIF keeps its logo. */
export function adoptReact(theirs) {
  React = theirs;
}

/** React escapes every string, so names and reasons stay text. */
export const h = (...parts) => React.createElement(...parts);

/** A session's state. The component is drawn again when it changes. */
export const useSession = (session) => React.useSyncExternalStore(session.subscribe, () => session.state);
