// The grading screen: one answer, a key for its score, and the next answer.

import { $, announce, count, fill, h, heading, key, some } from "./dom.js";
import { drawProgress } from "./progress.js";
import { act, call, go, questionOf, state, view } from "./session.js";

const SHOWN_COMMENTS = 9;

/** This tab's grades, for undoing. Another tab has its own. */
const strokes = JSON.parse(sessionStorage.getItem("strokes")) ?? [];
/** The part of a score that has been typed, such as "1" on a scale that also has 10. */
let typed = "";
let shown = null;

const scale = () => questionOf(view.question).scores;
const likeBoxes = () => ($("like").hidden ? [] : [...$("like-list").querySelectorAll("input")]);
const ticked = () =>
  likeBoxes()
    .filter((box) => box.checked)
    .map((box) => Number(box.value));
const overflows = (box) => box.scrollHeight > box.clientHeight + 1;
const spellings = (score) => [`${score}`, `${score}`.replace(/^(-?)0\./, "$1.")];

export function draw() {
  const question = questionOf(view.question);
  const { item } = state;
  if (item?.key !== shown) {
    shown = item?.key;
    typed = $("comment").value = "";
    $("adopt").checked = false;
    $("response").scrollTop = 0;
  }
  fill($("prompt"), heading(question)).classList.toggle("wordy", question.question.length > 150);
  fill($("context"), question.context).hidden = !question.context;
  fill(
    $("references"),
    question.references.length
      ? [...question.references].sort((a, b) => b.score - a.score).map(reference)
      : h("li.quiet", null, "None yet. A model answer makes the suggestions better from the start."),
  );
  $("grading").hidden = !item;
  $("rest").hidden = Boolean(item);
  if (item) drawAnswer(item);
  else drawRest();
  for (const box of [$("context"), $("response"), $("references")]) box.tabIndex = overflows(box) ? 0 : -1;
  fill($("last"), strokes.at(-1)?.words ?? "Each grade is saved as you give it.");
  $("undo").disabled = !strokes.length;
  drawProgress();
}

function reference({ score, text }) {
  return h("li", null, h("b.score", null, `${score}`), h("p", { dir: "auto" }, text));
}

function drawAnswer(item) {
  fill($("response"), item.response);
  fill(
    $("about"),
    item.audit && h("span.tag", null, "Spot check"),
    // Some systems hide scroll bars.
    overflows($("response")) && h("span.tag.warn", null, "There is more: scroll, or Tab and ↓"),
    item.copies > 1 && h("span.tag", null, `${item.copies.toLocaleString("en")} students wrote this`),
    item.flag && h("span.tag.warn", null, item.flag[0].toUpperCase() + item.flag.slice(1)),
    h("span.quiet", { dir: "auto" }, some(item.students)),
  );
  fill(
    $("scores"),
    scale().map((score) =>
      h("button", { type: "button", onclick: () => give(score), "aria-label": `Give ${score}` }, `${score}`),
    ),
  );
  drawChoice();
  drawComments();
  $("together").checked = view.together;
  $("like").hidden = !view.together || !item.like.length;
  fill(
    $("together-words"),
    item.like.length ? `Show ${count(item.like.length, "like answer")}` : "Show like answers",
  );
  fill(
    $("like-list"),
    item.like.map((like) =>
      h(
        "label",
        null,
        h("input", { type: "checkbox", value: like.key, checked: !like.odd, onchange: drawLikeWords }),
        h("span.text.long", { dir: "auto" }, like.response),
        like.odd && h("span.tag.warn", null, "differs in a “not” or a value"),
        h("span.quiet", null, some(like.students) || (like.copies > 1 && `×${like.copies}`)),
      ),
    ),
  );
  // Nobody should grade by default what they cannot see in full.
  for (const box of likeBoxes()) box.checked &&= !overflows(box.nextSibling);
  drawLikeWords();
}

function suggestion({ suggestion, confidence, audit, flag }) {
  if (suggestion !== null)
    return [
      h("b", null, `Suggested: ${suggestion}`),
      `, ${Math.min(Math.round(confidence * 100), 99)}% sure. `,
    ];
  if (audit) return ["The suggestion is hidden during a spot check, so that it cannot sway you. "];
  return [
    flag ? "This one is for a person to judge. " : "No suggestion yet: the model first sees how you grade. ",
  ];
}

function drawChoice() {
  const { item } = state;
  const exact = scale().find((score) => spellings(score).includes(typed));
  scale().forEach((score, at) => {
    $("scores").children[at].classList.toggle("suggested", score === item.suggestion && !typed);
    $("scores").children[at].classList.toggle("typed", score === exact);
  });
  if (typed)
    fill(
      $("suggestion"),
      h("b", null, `Typed ${typed}`),
      exact === undefined ? " " : [". ", key("Enter"), ` gives ${exact}, or type on. `],
      key("Esc"),
      " clears it.",
    );
  else
    fill(
      $("suggestion"),
      suggestion(item),
      item.suggestion === null ? "Type a score." : [key("Enter"), " accepts it."],
    );
}

function drawLikeWords() {
  const words = `${ticked().length} of ${count(state.item.like.length, "like answer")} will get the same grade`;
  fill($("like-words"), words, h("span.quiet", null, " untick the odd ones"));
}

function drawComments() {
  const words = $("comment").value.toLowerCase().split(/\s+/);
  const fitting = state.comments.filter(
    (text) => text !== $("comment").value && words.every((word) => text.toLowerCase().includes(word)),
  );
  const use = (text) => {
    $("comment").value = text;
    drawComments();
    focusAnswer();
    announce(`Comment: ${text}`);
  };
  fill(
    $("comments"),
    fitting
      .slice(0, SHOWN_COMMENTS)
      .map((text) =>
        h("button", { type: "button", title: text, dir: "auto", onclick: () => use(text) }, text),
      ),
  );
}

function drawRest() {
  const { questions, unread } = state.progress;
  const here = questions[view.question];
  const next = questionOf(state.onward);
  const onward =
    state.onward === null
      ? h("button.primary", { onclick: () => act(() => go("finish")) }, "Finish ", key("Enter"))
      : h(
          "button.primary",
          { onclick: () => act(() => go("grade", state.onward)) },
          `Go to question ${state.onward} `,
          key("Enter"),
        );
  const [title, words] = !unread
    ? ["Every answer has a score", "The gradebook, the feedback and the report are ready."]
    : !here.unread
      ? ["This question is done", ""]
      : state.onward === null
        ? ["Only what you skipped is left", ""]
        : [
            "Enough of this question for now",
            "Taking turns with the others means less reading in all. You may be asked back.",
          ];
  const pin = () =>
    step(() => {
      view.pinned = true;
      return call("state");
    });
  const stay = state.could_stay && here.unread > 0 && h("button", { onclick: pin }, "Stay on this question");
  const back =
    state.skipped > 0 &&
    h("button", { onclick: () => step(() => call("unskip")) }, `Go back to ${state.skipped} skipped`);
  fill(
    $("rest"),
    h("h2", null, title),
    h("p.quiet", null, words),
    next && !next.untitled && h("p.long", { dir: "auto" }, "Next: ", h("b", null, next.question)),
    h("div.row", null, onward, stay, back),
  );
}

function focusAnswer() {
  (state.item ? $("answer") : $("rest")).focus({ preventScroll: true });
}

export function arrive(...news) {
  const { item } = state;
  // Moving the focus makes a screen reader read the answer. Where it stays, the live region must.
  const stays = document.activeElement === $("answer");
  focusAnswer();
  // The like answers lie between these two, and must be in view before a key grades them.
  for (const part of item ? [$("scores"), $("answer")] : [$("rest")])
    part.scrollIntoView({ block: "nearest" });
  if (!item) announce(...news, $("rest").innerText);
  else
    announce(
      ...news,
      stays && `Next answer: ${item.response}`,
      $("about").innerText,
      $("suggestion").innerText,
      !$("like").hidden && $("like-words").innerText,
    );
}

/** An action that leads to another answer. It may return words that say what it did. */
function step(action) {
  return act(async () => {
    const news = await action();
    sessionStorage.setItem("strokes", JSON.stringify(strokes.slice(-200)));
    draw();
    arrive(typeof news === "string" && news);
  });
}

function give(score) {
  step(async () => {
    const { item } = state;
    const keys = [item.key, ...ticked()];
    const [feedback, adopt] = [$("comment").value.trim(), $("adopt").checked];
    view.run += 1;
    const reply = await call("grade", {
      keys,
      revision: item.revision,
      score,
      feedback: feedback || null,
      adopt,
    });
    const others = keys.length > 1 ? ` and ${count(keys.length - 1, "like answer")}` : "";
    const start = item.response.length > 48 ? `${item.response.slice(0, 45)}…` : item.response;
    strokes.push({ step: reply.step, feedback, words: `Gave ${score} to “${start}”${others}` });
    return `Gave ${score}.`;
  });
}

function undo() {
  if (!strokes.length) return;
  step(async () => {
    const last = strokes.pop();
    await call("undo", { step: last.step });
    $("comment").value = last.feedback;
    return "Undone.";
  });
}

function skip() {
  if (state.item) step(() => call("skip", { key: state.item.key }).then(() => "Skipped."));
}

function toggleTogether() {
  step(() => (view.together = !view.together));
}

function turn(by) {
  const at = state.questions.findIndex((question) => question.id === view.question);
  act(() => go("grade", state.questions.at((at + by) % state.questions.length).id));
}

/** A score is given as soon as nothing more could be typed, and never after a pause. */
function type(character) {
  const text = typed + character.replace(",", ".");
  const possible = scale().filter((score) => spellings(score).some((spelling) => spelling.startsWith(text)));
  const whole = possible.length === 1 && spellings(possible[0]).includes(text);
  typed = possible.length && !whole ? text : "";
  drawChoice();
  if (whole) give(possible[0]);
  else if (typed) announce($("suggestion").innerText);
  else announce(fill($("suggestion"), h("b", null, `${text} is not on this question's scale.`)).innerText);
}

function enter() {
  if (!state.item) return $("rest").querySelector("button").click();
  const score = typed ? scale().find((level) => spellings(level).includes(typed)) : state.item.suggestion;
  if (score !== undefined && score !== null) give(score);
}

/** Move the focus along a list with the arrow keys. Going up from its first item leaves it. */
function move(items, by, start) {
  const at = items.indexOf(document.activeElement) + by;
  (at < 0 ? start : items[Math.min(at, items.length - 1)])?.focus();
}

function clearTyped() {
  typed = "";
  if (state.item) drawChoice();
  focusAnswer();
}

/** Act on a key that was pressed outside any text box. Returns whether it meant something here. */
export function press(event) {
  const name = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const boxes = likeBoxes();
  const actions = { u: undo, n: () => turn(1), p: () => turn(-1), Escape: clearTyped, Backspace: clearTyped };
  if (typed || !event.target.matches("button, a")) actions.Enter = enter;
  if (state.item) {
    Object.assign(actions, {
      s: skip,
      l: toggleTogether,
      r: () => $("adopt").click(),
      c: () => $("comment").focus(),
    });
    if (/^[\d.,-]$/.test(name)) actions[name] = () => type(name);
    if (boxes.length && !event.target.matches(".long, #references")) {
      Object.assign(actions, {
        ArrowDown: () => move(boxes, 1),
        ArrowUp: () => move(boxes, -1, $("answer")),
      });
    }
  }
  // A key that is held down must not run through answers that nobody has read.
  if (!event.repeat || name.startsWith("Arrow")) actions[name]?.();
  return name in actions;
}

$("comment").addEventListener("input", drawComments);
// The list unfolds while it has the focus, which would move a comment from under the pointer.
$("comments").addEventListener("mousedown", (event) => event.preventDefault());
$("comment").parentElement.addEventListener("keydown", (event) => {
  const inBox = event.target === $("comment");
  const earlier = [...$("comments").children];
  if (event.isComposing) return;
  if (event.key === "Escape" || (inBox && event.key === "Enter" && !event.shiftKey)) focusAnswer();
  else if (event.key === "ArrowDown" && (!inBox || $("comment").selectionEnd === $("comment").value.length))
    move(earlier, 1);
  else if (event.key === "ArrowUp" && !inBox) move(earlier, -1, $("comment"));
  else return;
  event.preventDefault();
  event.stopPropagation();
});
$("together").addEventListener("change", toggleTogether);
$("adopt").addEventListener("change", () =>
  announce($("adopt").checked ? "It will be kept as a reference." : "It will not be kept."),
);
$("skip").addEventListener("click", skip);
$("undo").addEventListener("click", undo);
