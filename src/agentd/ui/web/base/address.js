// The page's address, `#/SCREEN/PATH?QUERY`. It holds all that a screen shows, so it can be shared and gone back to.

const places = new Map();

/** `href("runs", "", {status: "failed"})`. Empty values are left out. */
export function href(screen, path = "", query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== "" && value !== null && value !== undefined);
  const search = new URLSearchParams(given).toString();
  return `#/${screen}${path && `/${encodeURIComponent(path)}`}${search && `?${search}`}`;
}

/** The `path` is as the address spells it. The `query` is a `URLSearchParams`. */
export function here() {
  const [, screen = "", path = "", search = ""] = location.hash.match(/^#\/(\w+)\/?([^?]*)(.*)/) ?? [];
  return { screen, path, query: new URLSearchParams(search) };
}

/** Changes the address, but neither enters the screen again nor adds a step for Back. */
export function amend(address) {
  history.replaceState(history.state, "", address);
}

/**
 * Remembers how far a pane is scrolled, for each entry of the history. Gives a function to call once the pane is drawn,
 * which goes back to that place, or to the top on a first visit.
 */
export function keepingPlace(pane) {
  let drawnFor = null;
  const remember = () => drawnFor === entry() && pane.offsetParent && places.set(drawnFor, pane.scrollTop);
  pane.addEventListener("scroll", remember);
  pane.addEventListener("click", remember); // A scroll is reported a frame later, and by then a link may have led away.
  return () => pane.scrollTo(0, places.get((drawnFor = entry())) ?? 0);
}

function entry() {
  if (!history.state?.entry) history.replaceState({ entry: Math.random() }, "");
  return history.state.entry;
}
