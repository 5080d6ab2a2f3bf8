// JSON records in a browser's storage, by kind and name. What the storage has no room for is held in memory, so that
// the page goes on working.

export class Records {
  #storage;
  #prefix;
  #overflow = new Map();

  constructor(storage, prefix) {
    this.#storage = storage;
    this.#prefix = prefix;
  }

  /** Returns whether the record will outlive the page. */
  put(kind, name, record) {
    const key = this.#keyOf(kind, name);
    const text = JSON.stringify(record);
    try {
      this.#storage.setItem(key, text);
      this.#overflow.delete(key);
      return true;
    } catch (error) {
      if (!(error instanceof DOMException)) throw error;
      this.#overflow.set(key, text);
      return false;
    }
  }

  get(kind, name) {
    return this.#read(this.#keyOf(kind, name));
  }

  remove(kind, name) {
    this.#overflow.delete(this.#keyOf(kind, name));
    this.#storage.removeItem(this.#keyOf(kind, name));
  }

  count(kind) {
    return this.#keysOf(kind).length;
  }

  /** All records of one kind, in their `order`. */
  all(kind) {
    const records = this.#keysOf(kind).map((key) => this.#read(key));
    return records.filter(Boolean).sort((a, b) => a.order - b.order);
  }

  /** Whether a record of this kind would be lost with the page. */
  overflows(kind) {
    return [...this.#overflow.keys()].some((key) => key.startsWith(this.#keyOf(kind, "")));
  }

  #keyOf(kind, name) {
    return `${this.#prefix}${kind} ${name}`;
  }

  #keysOf(kind) {
    const keys = new Set([...Object.keys(this.#storage), ...this.#overflow.keys()]);
    return [...keys].filter((key) => key.startsWith(this.#keyOf(kind, "")));
  }

  #read(key) {
    return JSON.parse(this.#overflow.get(key) ?? this.#storage.getItem(key));
  }
}
