// Reading a view again as events come, without ever making the agent spend its time on that.

const SHORTEST_REST = 200;
const LONGEST_REST = 2000;
const REST_PER_WORK = 4;

/**
 * The work runs at once, and then rests for several times as long as it took. Calls meanwhile become one more run.
 * If it is refused for a cause that will pass, it is tried again.
 */
export function paced(work, shortestRest = SHORTEST_REST) {
  let [isWanted, isBusy] = [false, false];
  return async () => {
    isWanted = true;
    if (isBusy) return;
    for (isBusy = true; isWanted; ) {
      isWanted = false;
      const began = performance.now();
      let rest = LONGEST_REST;
      try {
        await work();
        rest = Math.min(rest, Math.max(shortestRest, (performance.now() - began) * REST_PER_WORK));
      } catch (error) {
        if (!("status" in error)) reportError(error);
        isWanted ||= error.willPass;
      }
      await new Promise((wake) => setTimeout(wake, rest));
    }
    isBusy = false;
  };
}

/**
 * A view that a screen shows. `load` is for what a person asked, and overtakes any reading under way. `reload` is for
 * events. What has been drawn stays through an outage, and any other refusal is given to `refuse`.
 */
export function view(read, draw, refuse, shortestRest) {
  let [latest, isDrawn] = [0, false];
  async function attempt() {
    const mine = ++latest;
    try {
      const found = await read();
      if (mine === latest) draw(found);
      isDrawn = true;
    } catch (error) {
      if (mine === latest && !(isDrawn && error.willPass)) refuse(error);
      throw error;
    }
  }
  const reload = paced(attempt, shortestRest);
  return { reload, load: () => attempt().catch((error) => error.willPass && void reload()) };
}
