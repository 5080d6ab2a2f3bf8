// The page's address names the task in hand, so that a reload or a login returns to it.

/** The fields of the task that a query names, or null. */
export function placeIn(search) {
  const query = new URLSearchParams(search);
  const slice = query.has("slice") ? { index: Number(query.get("slice")) } : {};
  if (query.get("case")) return { image: query.get("case"), ...slice };
  if (!query.get("image")) return null;
  return query.has("slice") ? { name: query.get("image"), ...slice } : { image: query.get("image") };
}

export function queryOf(task) {
  if (!task) return {};
  if (task.isCase) return { case: task.name };
  return task.isChosen ? { image: task.name, slice: task.index } : { image: task.image };
}

export function showAddress(task) {
  const url = new URL(location.pathname, location);
  url.search = new URLSearchParams(queryOf(task));
  if (url.href !== location.href) history.replaceState(history.state, "", url);
}
