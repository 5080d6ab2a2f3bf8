// The name that labels are kept under in a study without accounts.

const KEY = "nextslice author";

export const typedName = () => localStorage.getItem(KEY) ?? "";
export const authorName = () => typedName().trim() || "browser";
export const setName = (name) => localStorage.setItem(KEY, name);
