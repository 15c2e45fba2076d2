// The frame around the screens: navigation, the address, and how the agent is.

import { here } from "./base/address.js";
import { h, show } from "./base/dom.js";
import { icon } from "./base/icons.js";
import { count, printable } from "./base/words.js";
import { chat } from "./chat/screen.js";
import { debug } from "./debug.js";
import { inbox } from "./inbox/screen.js";
import { overview } from "./overview/screen.js";
import { runs } from "./runs/screen.js";
import { subagents } from "./subagents.js";
import { token } from "./token.js";
import { signOut } from "./wire.js";

/**
 * A screen is `{name, title, node, isAllowed, enter(path, query)}`, and may have an `aside` for the side bar. It is
 * hidden, not removed, while another is shown.
 */
export function showShell(root, agent) {
  const screens = [overview, inbox, chat, runs, subagents, debug].map((make) => make(agent));
  const allowed = (name) => screens.find((screen) => screen.name === name && screen.isAllowed());
  const [brand, tabs, self] = [h("div.brand"), h("nav.tabs", { "aria-label": "Screens" }), h("div.self")];
  const banner = h("div", { role: "status" });
  const main = h("main", banner, screens.map((screen) => screen.node));
  let current = screens[0];

  function draw() {
    const { session } = agent;
    const waiting = agent.inbox.total ? `(${agent.inbox.total}) ` : "";
    document.title = printable(`${waiting}${current.title} · ${session.agent}`);
    const name = h("div", h("strong", session.agent), h("small", session.model ?? `agentd ${session.version}`));
    show(brand, h("img", { src: "icon.svg", alt: "", width: 30, height: 30 }), name);
    show(tabs, screens.filter((screen) => screen.isAllowed()).map(tab));
    show(self, identity(agent));
    show(banner, trouble(agent));
  }

  function tab(screen) {
    const shortcut = { "aria-keyshortcuts": `Alt+${screens.indexOf(screen) + 1}` };
    const waiting = screen.name === "inbox" && agent.inbox.total;
    return h(
      "a",
      { key: screen.name, href: `#/${screen.name}`, ...shortcut, "aria-current": screen === current && "page" },
      icon(screen.name),
      screen.title,
      waiting > 0 && h("span.badge", { role: "img", "aria-label": count(waiting, "open request") }, waiting),
    );
  }

  function route() {
    const { screen: name, path, query } = here();
    current = allowed(name) ?? home();
    for (const screen of screens) screen.node.hidden = screen !== current;
    draw();
    current.enter(...(current.name === name ? [path, query] : ["", new URLSearchParams()]));
  }

  /** An observer's session names no workflows, since it can run none. */
  function home() {
    const isForWatching = agent.session.workflows.length > 0 || !agent.may("message.send");
    return (isForWatching && allowed("overview")) || allowed("chat") || allowed("inbox");
  }

  root.replaceChildren(h("div.shell", h("header.side", brand, tabs, screens.map((screen) => screen.aside), self), main));
  addEventListener("hashchange", route);
  tabs.addEventListener("click", (event) => event.target.closest("a")?.hash === location.hash && route());
  addEventListener("keydown", (event) => {
    const link = event.altKey && [...tabs.children].find((each) => each.ariaKeyShortcuts === `Alt+${event.key}`);
    if (!link || document.querySelector("dialog[open]")) return;
    event.preventDefault();
    link.click();
  });
  agent.on("change", () => (current.isAllowed() ? draw() : route()));
  route();
}

function identity({ session, isOnline }) {
  async function leave() {
    sessionStorage.setItem("parting", await signOut());
    location.reload();
  }
  const label = isOnline ? "Connected" : "Not connected";
  return [
    h(`span.lamp.${isOnline ? "good" : "bad"}`, { role: "img", title: label, "aria-label": label }),
    h("span.who", session.principal, session.principal !== session.role && h("span.dim", ` · ${session.role}`)),
    token.get() && h("button.quiet", { onclick: leave, title: "Sign out", "aria-label": "Sign out" }, icon("leave")),
  ];
}

function trouble({ isOnline, status }) {
  if (!isOnline) return h("p.banner.bad", icon("running"), "The agent is away. Reconnecting…");
  if (status?.paused) return h("p.banner.waiting", icon("paused"), "The agent is paused. /resume lets it go on.");
  return status && !status.ready && h("p.banner.waiting", icon("unknown"), `The agent is not ready: ${status.reason}`);
}
