// The first page's question: whether these images are to be finished, or a model is wanted for many more.

import { address } from "../common/api.js";
import { find, say } from "../common/dom.js";
import { counted } from "../common/words.js";

/** Up to this many images, finishing them is the answer that is offered. */
const FEW = 30;

const choice = find("form").elements.goal;
let isChosen = false;
let areFrames = false;

function showButton() {
  const finish = areFrames ? "Start on the first sheet" : "Open the first case";
  say("form .primary", choice.value === "finish" ? finish : "Label the first slice");
}

/** Offer the answer that suits what was found, until the person has chosen. */
export function showGoal({ frames, volumes, unread_images: unread, has_proposals: hasProposals }) {
  if (!choice) return;
  const count = Object.values(volumes).reduce((sum, each) => sum + each, frames + unread);
  areFrames = 2 * frames > count - unread;
  const these = count === 1 ? "this image" : `these ${counted(count, areFrames ? "picture" : "scan")}`;
  say("#these", `Finished masks for ${count ? these : "these images"}`);
  if (!isChosen) choice.value = hasProposals || count <= FEW ? "finish" : "label";
  showButton();
}

/** The page on which the work begins. */
export const goalAddress = () => address(`nextslice/${choice.value}/`);

find("#goal")?.addEventListener("click", () => {
  isChosen = true;
  showButton();
});
