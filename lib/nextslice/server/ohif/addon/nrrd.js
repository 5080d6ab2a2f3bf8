// A mask as a NRRD file. It carries the stack's geometry, by which the server puts each pixel on its voxel.

export async function toNrrd({ size, steps, origin }, mask) {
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
  ];
  const voxels = new Response(new Response(mask).body.pipeThrough(new CompressionStream("gzip")));
  return new Blob([header.join("\n"), "\n\n", await voxels.arrayBuffer()]);
}
