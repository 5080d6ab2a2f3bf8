// A mask as a NRRD file. It carries the stack's geometry, by which the server puts each pixel on its voxel.

/** One slice alone. It names its segments, as only such a file may be smaller than its image. */
export function sliceToNrrd({ size, steps, origin, classes }, index, plane) {
  const escaped = (name) => name.replaceAll("\\", "\\\\").replaceAll("\n", "\\n");
  const place = { size: [size[0], size[1], 1], steps, origin: origin.map((mm, axis) => mm + index * steps[2][axis]) };
  const segments = classes.map((name, number) => `Segment${number}_Name:=${escaped(name)}`);
  return toNrrd(place, plane, segments);
}

export async function toNrrd({ size, steps, origin }, mask, fields = []) {
  const vector = (values) => `(${values.join(",")})`;
  const header = [
    "NRRD0004",
    "type: uint8",
    "dimension: 3",
    `sizes: ${size.join(" ")}`,
    "kinds: domain domain domain",
    "space: left-posterior-superior",
    `space directions: ${steps.map(vector).join(" ")}`,
    `space origin: ${vector(origin)}`,
    "encoding: gzip",
    ...fields,
  ];
  const voxels = new Response(new Response(mask).body.pipeThrough(new CompressionStream("gzip")));
  return new Blob([header.join("\n"), "\n\n", await voxels.arrayBuffer()]);
}
