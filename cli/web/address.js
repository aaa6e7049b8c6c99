// Every view's address is what follows `#`: `/` for the runs, and `/runs/RUN/TAB` for one of them. A query may follow.

/** @typedef {Record<string, string | number | null | undefined>} Query */

export function currentAddress() {
  const [path, query] = location.hash.slice(1).split(/\?(.*)/s);
  const [, , run = "", tab = ""] = path.split("/");
  return { run: new URLSearchParams(`run=${run}`).get("run"), tab, params: new URLSearchParams(query) };
}

/** @param {Query} query */
export function queryOf(query) {
  const given = Object.entries(query).flatMap(([name, value]) =>
    value === null || value === undefined ? [] : [[name, `${value}`]],
  );
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

/**
 * @param {string} run
 * @param {Query} query
 */
export function runAddress(run, tab = "", query = {}) {
  return `#/runs/${encodeURIComponent(run)}${tab && `/${tab}`}${queryOf(query)}`;
}

/**
 * The present address with some of its query changed.
 * @param {Query} changes
 */
export function addressWith(changes) {
  return (
    (location.hash.split("?")[0] || "#/") + queryOf({ ...Object.fromEntries(currentAddress().params), ...changes })
  );
}
