// Protection from double clicks. When something new appears under the pointer, such as the next slice or a dialog,
// input that would act on it is ignored for a moment, since nobody can have looked at it yet.

const SETTLING_MS = 400;

let settledAt = 0;
let timer;

/** Call when something new has appeared. */
export function unsettle() {
  settledAt = performance.now() + SETTLING_MS;
  document.documentElement.toggleAttribute("data-settling", true);
  clearTimeout(timer);
  timer = setTimeout(() => document.documentElement.toggleAttribute("data-settling", false), SETTLING_MS);
}

/** Whether an event came too early to be meant for what is on screen, repeats a held key, or is a second click. */
export const isHasty = (event) => event.timeStamp < settledAt || event.repeat || event.detail > 1;

/** Wrap a handler so that it ignores hasty events. */
export const deliberate = (handler) => (event) => void (isHasty(event) || handler(event));
