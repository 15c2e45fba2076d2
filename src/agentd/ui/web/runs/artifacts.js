// The files that a run made. Each is saved as plain bytes, so that the browser never opens one.

import { tellOfRefusal } from "../base/dialogs.js";
import { h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { facts } from "../base/widgets.js";
import { count } from "../base/words.js";
import { command } from "../wire.js";

const TIME_TO_BEGIN_SAVING = 60_000;

export function artifacts(found) {
  const item = ({ id, name, mime, size, taint, sensitive }) => {
    const about = facts(mime, count(size, "byte"), sensitive && "sensitive", taint && `untrusted: made after ${taint}`);
    const save = h("button", { "aria-label": `Download ${name}`, onclick: () => download(id) }, icon("down"), name);
    return h("li", { key: id }, save, about);
  };
  return found.length > 0 && h("section.artifacts", h("h2.label", "Artifacts"), h("ol", found.map(item)));
}

async function download(id) {
  try {
    const { artifact, data } = await command("artifact.get", { id });
    const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
    const url = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
    h("a", { href: url, download: artifact.name }).click();
    setTimeout(() => URL.revokeObjectURL(url), TIME_TO_BEGIN_SAVING);
  } catch (error) {
    tellOfRefusal(error, "That was not downloaded");
  }
}
