// Where a message is typed and its files are attached. They stay until the agent has taken them.

import { h, show } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { submitting } from "../base/widgets.js";
import { sentence } from "../base/words.js";
import { command, newKey } from "../wire.js";
import { completions } from "./completions.js";
import { Drafts } from "./drafts.js";
import { attachmentOf, fileChip, size } from "./files.js";
import { completionMenu } from "./menu.js";
import { send } from "./sending.js";

const HINTS = [["/", "commands"], ["@", "skills"], ["#", "tasks"], ["$", "values"]];

export function composer(agent, chat) {
  const drafts = new Drafts();
  const box = h("textarea", {
    rows: 1,
    dir: "auto",
    enterkeyhint: "send",
    "aria-label": "Message",
    "aria-autocomplete": "list",
    "aria-controls": "completions",
  });
  const menu = completionMenu(box, (before) => completions(before, agent, chat, drafts.current.pasted), changed);
  const picker = h("input", { type: "file", multiple: true, hidden: true });
  const clip = h("button.quiet.attach", { type: "button", "aria-label": "Attach files", title: "Attach files" }, icon("clip"));
  const files = h("ul.files", { "aria-label": "Attached files" });
  const notice = h("p.notice", { role: "alert" });
  const hints = h("p.hints", HINTS.map(([prefix, meaning]) => h("span", h("kbd", prefix), meaning)));
  const field = h("div.field", box, clip, h("button.primary", { "aria-label": "Send" }, icon("send")));
  const node = h("form.composer", { onsubmit: submitting(enter) }, menu.node, files, field, picker, notice, hints);

  /** `question` is the id of an open one, while the text in the box is on offer as its answer. */
  let [question, isSending, isWanted, attaching] = ["", false, false, Promise.resolve()];

  function enter() {
    submit(question ? answer : (line, key) => send({ ...line, may_answer: true }, { agent, chat, key }));
  }

  async function answer({ text }, key) {
    await command("request.decide", { id: question, text }, key);
    return {};
  }

  /** `deliver` gives what `send` does. */
  async function submit(deliver) {
    isWanted = isSending;
    if (isSending) return;
    isSending = true;
    const [draft, typed] = [drafts.current, box.value];
    await attaching;
    if (typed.trim() || draft.files.length) await attempt(draft, typed, deliver);
    isSending = false;
    if (isWanted) enter();
  }

  async function attempt(draft, typed, deliver) {
    const sent = [...draft.files];
    if (draft.attempt?.typed !== typed) draft.attempt = { typed, key: newKey() };
    drafts.store();
    menu.close();
    try {
      const attachments = sent.map(({ filename, mediaType, raw }) => ({ filename, mediaType, raw }));
      const result = await deliver({ text: typed.trimEnd(), pasted: draft.pasted, attachments }, draft.attempt.key);
      [draft.attempt, question] = [null, result.question ?? ""];
      isWanted &&= !question;
      if (!question) taken(draft, typed, result.keepsFiles ? [] : sent, result.conversation);
      show(notice, question ? offer() : result.notice);
    } catch (error) {
      const advice = error.willPass ? " Send it again: it will not run twice." : "";
      const subject = sent.some(({ filename }) => error.message.startsWith(`${filename} `)) ? "the file " : "";
      [question, isWanted] = [error.status === 404 ? "" : question, false];
      show(notice, h("span.problem", sentence(subject + error.message), advice), question && offer());
    }
    draw();
  }

  /** What was typed since goes along to the conversation that the line led to. */
  function taken(draft, typed, sent, conversation) {
    if (draft.text.startsWith(typed)) draft.text = draft.text.slice(typed.length);
    draft.pasted &&= draft.text !== "";
    draft.files = draft.files.filter((each) => !sent.includes(each));
    if (conversation === undefined || draft !== drafts.current) return;
    if (drafts.isBegun) drafts.conversation = conversation;
    chat.open(conversation);
  }

  function offer() {
    const asMessage = () => ((drafts.current.attempt = null), submit((line, key) => send(line, { agent, chat, key })));
    return h(
      "span.offer",
      h("span", `Is that your answer to “${chat.requests.find(question)?.question ?? "the open question"}”`),
      h("button.primary", { type: "button", onclick: () => (box.focus(), submit(answer)) }, "Send as the answer"),
      h("button", { type: "button", onclick: () => (box.focus(), asMessage()) }, "Send as a new message"),
    );
  }

  /** One lot at a time, since each file's limit depends on those before it. */
  function attach(chosen) {
    const draft = drafts.current;
    attaching = attaching.then(async () => {
      const refusals = [];
      for (const file of chosen) {
        await attachmentOf(file, draft.files, agent.session.attachments).then(
          (read) => draft.files.push(read),
          (error) => refusals.push(sentence(error.message)),
        );
      }
      [draft.attempt, question] = [null, ""];
      show(notice, refusals.length > 0 && h("span.problem", refusals.slice(0, 3).join(" ")));
      draw();
      box.focus();
    });
  }

  function detach(file) {
    Object.assign(drafts.current, { files: drafts.current.files.filter((each) => each !== file), attempt: null });
    show(notice);
    draw();
    box.focus();
  }

  function changed() {
    drafts.current.text = box.value;
    drafts.current.pasted &&= box.value !== "";
    draw();
  }

  function draw() {
    const draft = drafts.current;
    if (box.value !== draft.text) box.value = draft.text;
    drafts.store();
    show(files, draft.files.map((file) => fileChip(file.filename, size(file.size), () => detach(file))));
    box.style.height = "";
    if (box.value && box.scrollHeight) box.style.height = `${box.scrollHeight}px`;
  }

  function turnTo(conversation) {
    if (conversation === drafts.conversation) return;
    drafts.turnTo(conversation);
    question = "";
    show(notice);
    draw();
  }

  function write(value) {
    box.value = value;
    box.focus();
    changed();
  }

  box.oninput = (event) => {
    question = "";
    drafts.current.pasted ||= ["insertFromPaste", "insertFromDrop"].includes(event.inputType);
    show(notice);
    changed();
    menu.open();
  };
  box.onpaste = (event) => {
    const { files: pasted, types } = event.clipboardData;
    if (!pasted.length || (types.includes("text/html") && types.includes("text/plain"))) return; // As a sheet's cells are.
    event.preventDefault();
    attach([...pasted]);
  };
  box.onblur = box.onpointerdown = menu.close;
  box.onkeydown = (event) => {
    if (event.isComposing || event.shiftKey) return;
    if (!menu.press(event.key)) {
      if (event.key !== "Enter") return;
      enter();
    }
    event.preventDefault();
  };
  clip.onclick = () => picker.click();
  picker.onchange = () => {
    attach([...picker.files]);
    picker.value = "";
  };

  function adapt() {
    node.hidden = !agent.may("message.send");
    clip.hidden = !agent.session.converses;
    box.placeholder = agent.session.converses ? `Message ${agent.session.agent}` : "Type / to run a workflow";
  }

  agent.on("change", adapt);
  adapt();
  draw();
  requestAnimationFrame(draw);
  return { node, drafts, attach, turnTo, write, focus: () => box.focus() };
}
