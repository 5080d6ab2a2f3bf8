// The classes' colours. The first stand out on grey and on each other; the rest go round the colour wheel.

const FIRST = [
  [77, 228, 121],
  [255, 110, 199],
  [255, 214, 64],
  [74, 184, 255],
  [255, 133, 61],
  [178, 140, 255],
];
const GOLDEN_ANGLE = Math.PI * (3 - Math.sqrt(5));

/** Red, green and blue for a class's value, from 1. */
export function colourOf(value) {
  const wave = (third) => Math.round(165 + 90 * Math.cos(value * GOLDEN_ANGLE - (2 * Math.PI * third) / 3));
  return FIRST[value - 1] ?? [0, 1, 2].map(wave);
}

export const cssColourOf = (value) => `rgb(${colourOf(value).join(" ")})`;
