// The window of grey values, as a `width` and a `level` in the file's own units.

/** The usual windows for CT, in Hounsfield units. */
export const CT_PRESETS = {
  "Soft tissue": { width: 400, level: 40 },
  Liver: { width: 150, level: 60 },
  Lung: { width: 1500, level: -600 },
  Bone: { width: 1800, level: 400 },
  Brain: { width: 80, level: 40 },
};

const inFileUnits = ({ low, high, gain }) => ({ width: (high - low) / gain, level: (low + high) / 2 / gain });

/**
 * The window that the person has set, which carries over to the next image. From one CT to another it keeps its
 * numbers. Other grey values mean nothing across images, so there it keeps its relation to the image's own window.
 * Each method's `own` is one of a sample's `windows`.
 */
export class GreyWindow {
  #chosen = null;

  get isOwn() {
    return !this.#chosen;
  }

  get(own) {
    const start = inFileUnits(own);
    if (!this.#chosen) return start;
    const { width, level, from } = this.#chosen;
    if (own.is_ct && from.is_ct) return { width, level };
    const before = inFileUnits(from);
    const scale = start.width / before.width;
    return { width: width * scale, level: start.level + (level - before.level) * scale };
  }

  /** Change the width, the level or both. Null returns to each image's own window. */
  set(own, change) {
    const next = change && { ...this.get(own), ...change, from: own };
    if (!next || (next.width > 0 && Number.isFinite(next.width + next.level))) this.#chosen = next;
  }

  /** The pixel values that show as black and as white. */
  range(own) {
    const { width, level } = this.get(own);
    return [level - width / 2, level + width / 2].map((value) => value * own.gain);
  }
}
