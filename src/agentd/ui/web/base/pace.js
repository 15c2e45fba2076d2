// Reading a view again as events come, without ever making the agent spend its time on that.

const SHORTEST_REST = 200;
const REST_PER_WORK = 4;

/**
 * The work runs at once, and then rests for several times as long as it took. Calls meanwhile become one more run.
 * A refusal is dropped, since an outage has its banner and ends in a `reset`.
 */
export function paced(work) {
  let [isWanted, isBusy] = [false, false];
  return async () => {
    isWanted = true;
    if (isBusy) return;
    for (isBusy = true; isWanted; ) {
      isWanted = false;
      const began = performance.now();
      try {
        await work();
      } catch (error) {
        if (!("status" in error)) reportError(error);
      }
      const rest = Math.min(5000, Math.max(SHORTEST_REST, (performance.now() - began) * REST_PER_WORK));
      await new Promise((wake) => setTimeout(wake, rest));
    }
    isBusy = false;
  };
}

/**
 * A view that a screen shows. `load` is for what a person asked, and overtakes any reading under way. `reload` is for
 * events. `draw` is given the view, or null and the refusal.
 */
export function view(read, draw) {
  let latest = 0;
  async function load() {
    const mine = ++latest;
    const [found, refusal] = await read().then((value) => [value], (error) => [null, error]);
    if (mine === latest) draw(found, refusal);
  }
  return { load, reload: paced(load) };
}
