// The token that signs this tab in. It lasts as long as the tab, and a new tab can ask the open ones for it.
//
// Any page of the origin could ask. Under a proxy's prefix, the origin is likely to have others' pages, so nothing is
// shared there.

const NAME = `token ${location.pathname}`;
const tabs = /^\/ui\/(index\.html)?$/.test(location.pathname) ? new BroadcastChannel("tokens") : null;
let onOffer = () => {};

export const token = {
  get: () => sessionStorage.getItem(NAME) ?? "",
  set: (value) => sessionStorage.setItem(NAME, value),

  /** Each other tab that is signed in answers. */
  borrow(listener) {
    onOffer = listener;
    tabs?.postMessage({ isWanted: true });
  },

  /** Here, and in every tab that has the same one. */
  forget() {
    tabs?.postMessage({ forgotten: token.get() });
    sessionStorage.clear();
  },
};

/** The token in the link that `agentd ui` prints, if the text is such a link or its fragment. */
export function tokenIn(link) {
  const at = link.indexOf("#token=");
  return at < 0 ? null : new URLSearchParams(link.slice(at + 1)).get("token");
}

tabs?.addEventListener("message", ({ data: { isWanted, offered, forgotten } }) => {
  if (isWanted && token.get()) tabs.postMessage({ offered: token.get() });
  if (offered) onOffer(offered);
  if (forgotten && forgotten === token.get()) {
    sessionStorage.clear();
    sessionStorage.setItem("parting", "Another tab has signed out.");
    location.reload();
  }
});
