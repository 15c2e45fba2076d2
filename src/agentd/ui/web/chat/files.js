// The files of a message that is being written. Their number and size are checked here, and their type by the listener.

import { h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { Refusal } from "../wire.js";

const IMAGES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/** The file as the listener takes it, and its `size`. Throws a `Refusal` if it cannot go with the `others`. */
export async function attachmentOf(file, others, limits) {
  const filename = file.name || "pasted";
  const refuse = (why) => new Refusal(`the file ${filename} was not attached: ${why}`);
  if (others.length >= limits.files) throw refuse(`a message takes at most ${limits.files} files`);
  if (IMAGES.includes(file.type) && file.size > limits.image) throw refuse(`an image may be up to ${size(limits.image)}`);
  if (others.reduce((sum, each) => sum + each.size, file.size) > limits.total) {
    throw refuse(`the files of a message may be up to ${size(limits.total)} in all`);
  }
  const raw = await base64Of(file).catch(() => Promise.reject(refuse("it cannot be read. A folder cannot be attached")));
  return { filename, mediaType: file.type, raw, size: file.size };
}

/** With `onRemove`, it has a button for that. */
export function fileChip(name, detail, onRemove) {
  const remove = onRemove && h("button.quiet", { type: "button", "aria-label": `Remove ${name}`, onclick: onRemove }, icon("close"));
  return h("li.file", icon("file"), h("span", { dir: "auto" }, name), detail && h("small.dim", detail), remove);
}

export function size(bytes) {
  const [unit, name] = [[2 ** 20, "MiB"], [2 ** 10, "KiB"]].find(([least]) => bytes >= least) ?? [1, "B"];
  return `${Number((bytes / unit).toFixed(2))} ${name}`;
}

/** Calls `take` with the files that are dropped anywhere on the node. */
export function takeDrops(node, take) {
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  node.ondragover = (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    node.classList.add("dropping");
  };
  node.ondragleave = () => node.classList.remove("dropping");
  node.ondrop = (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    node.classList.remove("dropping");
    take([...event.dataTransfer.files]);
  };
}

function base64Of(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(file.size ? reader.result.slice(reader.result.lastIndexOf(",") + 1) : "");
    reader.onerror = reject;
    reader.readAsDataURL(file);
  });
}
